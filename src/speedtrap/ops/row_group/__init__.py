"""Kernels over rows that are written once, for both the CPU and the GPU: see kernel.h."""
