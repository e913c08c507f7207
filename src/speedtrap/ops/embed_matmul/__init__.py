"""An embedding lookup followed by a matrix product."""
