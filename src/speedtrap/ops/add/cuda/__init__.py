"""add in CUDA C++."""
