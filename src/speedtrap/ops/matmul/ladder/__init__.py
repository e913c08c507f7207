"""The Hopper ladder: short kernels, each with one idea more than its parent."""
