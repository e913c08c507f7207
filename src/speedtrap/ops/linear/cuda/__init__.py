"""The linear layer, fused into the Hopper GEMM."""
