"""add in C++, for the CPU."""
