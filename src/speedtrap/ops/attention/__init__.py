"""Attention over padded batches, and all that the packed and paged forms share with it."""
