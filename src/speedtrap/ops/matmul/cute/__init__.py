"""matmul in CuTe DSL."""
