"""The dyad-independent part of a model, in compact form."""
