"""The fp8 product on the Hopper GEMM."""
