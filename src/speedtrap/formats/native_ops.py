"""Each op as a function over one library that takes the struct of the op's args.h."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from speedtrap.core.errors import UsageError
from speedtrap.core.kernel import Program
from speedtrap.core.op import Op
from speedtrap.ops.elementwise import native as elementwise
from speedtrap.ops.embed_matmul import native as embed_matmul
from speedtrap.ops.embed_matmul.launch import as_embed_matmul
from speedtrap.ops.linear import native as linear
from speedtrap.ops.linear.launch import as_linear
from speedtrap.ops.matmul import native as matmul
from speedtrap.ops.matmul.launch import Needs
from speedtrap.ops.swiglu.launch import as_swiglu
from speedtrap.toolchains.native import Library, NativeProgram

_ALIGNMENT = 16
_BROADCASTING = ("add", "mul")


def _packing(adapt: Callable[..., Any], pack: Callable[..., bytes]) -> Callable[[Library], Program]:
    return lambda it: NativeProgram([it], lambda: adapt(lambda *args: it.call(pack(*args))))


_PROGRAMS: dict[str, Callable[[Library], Program]] = {
    "matmul": lambda library: matmul.native_program(library, Needs()),
    "linear": _packing(as_linear, linear.pack),
    "swiglu": _packing(as_swiglu, lambda x, weight, out: matmul.pack(x, weight.mT, out)),
    "embed_matmul": _packing(as_embed_matmul, embed_matmul.pack),
    **dict.fromkeys(_BROADCASTING, elementwise.native_program),
}
"""For any other op, it is the `native_program(library)` in its folder's native.py."""


def program_over(op: Op, library: Library) -> Program:
    try:
        make = (
            _PROGRAMS.get(op.name)
            or import_module(f"speedtrap.ops.{op.name}.native").native_program
        )
        program: Program = make(library)
    except (ImportError, AttributeError, TypeError):
        raise UsageError(f"{op.name} takes no loose native file; write it in Python") from None
    return program


def _dense(x: Any) -> Any:
    if not isinstance(x, Tensor) or (x.is_contiguous() and not x.data_ptr() % _ALIGNMENT):
        return x
    return x.clone(memory_format=torch.contiguous_format)


def with_dense_inputs(op: Op, function: Callable[..., Any]) -> Callable[..., Any]:
    """Dense, row-major and aligned, and of one shape where the op broadcasts."""
    if op.name in _BROADCASTING:
        return lambda a, b: function(*map(_dense, torch.broadcast_tensors(a, b)))
    return lambda *inputs: function(*map(_dense, inputs))
