"""One of the library's ops under `--backward`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from speedtrap.core.case import BACKWARD, DIRECTIONS, Case
from speedtrap.core.kernel import Kernel, Program, Unit
from speedtrap.core.op import Function, Inputs, Op, Reference
from speedtrap.formats.gradients.passes import Differentiable, Passes, can_have_gradient
from speedtrap.library.op import LibraryOp

_ORDINARY = ("normal", "uniform", "peaked")
"""Other values probe the forward pass: their gradients are NaN, or zero but for rounding."""
_CANCELLED = 16
"""The scale of a gradient that is zero because terms of about 1 cancel."""


class _ThroughTheLibrary(Program):
    """The public function with a kernel named, which gives that kernel the library's gradients."""

    def __init__(self, op: LibraryOp[Any], kernel: Kernel) -> None:
        self._op, self._kernel = op, kernel
        self.build_seconds = kernel.program.build_seconds

    def load(self) -> Function:
        function, names, name = self._op.function, self._op.input_names, self._kernel.name
        return lambda *inputs: function(**dict(zip(names, inputs, strict=False)), kernel=name)

    def sources(self) -> list[Path]:
        steps = (it.own_kernels() for it in self._op.own_steps())
        programs = [self._kernel.program, *(it.program for kernels in steps for it in kernels)]
        return [
            *dict.fromkeys([*(file for it in programs for file in it.sources()), self._op.source])
        ]

    def units(self) -> Sequence[Unit]:
        return self._kernel.program.units()

    def missing(self) -> str | None:
        return self._kernel.program.missing()


class WithGradients(Op):
    """For a case with no direction, and for the forward pass, it is the op itself."""

    directions = DIRECTIONS

    def __init__(self, op: LibraryOp[Any]) -> None:
        self.op = op
        for name in ("name", "dims", "dtypes", "layouts", "options", "source", "suites"):
            setattr(self, name, getattr(op, name))

    @cached_property
    def kernels(self) -> dict[str, Kernel]:
        return {
            name: it if it.baseline else replace(it, program=_ThroughTheLibrary(self.op, it))
            for name, it in self.op.kernels.items()
        }

    def case(self, sizes: Sequence[int], dtype: str, **fields: Any) -> Case:
        return self.op.case(sizes, dtype, **fields)

    def _differentiable(self, inputs: Inputs) -> Differentiable:
        results = self.op.validate((*inputs, *self.op.defaults[len(inputs) :]))
        return Differentiable(
            tuple(at for at, x in enumerate(inputs) if can_have_gradient(x)),
            tuple((at, torch.Size(it.shape), it.dtype) for at, it in enumerate(results)),
        )

    def make_inputs(self, case: Case, seed: int, device: str) -> Inputs:
        inputs = self.op.make_inputs(case.plain(), seed, device)
        if case.direction != BACKWARD:
            return inputs
        return (*inputs, self._differentiable(inputs).upstream(case, seed, device))

    def eager(self, *inputs: Any) -> Any:
        if not isinstance(inputs[-1], list):
            return self.op.eager(*inputs)
        return Passes(self.op.eager, self._differentiable(inputs[:-1]))(*inputs)

    def reference(self, case: Case, inputs: Inputs) -> list[Reference]:
        if case.direction != BACKWARD:
            return self.op.reference(case.plain(), inputs)
        *given, upstream = inputs
        wanted = self._differentiable(tuple(given))
        wide = [x.double() if can_have_gradient(x) else x for x in given]
        values = Passes(self.op.exact_function(), wanted)(*wide, [x.double() for x in upstream])
        longest = max(64, *case.shape.values(), *(x.shape[:-1].numel() for x in upstream))

        def scale(value: Tensor) -> Tensor | None:
            cancels = value.numel() and float(value.abs().max()) < 1e-9
            return value.new_tensor(_CANCELLED) if cancels else None

        return [
            Reference(value, scale(value), min(longest, 1 << 16), name=name)
            for value, name in zip(values, wanted.names(self.op.input_names, given), strict=True)
        ]

    def peer_on(self, case: Case, inputs: Inputs, precision: str) -> Any:
        if case.direction != BACKWARD:
            return self.op.peer_on(case.plain(), inputs, precision)
        return Passes(self.op.gradient_peer(), self._differentiable(inputs[:-1]))(*inputs)

    def precision(self, case: Case, device: str) -> str:
        return self.op.precision(case, device)

    def hints(self, case: Case, device: str) -> Differentiable | None:
        return self._hints(case.plain(), device) if case.direction else None

    @cached_property
    def _hints(self) -> Callable[[Case, str], Differentiable]:
        return cache(
            lambda case, device: self._differentiable(self.op.make_inputs(case, 0, device))
        )

    def bind(self, loaded: Function, case: Case, device: str, hints: Any) -> Function:
        return Passes(loaded, hints).for_case(case) if case.direction else loaded

    def takes(self, case: Case, device: str) -> bool:
        return self.op.takes(case, device)

    def has_gradients_on(self, case: Case, device: str) -> bool:
        return case.distribution in _ORDINARY

    def check_cases(self, dtype: str, device: str) -> list[Case]:
        return self.op.check_cases(dtype, device)

    def huge_cases(self, dtype: str) -> list[Case]:
        return self.op.huge_cases(dtype)

    def probes(self, case: Case) -> list[Case]:
        probes = [it.but(direction=case.direction) for it in self.op.probes(case.plain())]
        return [it for it in probes if it.direction != BACKWARD or it.distribution in _ORDINARY]

    def neighbours(self, case: Case) -> list[Case]:
        return self.op.neighbours(case)

    def bench_cases(self, dtype: str, device: str) -> list[Case]:
        return self.op.bench_cases(dtype, device)

    def default_dtype(self, device: str) -> str:
        return self.op.default_dtype(device)

    def flops(self, case: Case) -> int | None:
        forward = self.op.flops(case.plain())
        return (
            int(forward * self.op.backward_work)
            if forward and case.direction == BACKWARD
            else forward
        )

    def bytes(self, case: Case) -> int:
        """A backward pass moves at least as much as the forward pass."""
        return self.op.bytes(case.plain())
