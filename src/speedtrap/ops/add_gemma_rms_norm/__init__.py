"""A residual connection and Gemma's RMS norm after it."""
