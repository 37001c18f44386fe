"""What can be worked out from a model's Spec and a fit's Record."""
