"""embed_matmul in CUDA C++."""
