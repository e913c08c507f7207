"""`accelerate`: moves a model onto our kernels."""
