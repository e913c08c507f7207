"""The matrix product in C++, for the CPU."""
