"""The product of fp8 matrices, with scales."""
