"""Which kernel a call runs. One that is asked for by name runs or raises; else the best does."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from speedtrap.core.dtypes import FULL_PRECISION, dtype_name
from speedtrap.core.errors import BuildError, Unavailable, Unsupported, UsageError
from speedtrap.core.kernel import Kernel
from speedtrap.library.baselines import EAGER
from speedtrap.library.codegen import Launch, compile_launch
from speedtrap.library.invariance import MODE
from speedtrap.library.kernels import obstacle
from speedtrap.library.prepared import steps_of
from speedtrap.toolchains.cache import jit_forbidden
from speedtrap.toolchains.parallel import build_ahead

if TYPE_CHECKING:
    from speedtrap.library.operator import Operator

_INVARIANT = ("hopper", "cuda_rows", "cpu_blocked", "cpu_rows")
"""The kernels that heed `Steps.batch_invariant`. An op has at most one of them for a device."""


def choices(
    op: Operator[Any], device: torch.device, dtype: str
) -> Iterator[tuple[Kernel, list[str]]]:
    """The kernels that can run, best first and PyTorch last, each with why the better ones
    since the previous cannot."""
    eligible = [
        kernel
        for kernel in op.kernels.values()
        if kernel.rank and kernel.automatic and not kernel.baseline
        if kernel.precision == FULL_PRECISION
        if device.type in kernel.devices and dtype in kernel.dtypes
    ]
    passed_over = [] if eligible else [f"no kernel of ours takes {dtype} on {device}"]
    for kernel in sorted(eligible, key=lambda kernel: -kernel.rank):
        if (reason := obstacle(kernel, device)) is None:
            yield kernel, passed_over
            passed_over = []
        else:
            passed_over.append(f"{kernel.name}: {reason}")
    yield op.kernel(EAGER), passed_over


def named(op: Operator[Any], name: str, device: torch.device, dtype: str) -> Kernel:
    kernel = op.kernel(name)
    if device.type not in kernel.devices:
        wanted = " or ".join(kernel.devices)
        raise UsageError(f"kernel {name!r} runs on {wanted}, but the inputs are on {device}")
    if dtype not in kernel.dtypes:
        wanted = " or ".join(kernel.dtypes)
        raise Unsupported(f"kernel {name!r} takes dtype {wanted}, but the inputs are {dtype}")
    if reason := obstacle(kernel, device):
        raise Unavailable(f"kernel {name!r} cannot run here: {reason}")
    return kernel


def must_be_invariant(op: Operator[Any], device: torch.device) -> bool:
    return MODE.batch_invariant and device.type in op.batch_invariant_on


def not_invariant(what: str, reason: object) -> Unavailable:
    """Not an `Unsupported`, which callers answer by running PyTorch's op."""
    return Unavailable(f"{what} cannot keep the promise of batch_invariant(): {reason}")


def invariant(op: Operator[Any], name: str | None, device: torch.device, dtype: str) -> Kernel:
    """The one kernel that may run in the batch-invariant mode. There is no last resort."""
    if name is not None and op.kernel(name).name not in _INVARIANT:
        raise not_invariant(f"speedtrap.{op.name}", f"kernel {name!r} was asked for")
    ours = (it for it in op.kernels.values() if device.type in it.devices and dtype in it.dtypes)
    if (name := name or next((it.name for it in ours if it.name in _INVARIANT), None)) is None:
        raise not_invariant(f"speedtrap.{op.name}", f"no kernel of ours takes {dtype} on {device}")
    try:
        return named(op, name, device, dtype)
    except (Unsupported, Unavailable) as error:
        raise not_invariant(f"speedtrap.{op.name}", error) from None


class Chooser:
    """Runs an op's first call for each signature. It remembers what need not be asked again."""

    def __init__(self, op: Operator[Any]) -> None:
        self._op = op
        self._load = cache(lambda name: op.kernel(name).program.load())
        self._named = cache(lambda *key: named(op, *key))
        self._choices = cache(lambda *key: [*choices(op, *key)])
        self._broken: dict[tuple[str, torch.device, str], str] = {}
        self._announced: set[str] = set()
        self._built_ahead: set[str] = set()

    def first_call(
        self, name: str | None, inputs: Sequence[Any], out: Tensor | None
    ) -> tuple[Launch, Any]:
        """A launch for these valid arguments, and its result."""
        lead = self._op.lead(inputs)
        place = lead.device, dtype_name(lead.dtype)
        if must_be_invariant(self._op, lead.device):
            try:
                return self._run(invariant(self._op, name, *place), inputs, out)
            except Unsupported as error:
                raise not_invariant(f"speedtrap.{self._op.name}", error) from None
        if name is not None:
            return self._run(self._named(name, *place), inputs, out)
        reasons: list[str] = []
        for kernel, passed_over in self._choices(*place):
            reasons += passed_over
            key = (kernel.name, *place)
            if (reason := self._broken.get(key)) is None:
                try:
                    done = self._run(kernel, inputs, out)
                except (Unsupported, Unavailable, BuildError) as error:
                    if kernel.baseline or _is_users_choice(error):
                        raise
                    reason = str(error)
                    if not isinstance(error, Unsupported):  # Other sizes would fail too, slowly.
                        self._broken[key] = reason
                else:
                    self._announce(kernel, reasons)
                    return done
            reasons.append(f"{kernel.name}: {reason}")
        raise AssertionError("PyTorch is always the last choice")

    def has_kernel(self, device: torch.device, dtype: torch.dtype) -> bool:
        """Whether the automatic choice starts with a kernel of ours."""
        return not self._choices(device, dtype_name(dtype))[0][0].baseline

    def _run(self, kernel: Kernel, inputs: Sequence[Any], out: Tensor | None) -> tuple[Launch, Any]:
        steps = steps_of(self._op, self._load(kernel.name), inputs, out)
        for what, binaries in steps.ahead.items():
            if what not in self._built_ahead:
                build_ahead(binaries(), what)
                self._built_ahead.add(what)
        launch = compile_launch(steps)
        return launch, launch(*steps.given)

    def _announce(self, kernel: Kernel, reasons: list[str]) -> None:
        text = f"speedtrap.{kernel.op} falls back to {kernel.name} ({'; '.join(reasons)})"
        if reasons and self._op.announces_fallback and text not in self._announced:
            self._announced.add(text)
            warnings.warn(text, stacklevel=2)


def _is_users_choice(error: Exception) -> bool:
    """With SPEEDTRAP_NO_JIT, a binary that is missing from a cache that has others is an error."""
    return isinstance(error, Unavailable) and jit_forbidden()
