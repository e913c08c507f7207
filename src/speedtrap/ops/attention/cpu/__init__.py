"""Attention on the CPU, for the C++ API."""
