"""Decides how fast a kernel is."""
