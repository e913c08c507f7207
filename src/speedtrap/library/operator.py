"""What it takes to call an op: its signature, shape rule, gradient and kernels."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import torch
from torch import Tensor

from speedtrap.core.dtypes import FLOATS
from speedtrap.core.errors import Unsupported, UsageError, unknown
from speedtrap.core.kernel import Kernel
from speedtrap.library.arguments import check_tensor
from speedtrap.library.autocast import Rule
from speedtrap.library.baselines import last_resort_of
from speedtrap.library.caller import Caller
from speedtrap.library.shapes import Shape, ShapeRule
from speedtrap.library.signature import input_parameters
from speedtrap.library.steps import Steps
from speedtrap.library.tensor_spec import ResultSpec, order_like
from speedtrap.toolchains.native import Binary

Result = TypeVar("Result")

_RESULT_DTYPES = {"fp32": torch.float32, "int": torch.int32}


class Operator(ABC, Generic[Result]):
    """Made from a function whose annotations are its signature, and whose body is
    `OP.call(kernel, *inputs)`.

    The library's ops derive from `LibraryOp`, which adds what the judge needs. An `Operator` alone
    is a step that only such an op calls, such as its backward pass. It stands in that op's
    training.py, and its name starts with that op's.
    """

    dtypes: tuple[str, ...] = FLOATS
    announces_fallback: ClassVar[bool] = True
    """Whether a warning says so when a kernel other than the best must run."""
    only_first_has_gradient: ClassVar[bool] = False
    """Of its results. `gradients` is then given None for those of the others."""
    batch_invariant_on: ClassVar[tuple[str, ...]] = ()
    """The devices on which, under `batch_invariant`, it either keeps that promise or raises."""
    takes_missing_gradients: ClassVar[bool] = False
    """Whether `gradients` is given None, and not zeros, for a result that nothing used."""
    autocast: ClassVar[Rule | None] = None
    """One of the rules in autocast.py."""
    laid_out_like: ClassVar[dict[str, str]] = {}
    """Results whose dimensions lie in memory in the order of an input's. Others are contiguous."""

    def __init__(self, function: Callable[..., Result], shapes: ShapeRule) -> None:
        self.function, self.name, self.shapes = function, function.__name__, shapes
        self.camel_name = self.name.title().replace("_", "")
        self.source = Path(inspect.getfile(type(self)))
        self._parameters = input_parameters(function)
        self.input_names = tuple(it.name for it in self._parameters)
        self.defaults = tuple(it.default for it in self._parameters)
        self.caller = Caller(self)
        self.call: Callable[..., Result] = self.caller.call

    @abstractmethod
    def eager(self, *inputs: Any) -> Any:
        """The op in plain PyTorch, which is the last resort."""

    def check_more(self, *inputs: Any) -> None:
        """Raises a `UsageError` for bad inputs that the shape rule lets through."""

    def result_dtype(self, *inputs: Any) -> torch.dtype:
        return self.lead(inputs).dtype

    def result_shapes(self, by_rule: list[Shape], *inputs: Any) -> list[Shape]:
        """For results whose shapes also depend on an option."""
        return by_rule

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

    def own_kernels(self) -> list[Kernel]:
        """Those that need no kernels.py."""
        return []

    @cached_property
    def kernels(self) -> dict[str, Kernel]:
        return {it.name: it for it in (last_resort_of(self), *self.own_kernels())}

    def kernel(self, name: str) -> Kernel:
        if name not in self.kernels:
            raise unknown(f"{self.name} kernel", name, self.kernels)
        return self.kernels[name]

    def lead(self, inputs: Sequence[Any]) -> Tensor:
        """The input whose device and dtype a kernel is chosen for."""
        lead: Tensor = inputs[self.input_names.index(self.shapes.lead)]
        return lead

    def validate(self, inputs: Sequence[Any], out: Tensor | None = None) -> list[ResultSpec]:
        """What each result will be, or an error that names the argument at fault."""
        tensors = {
            it.name: x
            for it, x in zip(self._parameters, inputs, strict=True)
            if it.annotation is Tensor or (it.annotation == Tensor | None and x is not None)
        }
        shapes = self.shapes.result_shapes(tensors)
        self.check_more(*inputs)
        shapes = self.result_shapes(shapes, *inputs)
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
        return [
            ResultSpec(
                shape,
                _RESULT_DTYPES.get(it.dtype, dtype),
                order_like(tensors.get(self.laid_out_like.get(it.name, "")), len(shape)),
            )
            for it, shape in zip(self.shapes.outputs, shapes, strict=True)
        ]
