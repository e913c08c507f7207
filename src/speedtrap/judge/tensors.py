"""Finds the tensors in a kernel's arguments and results."""

from typing import Any

import torch
from torch import Tensor


def leaves(value: Any) -> list[Any]:
    """What nested tuples, lists and dicts hold, in order, None aside."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, tuple | list):
        return [leaf for item in value for leaf in leaves(item)]
    return [] if value is None else [value]


def tensors_in(value: Any) -> list[Tensor]:
    return [leaf for leaf in leaves(value) if isinstance(leaf, Tensor)]


def bytes_of(x: Tensor) -> Tensor:
    """All the storage under x, gaps included."""
    return torch.tensor([], dtype=torch.uint8, device=x.device).set_(x.untyped_storage())
