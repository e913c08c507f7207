"""The cross-entropy loss of logits and class labels."""
