"""Finds ops and kernels by name. An op is a folder here whose `op.py` defines `OP`."""

from functools import cache
from importlib import import_module
from typing import Any

from speedtrap.core.errors import unknown
from speedtrap.core.kernel import Kernel
from speedtrap.library.op import LibraryOp
from speedtrap.ops.namespace import OPS


def op_names() -> list[str]:
    return [*OPS]


@cache
def get_op(name: str) -> LibraryOp[Any]:
    if name not in OPS:
        raise unknown("op", name, OPS)
    op: LibraryOp[Any] = import_module(f"{__package__}.{name}.op").OP
    return op


def kernels_of(op: str) -> dict[str, Kernel]:
    """By name, baselines first."""
    return get_op(op).kernels


def all_kernels(op: str | None = None) -> list[Kernel]:
    return [kernel for name in ([op] if op else OPS) for kernel in kernels_of(name).values()]


def get_kernel(op: str, name: str) -> Kernel:
    return get_op(op).kernel(name)
