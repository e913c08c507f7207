"""One module a command, each with a `command`. They import PyTorch only once they run."""
