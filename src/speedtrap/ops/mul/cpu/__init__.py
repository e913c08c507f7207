"""mul in C++, for the CPU."""
