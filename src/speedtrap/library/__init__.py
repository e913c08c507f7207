"""The public ops: kernel choice and the bridge to PyTorch."""
