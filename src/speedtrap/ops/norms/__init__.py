"""What the norms over the last dimension share: their kernels, gradients and cases."""
