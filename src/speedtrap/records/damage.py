"""Finds a field of a stored record that holds what its type does not allow."""

from dataclasses import is_dataclass
from functools import cache
from types import UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints

from speedtrap.core.record import Interval

LABELS = ("level", "task", "parent", "author", "model")
"""These may be numbers, as other programs write them."""


@cache
def _types_of(kind: Any) -> dict[str, Any]:
    return get_type_hints(kind) | dict.fromkeys(LABELS, str | int | None)


def _fits(value: Any, kind: Any) -> bool:
    if kind is Any or (kind in (str, float, int) and type(value) is kind):
        return True
    origin, inner = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return any(_fits(value, it) for it in inner)
    if origin is Literal:
        return value in inner
    if origin in (list, dict):
        items = value.values() if isinstance(value, dict) else value
        return isinstance(value, origin) and all(_fits(it, inner[-1]) for it in items)
    if is_dataclass(kind):
        if type(value) is not kind or damaged_field(value):
            return False
        return not isinstance(value, Interval) or min(value.low, value.median, value.high) > 0
    return isinstance(value, int | float if kind is float else kind)


def damaged_field(record: Any) -> str | None:
    """Its name."""
    kinds = _types_of(record.__class__)
    return next((name for name, it in vars(record).items() if not _fits(it, kinds[name])), None)
