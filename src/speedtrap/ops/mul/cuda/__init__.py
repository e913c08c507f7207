"""mul in CUDA C++."""
