"""`evolve`: a model or a program proposes kernels, and the judge answers. See docs/evolve.md."""
