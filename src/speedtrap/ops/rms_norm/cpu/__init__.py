"""rms_norm in C++, for the CPU."""
