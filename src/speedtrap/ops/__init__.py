"""One folder an op: its definition in `op.py`, and its kernels declared in `kernels.py` files."""
