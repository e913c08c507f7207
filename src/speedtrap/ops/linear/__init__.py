"""A linear layer, with its bias and activation."""
