"""The one way in for tests that look below a model's public face."""


class inside:
    """A model's coding, with the model's own spec handed to each method."""

    def __init__(self, model):
        self.spec = model.spec

    def __getattr__(self, name):
        return lambda *arguments: getattr(self.spec.coding, name)(self.spec, *arguments)

    def has_same_data(self, other):
        return self.spec.coding.has_same_data(self.spec, other.spec)

    def state(self, data):
        return self.encode(data).states[0]
