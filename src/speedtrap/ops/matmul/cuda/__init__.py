"""The matrix product in CUDA C++."""
