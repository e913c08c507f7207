"""Attention over a cache of keys and values that is kept in pages."""
