"""An op of the library: declared once, in its own folder."""

import inspect
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from speedtrap.core.kernel import Kernel
from speedtrap.core.op import Op
from speedtrap.library.kernels import find_kernels
from speedtrap.library.operator import Operator, Result
from speedtrap.library.shapes import ShapeRule
from speedtrap.toolchains.structs import Struct, read_struct


class LibraryOp(Operator[Result], Op):
    """An op's op.py defines its public function, and `OP = TheSubclass(the_function)`.

    The shape rule and the struct of native kernels are read from args.h in the same folder. The
    subclass gives what `Operator` asks for calls, and what `Op` asks for the judge.
    """

    backward_work = 2.0
    """The `flops` of its backward pass, in units of the forward pass's."""

    def __init__(self, function: Callable[..., Result]) -> None:
        header = Path(inspect.getfile(type(self))).with_name("args.h")
        super().__init__(function, ShapeRule.read(header))

    def exact_function(self) -> Callable[..., Any]:
        """What autograd differentiates in float64, as the reference of the op's gradients. Here
        and in `gradient_peer`, the values of the result are not used."""
        return self.eager

    def gradient_peer(self) -> Callable[..., Any]:
        """What autograd differentiates in the case's dtype, to show the errors that are fair."""
        return self.eager

    def own_steps(self) -> list[Operator[Any]]:
        """The operators in its folder that have kernels, such as its backward pass."""
        return []

    @property
    def takes_native_kernels(self) -> bool:
        return type(self).prepare_native is not Operator.prepare_native

    @cached_property
    def args(self) -> Struct:
        """The struct of its native kernels, such as `RmsNormArgs`."""
        return read_struct(self.source.with_name("args.h"), f"{self.camel_name}Args")

    @cached_property
    def kernels(self) -> dict[str, Kernel]:
        return find_kernels(self)
