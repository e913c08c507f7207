"""add in Triton."""
