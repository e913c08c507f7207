"""`check` and `bench` for many kernels and many cards. See docs/executors.md."""
