"""The five words (op, case, kernel, toolchain, record) and the errors. Imports no PyTorch."""

VERSION = "0.1.0"
