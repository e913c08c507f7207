"""Files that users hand in: loose kernels and shape lists."""
