"""linear in C++, for the CPU."""
