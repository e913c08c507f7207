"""rms_norm in Triton."""
