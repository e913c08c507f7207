"""Puts what a kernel or a problem returns into one order and form, so that they can be compared."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor


def _label(item: tuple[Any, Any]) -> str:
    return str(item[0]) if type(item[0]) in (str, int) else ""


def leaves(value: Any) -> list[Any]:
    """What nested tuples, lists and dicts hold, None aside. A dict goes by its keys, and a complex
    tensor becomes its real and imaginary parts.

    No method of a subclass is called, since it could do the kernel's work after the clock stops.
    """
    kind = type(value)
    if issubclass(kind, dict):
        return leaves([item for _, item in sorted(dict.items(value), key=_label)])
    for base in (tuple, list):
        if issubclass(kind, base):
            return [leaf for item in base.__iter__(value) for leaf in leaves(item)]
    if kind is Tensor and value.is_complex():
        return [torch.view_as_real(value.resolve_conj())]
    return [] if value is None else [value]


def nested_as(template: Any, outputs: Iterator[Tensor]) -> Any:
    """The reverse of `leaves`: a checker wants the outputs as the reference returns them."""
    if isinstance(template, dict):
        return {key: nested_as(template[key], outputs) for key in sorted(template, key=str)}
    if isinstance(template, tuple | list):
        items = [nested_as(item, outputs) for item in template]
        if hasattr(template, "_fields"):
            return type(template)(*items)
        return type(template)(items)
    if template is None:
        return None
    x = next(outputs).to(template.device, copy=True)
    return torch.view_as_complex(x.contiguous()) if template.is_complex() else x
