"""An op as a function over a user's library that takes the struct of the op's args.h."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from speedtrap.core.errors import UsageError
from speedtrap.core.kernel import Program
from speedtrap.core.op import Op
from speedtrap.library.native import native_program
from speedtrap.library.op import LibraryOp
from speedtrap.library.steps import ALIGNMENT
from speedtrap.ops.elementwise.base import Elementwise
from speedtrap.toolchains.native import Library


def program_over(op: Op, library: Library) -> Program:
    if not (isinstance(op, LibraryOp) and op.takes_native_kernels):
        raise UsageError(f"{op.name} takes no loose native file; write it in Python")
    return native_program(op, library)


def _dense(x: Any) -> Any:
    if not isinstance(x, Tensor) or (x.is_contiguous() and not x.data_ptr() % ALIGNMENT):
        return x
    return x.clone(memory_format=torch.contiguous_format)


def with_dense_inputs(op: Op, function: Callable[..., Any]) -> Callable[..., Any]:
    """Dense, row-major and aligned, and of one shape where the op broadcasts."""
    if isinstance(op, Elementwise):
        return lambda a, b: function(*map(_dense, torch.broadcast_tensors(a, b)))
    return lambda *inputs: function(*map(_dense, inputs))
