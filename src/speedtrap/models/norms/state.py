"""What a forward can see besides its input: the layer's attributes, and global variables."""

import dis
import inspect
from collections.abc import Iterator
from numbers import Number
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from speedtrap.models.norms import NotProved

MISSING = object()
_COMMON = (float, bool, int, type(None))


def comparable(value: Any) -> Any:
    """An attribute's value if it is immutable, and else its type, which no proof accepts."""
    if type(value) in _COMMON or value is MISSING or isinstance(value, Number | str | torch.dtype):
        return value
    if type(value) in (tuple, torch.Size) and all(type(item) is int for item in value):
        return value
    return type(value)


def stand_in_for(
    kind: type[nn.Module], layer: nn.Module, weight: Tensor | None, read: dict[str, Any]
) -> Any:
    """A `self` for the methods of `kind`, which notes in `read` each attribute that they read."""

    class StandIn:
        def __getattribute__(self, name: str) -> Any:
            if name == "__class__":  # For super() and isinstance.
                return kind
            if name == "weight" and weight is not None:
                return weight
            member = inspect.getattr_static(kind, name, None)
            if isinstance(member, FunctionType | staticmethod) and name not in vars(layer):
                return MethodType(member, self) if inspect.isfunction(member) else member
            value = getattr(layer, name, MISSING)
            read[name] = comparable(value)
            if value is MISSING:
                raise AttributeError(name)
            if read[name] is not value:
                raise NotProved(f"it reads self.{name}, a {type(value).__name__}")
            return value

        def __setattr__(self, name: str, value: Any) -> None:
            raise NotProved(f"it sets self.{name}")

    return StandIn()


def check_globals(kind: type[nn.Module]) -> None:
    """The forward, and the functions that it calls, may use nothing global but PyTorch and `math`.
    Anything else could change between calls, as a flag or `random` does."""
    pending, seen = [*_methods(kind, "forward")], set()
    while pending:
        function = pending.pop()
        if function in seen:
            continue
        seen.add(function)
        for name, value in _used_by(function, kind):
            if isinstance(value, FunctionType) and not _is_of_pytorch(value):
                pending.append(value)
            elif not _is_of_pytorch(value) and value not in kind.__mro__:
                raise NotProved(f"it uses the global {name}")


def _is_of_pytorch(value: Any) -> bool:
    module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    is_code = isinstance(value, ModuleType | type | torch.dtype) or inspect.isroutine(value)
    return is_code and str(module).partition(".")[0] in ("torch", "math")


def _methods(kind: type, name: str) -> Iterator[FunctionType]:
    """Every definition outside PyTorch, since `super()` reaches those that are overridden."""
    for base in kind.__mro__:
        member = vars(base).get(name)
        function = member.__func__ if isinstance(member, staticmethod) else member
        if isinstance(function, FunctionType) and not _is_of_pytorch(base):
            yield function


def _used_by(function: FunctionType, kind: type) -> Iterator[tuple[str, Any]]:
    """The global and enclosed variables that it names, and the methods that it may call."""
    cells = (cell.cell_contents for cell in function.__closure__ or ())
    yield from zip(function.__code__.co_freevars, cells, strict=True)
    codes = [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        for name in code.co_names:
            yield from ((name, method) for method in _methods(kind, name))
        for instruction in dis.get_instructions(code):
            name = instruction.argval
            if instruction.opname in ("IMPORT_NAME", "STORE_GLOBAL"):
                yield name, None
            elif instruction.opname == "LOAD_GLOBAL" and name in function.__globals__:
                yield name, function.__globals__[name]
