"""softmax in Triton."""
