"""Pickles what a user has registered with PyTorch: custom ops, and functions it has compiled."""

import sys
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from importlib import import_module
from types import CodeType, FunctionType, ModuleType
from typing import Any

import torch

from speedtrap import torch_internals as internals
from speedtrap.torch_internals import CustomOpDef


def _operator(name: str, definition: CustomOpDef | None) -> Any:
    """`definition` is only there to be loaded first."""
    return reduce(getattr, name.split("."), torch.ops)


def _define(parts: internals.CustomOpParts) -> Any:
    """A process that has the op keeps it: defining it again would end the user's own."""
    if known := internals.custom_ops().get(parts.name):
        return known
    namespace, _, name = parts.name.partition("::")
    op = CustomOpDef(namespace, name, parts.schema, next(iter(parts.kernels.values())))
    for device, kernel in parts.kernels.items():
        op.register_kernel(device, kernel)
    return op


def _complete(op: CustomOpDef, parts: internals.CustomOpParts) -> None:
    """Apart from `_define`, since a backward pass may call the op itself."""
    own = internals.custom_op_parts(op)
    if parts.fake and not own.fake:
        op.register_fake(parts.fake)
    if parts.backward and not own.backward:
        op.register_autograd(parts.backward, setup_context=parts.setup_context)


def _wrap(context: Callable[[Any], Any], function: Any) -> Any:
    return context(function)


def reduced_torch(x: Any) -> Any:
    """As `reducer_override` returns it."""
    if isinstance(x, internals.OPERATOR_TYPES):
        name = "::".join(str(x).split(".")[:2])
        return _operator, (str(x), internals.custom_ops().get(name))
    if isinstance(x, CustomOpDef):
        parts = internals.custom_op_parts(x)
        bare = parts._replace(fake=None, backward=None, setup_context=None)
        return _define, (bare,), parts, None, None, _complete
    if wrapped := internals.compiled_parts(x):
        return _wrap, wrapped
    # Such as torch.ops and torch.backends.cudnn.
    if isinstance(x, ModuleType) and type(x) is not ModuleType and sys.modules.get(x.__name__) is x:
        return import_module, (x.__name__,)
    return internals.reduced_compile_context(x) or NotImplemented


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in (it for it in code.co_consts if isinstance(it, CodeType)):
        yield from _names(inner)


class _Library(str):
    def __reduce__(self) -> Any:
        return _load_library, (str(self),)


def _load_library(path: str) -> None:
    torch.ops.load_library(path)  # type: ignore[no-untyped-call]


def named_ops(functions: Iterable[FunctionType], is_installed: Callable[[str], bool]) -> list[Any]:
    """What must be loaded for these to find an op by its name in `torch.ops`."""
    names = {name for it in functions for name in _names(it.__code__)}
    if "ops" not in names:
        return []
    defined = [op for name, op in internals.custom_ops().items() if {*name.split("::")} <= names]
    return [*defined, *(_Library(it) for it in torch.ops.loaded_libraries if not is_installed(it))]
