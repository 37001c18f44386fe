"""What follows the fit of a network model."""
