"""The sum of two tensors, with broadcasting."""
