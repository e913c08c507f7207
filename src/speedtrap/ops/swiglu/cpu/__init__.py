"""swiglu in C++, for the CPU."""
