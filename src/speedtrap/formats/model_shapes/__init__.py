"""`--from-model`: the matrix products of a transformer, from its Hugging Face config.json."""

from typing import Any

Config = dict[str, Any]
Products = dict[str, tuple[int, int]]
"""N and K, by name."""
