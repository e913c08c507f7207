"""Attention in seven steps, one idea each. docs/tutorial/attention follows them."""
