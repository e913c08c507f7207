"""matmul in Gluon."""
