"""A linear layer and the cross-entropy of its result, a few rows of logits at a time."""
