"""SwiGLU, fused into the Hopper GEMM."""
