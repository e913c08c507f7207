"""Makes gradients the outputs of a problem, so that the same rule and the same timer serve."""
