"""Puts what a kernel or a problem returns into one order and form, so that they can be compared."""

from typing import Any

import torch
from torch import Tensor


def leaves(value: Any) -> list[Any]:
    """What nested tuples, lists and dicts hold, None aside. A dict goes by its keys, and a complex
    tensor becomes its real and imaginary parts."""
    if isinstance(value, dict):
        value = [value[key] for key in sorted(value, key=str)]
    if isinstance(value, tuple | list):
        return [leaf for item in value for leaf in leaves(item)]
    if isinstance(value, Tensor) and value.is_complex():
        return [torch.view_as_real(value.resolve_conj())]
    return [] if value is None else [value]
