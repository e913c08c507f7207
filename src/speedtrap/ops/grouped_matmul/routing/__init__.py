"""Takes each token's row to its experts, and their results back."""
