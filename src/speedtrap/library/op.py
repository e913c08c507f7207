"""An op of the library: declared once, in its own folder."""

import inspect
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import torch
from torch import Tensor

from speedtrap.core.errors import Unsupported, UsageError, unknown
from speedtrap.core.kernel import Kernel
from speedtrap.core.op import Op
from speedtrap.library.arguments import check_tensor
from speedtrap.library.autocast import Rule
from speedtrap.library.caller import Caller
from speedtrap.library.kernels import find_kernels
from speedtrap.library.shapes import Shape, ShapeRule
from speedtrap.library.signature import input_parameters
from speedtrap.library.steps import Steps
from speedtrap.toolchains.native import Binary
from speedtrap.toolchains.structs import Struct, read_struct

Result = TypeVar("Result")


class LibraryOp(Op, Generic[Result]):
    """An op's op.py defines its public function, and `OP = TheSubclass(the_function)`.

    The function's annotations are the op's signature, and its body is `OP.call(kernel, *inputs)`.
    The shape rule and the struct of native kernels are read from args.h in the same folder. The
    subclass adds the gradient, the autocast rule, and what `Op` asks for the judge.
    """

    autocast: ClassVar[Rule | None] = None
    """One of the rules in autocast.py."""

    def __init__(self, function: Callable[..., Result]) -> None:
        self.function, self.name = function, function.__name__
        self.camel_name = self.name.title().replace("_", "")
        self.source = Path(inspect.getfile(type(self)))
        self.shapes = ShapeRule.read(self.source.with_name("args.h"))
        self._parameters = input_parameters(function)
        self.input_names = tuple(it.name for it in self._parameters)
        self.defaults = tuple(it.default for it in self._parameters)
        self.caller = Caller(self)
        self.call: Callable[..., Result] = self.caller.call

    def check_more(self, *inputs: Any) -> None:
        """Raises a `UsageError` for bad inputs that the shape rule lets through."""

    def result_dtype(self, *inputs: Any) -> torch.dtype:
        return self.lead(inputs).dtype

    def saved(self, output: Result, *inputs: Any) -> Sequence[Any]:
        """What `gradients` reads. Tensors stay alive until then."""
        return inputs

    @abstractmethod
    def gradients(self, wanted: Sequence[bool], *values: Any) -> Sequence[Tensor | None]:
        """Those of the inputs, in order, from those of the outputs and then what was saved.
        `wanted` says which of them autograd needs; any that are left off the end are None."""

    def multiply_adds(self, output: Result, *inputs: Any) -> int:
        """For `FlopCounterMode`, which counts only products."""
        return 0

    def prepare_native(self, binary: Binary, steps: Steps, *operands: Any) -> None:
        """Fills the struct of args.h from the inputs and outputs, and runs any native kernel of
        this op on it."""
        raise NotImplementedError

    @property
    def takes_native_kernels(self) -> bool:
        return type(self).prepare_native is not LibraryOp.prepare_native

    def own_kernels(self) -> list[Kernel]:
        """Those that need no kernels.py."""
        return []

    @cached_property
    def args(self) -> Struct:
        """The struct of its native kernels, such as `RmsNormArgs`."""
        return read_struct(self.source.with_name("args.h"), f"{self.camel_name}Args")

    @cached_property
    def kernels(self) -> dict[str, Kernel]:
        return find_kernels(self)

    def kernel(self, name: str) -> Kernel:
        if name not in self.kernels:
            raise unknown(f"{self.name} kernel", name, self.kernels)
        return self.kernels[name]

    def lead(self, inputs: Sequence[Any]) -> Tensor:
        """The input whose device and dtype a kernel is chosen for."""
        lead: Tensor = inputs[self.input_names.index(self.shapes.lead)]
        return lead

    def validate(
        self, inputs: Sequence[Any], out: Tensor | None = None
    ) -> list[tuple[Shape, torch.dtype]]:
        """The shape and dtype of each result, or an error that names the argument at fault."""
        tensors = {
            it.name: x
            for it, x in zip(self._parameters, inputs, strict=True)
            if it.annotation is Tensor or (it.annotation == Tensor | None and x is not None)
        }
        shapes = self.shapes.result_shapes(tensors)
        self.check_more(*inputs)
        dtype, device = self.result_dtype(*inputs), self.lead(inputs).device
        if device.type not in ("cpu", "cuda", "meta"):
            raise Unsupported(f"speedtrap runs on cpu and cuda, not on {device.type}")
        if out is not None:
            check_tensor("out", out)
            for what, found, wanted in (
                ("dtype", out.dtype, dtype),
                ("device", out.device, device),
                ("shape", [*out.shape], [*shapes[0]]),
            ):
                if found != wanted:
                    raise UsageError(f"out has {what} {found}, but the result has {wanted}")
        return [(shape, dtype) for shape in shapes]
