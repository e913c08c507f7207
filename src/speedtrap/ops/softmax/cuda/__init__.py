"""softmax in CUDA C++."""
