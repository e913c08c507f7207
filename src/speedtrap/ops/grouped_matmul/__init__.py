"""The products of a mixture of experts, and the routing of rows to them."""
