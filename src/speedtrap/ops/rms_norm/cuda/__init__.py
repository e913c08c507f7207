"""rms_norm in CUDA C++."""
