"""The matrix product in Triton."""
