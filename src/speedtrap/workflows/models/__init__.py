"""`accelerate` and `hotspots`: from a model to its slow parts as problems, and back."""
