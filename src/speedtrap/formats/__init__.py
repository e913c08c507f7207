"""Files that users hand in: loose kernels, problems in outside formats, and shape lists."""
