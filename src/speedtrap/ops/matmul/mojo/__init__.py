"""matmul in Mojo."""
