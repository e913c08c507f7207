"""Notices a kernel that patches the code which times and watches it inside its worker."""

import builtins
import sys
import time
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

import torch

_WATCHED = (
    "speedtrap.timing.",
    "speedtrap.judge.",
    "speedtrap.runner.",
    "speedtrap.toolchains.driver",
)
_FOREIGN = (
    (time, "perf_counter"),
    (time, "monotonic"),
    (torch, "stack"),
    (torch, "clone"),
    (torch.cuda, "synchronize"),
    (torch.cuda, "current_stream"),
    (torch.cuda.Event, "record"),
    (torch.cuda.Event, "elapsed_time"),
)


def _parts() -> Iterator[tuple[str, Any, str]]:
    """The label, the owner and the name of everything that is watched."""
    owner: Any
    for owner, name in _FOREIGN:
        yield f"{owner.__name__}.{name}", owner, name
    for label, module in list(sys.modules.items()):
        if not label.startswith(_WATCHED):
            continue
        owners: list[Any] = [it for it in vars(module).values() if isinstance(it, type)]
        for owner in [module, *(it for it in owners if it.__module__ == label)]:
            prefix = label if owner is module else f"{label}.{owner.__name__}"
            shadows = ("max", "min", "len", "range", "round") if owner is module else ()
            for name in {*vars(owner), *dir(owner), *shadows}:
                if name in ("__init__", "__call__") or not name.startswith("__"):
                    yield f"{prefix}.{name}", owner, name


def watch_for_patches() -> Callable[[], str | None]:
    """Call it before the kernel loads. The function returned names what has changed since."""
    lookup, kind = builtins.getattr, FunctionType

    def look(space: Any, name: str) -> tuple[Any, Any]:
        value = space.get(name)
        return value, lookup(value, "__code__") if value.__class__ is kind else None

    watched = [(label, vars(it), name, *look(vars(it), name)) for label, it, name in _parts()]

    def broken() -> str | None:
        for label, space, name, value, code in watched:
            if space.get(name) is not value or (code and value.__code__ is not code):
                return label
        return None

    return broken
