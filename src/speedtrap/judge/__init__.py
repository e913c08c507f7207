"""Decides whether a kernel is right."""
