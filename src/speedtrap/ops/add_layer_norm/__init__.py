"""A residual connection and the layer norm after it."""
