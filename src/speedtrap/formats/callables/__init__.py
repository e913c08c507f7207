"""Functions and problems that live in the calling process, and must reach a worker."""
