"""An op's shape rule: which tensors it takes, and the shapes of its results.

The rule is a string in the op's args.h, so that Python and the C++ API (cpp/shapes.cpp) check the
same thing. That of `linear` is

    x[..., k], weight[n, k], bias[n] -> out[..., n]

    k            one size, the same wherever the letter or word stands
    2n, i+h      twice a size; the sum of two sizes that stand earlier
    ...          any number of leading dimensions, the same in each tensor
    broadcast    any number of leading dimensions, which broadcast
    *            any shape: the op checks it itself

Tensors are float32, float16 or bfloat16, and all of the same dtype, unless a name has `int`, `fp8`
or `fp32` before it. All are on one device. Sizes may be symbolic, and no data is read.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from speedtrap.core.errors import UsageError
from speedtrap.library.arguments import FLOAT_DTYPES, check_tensor

Shape = tuple[int, ...]

_LEADING = ("...", "broadcast", "*")
_DTYPES = {
    "": FLOAT_DTYPES,
    "int": (torch.int64, torch.int32),
    "fp8": (torch.float8_e4m3fn,),
    "fp32": (torch.float32,),
}


class Operand(NamedTuple):
    name: str
    dtype: str
    leading: str
    """One of `_LEADING`, or empty."""
    dims: tuple[str, ...]


def _operands(text: str) -> list[Operand]:
    found = []
    for dtype, name, inside in re.findall(r"(?:(\w+) )?(\w+)\[([^]]*)\]", text):
        dims = inside.split(", ")
        found.append(Operand(name, dtype, dims.pop(0) if dims[0] in _LEADING else "", tuple(dims)))
    return found


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" + "s" * int(count != 1)


class _Sizes:
    """The sizes that the tensors seen so far have fixed, and which tensor fixed each."""

    def __init__(self) -> None:
        self.leading: Shape | None = None
        self.leading_from = ""
        self.known: dict[str, int] = {}
        self._origins: dict[str, tuple[str, Shape, int]] = {}
        self._ranks: dict[str, int] = {}

    def add(self, operand: Operand, shape: Shape) -> None:
        name, rank = operand.name, len(operand.dims)
        self._ranks[name] = rank
        if len(shape) < rank or (len(shape) > rank and not operand.leading):
            wanted = "at least " * bool(operand.leading) + _counted(rank, "dimension")
            raise UsageError(f"{name} must have {wanted}, but has shape {[*shape]}")
        for axis, dim in enumerate(operand.dims, -rank):
            self._add_size(operand, dim, shape, axis)
        if operand.leading in ("...", "broadcast"):
            self._add_leading(operand, shape[: len(shape) - rank])

    def _add_size(self, operand: Operand, dim: str, shape: Shape, axis: int) -> None:
        name, size, lines = operand.name, shape[axis], "columns" if axis == -1 else "rows"
        if "+" in dim:
            if size != (total := sum(self.known[it] for it in dim.split("+"))):
                parts = " and ".join(self._origins[it][0] for it in dim.split("+"))
                raise UsageError(f"{name} has {size} {lines}, but {parts} have {total} together")
        elif dim[0] == "2":
            if size % 2:
                raise UsageError(f"{name} must hold two equal halves, but has {size} {lines}")
            self.known[dim[1:]], self._origins[dim[1:]] = size // 2, (name, shape, axis)
            self.known[dim] = size
        elif dim not in self.known:
            self.known[dim], self._origins[dim] = size, (name, shape, axis)
        elif size != self.known[dim]:
            other, its_shape, its_axis = self._origins[dim]
            theirs = f"{other} has {its_shape[its_axis]} {'columns' if its_axis == -1 else 'rows'}"
            if len(dim) > 1 and max(len(operand.dims), self._ranks[other]) > 2:  # Not matrices.
                lines, theirs = f"for its {dim.replace('_', ' ')}", f"{other} has {self.known[dim]}"
            if len(operand.dims) == 1 and not operand.leading:
                raise UsageError(f"{name} has shape {[*shape]}, but {theirs}")
            shapes = f"shapes {[*its_shape]} and {[*shape]}"
            raise UsageError(f"{name} has {size} {lines}, but {theirs} ({shapes})")

    def _add_leading(self, operand: Operand, sizes: Shape) -> None:
        if self.leading is None:
            self.leading, self.leading_from = sizes, operand.name
            return
        broadcasts = operand.leading == "broadcast"
        pairs = [*zip_longest(reversed(self.leading), reversed(sizes), fillvalue=1)]
        if not broadcasts and sizes == self.leading:
            return
        if broadcasts and all(a == 1 or b == 1 or a == b for a, b in pairs):
            self.leading = tuple(b if a == 1 else a for a, b in reversed(pairs))
            return
        raise UsageError(
            f"the {'batch ' * bool(operand.dims)}dimensions of {operand.name}, {[*sizes]}, "
            f"{'do not broadcast with' if broadcasts else 'differ from'} those of "
            f"{self.leading_from}, {[*self.leading]}"
        )


class ShapeRule:
    def __init__(self, text: str) -> None:
        self.inputs, self.outputs = map(_operands, text.split("->"))
        self.lead = next(it.name for it in self.inputs if it.dtype != "int")
        """The input whose dtype a kernel is chosen for."""

    @classmethod
    def read(cls, header: Path) -> "ShapeRule":
        """From `constexpr char k...Shapes[] = "..."`, which may be several literals in a row."""
        (literals,) = re.findall(r"char k\w+Shapes\[\] =([^;]+);", header.read_text())
        return cls("".join(re.findall(r'"([^"]*)"', literals)))

    def result_shapes(self, tensors: Mapping[str, Tensor]) -> list[Shape]:
        """Or an error that names the argument at fault. Optional tensors may be left out."""
        given = [it for it in self.inputs if it.name in tensors]
        self._check_types(given, tensors)
        sizes = _Sizes()
        for operand in given:
            sizes.add(operand, tuple(tensors[operand.name].shape))
        leading = sizes.leading or ()
        return [
            (*(leading if it.leading else ()), *(sizes.known[dim] for dim in it.dims))
            for it in self.outputs
        ]

    def _check_types(self, given: Sequence[Operand], tensors: Mapping[str, Tensor]) -> None:
        for operand in given:
            check_tensor(operand.name, tensors[operand.name])
        lead = tensors[self.lead]
        for name, dtype, _, _ in given:
            x = tensors[name]
            if x.dtype not in _DTYPES[dtype]:
                *others, last = (str(it).removeprefix("torch.") for it in _DTYPES[dtype])
                allowed = f"{', '.join(others)} or {last}" if others else last
                raise UsageError(f"{name} has dtype {x.dtype}; use {allowed}")
            if not dtype and x.dtype != lead.dtype:
                raise UsageError(f"{name} has dtype {x.dtype}, but {self.lead} has {lead.dtype}")
            if x.device != lead.device:
                where = f"{self.lead} on {lead.device}"
                raise UsageError(f"{name} is on device {x.device}, but {where}")
