"""matmul in Tilus."""
