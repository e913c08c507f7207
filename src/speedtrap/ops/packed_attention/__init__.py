"""Attention over sequences of mixed lengths that lie end to end."""
