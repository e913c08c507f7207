"""One module a public op: its function, its schema, its gradient and its autocast rule."""
