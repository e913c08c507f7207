"""softmax in C++, for the CPU."""
