"""The gated half of a SwiGLU feed-forward layer."""
