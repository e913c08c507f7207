"""The lab lane that fuses the lookup into the GEMM."""
