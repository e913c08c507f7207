"""embed_matmul in C++, for the CPU."""
