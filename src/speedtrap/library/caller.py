"""The way from a public function to a launch.

PyTorch's dispatcher costs more than a small kernel's launch, so a call goes through it only where
some part of PyTorch must see the call. Autocast and autograd are done here instead.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, is_grad_enabled
from torch.compiler import is_dynamo_compiling
from torch.overrides import has_torch_function

from speedtrap.core.errors import Unsupported, UsageError
from speedtrap.library import autocast
from speedtrap.library.arguments import needs_grad
from speedtrap.library.choice import Chooser
from speedtrap.library.codegen import Launch
from speedtrap.library.gradients import Gradient
from speedtrap.library.invariance import MODE
from speedtrap.library.launch_cache import LaunchCache
from speedtrap.library.registration import count_flops, register
from speedtrap.torch_internals import (
    any_requires_grad,
    are_functorch_transforms_active,
    dispatch_mode_count,
    forward_ad_active,
    is_any_autocast_enabled,
    is_plain,
    is_tracing,
)

if TYPE_CHECKING:
    from speedtrap.library.operator import Operator

FirstCall = Callable[[str | None, Sequence[Any]], tuple[Launch | None, Any]]


def _is_observed(arguments: tuple[Any, ...]) -> bool:
    """Whether a compiler, a mode, a subclass or a transform must see the call."""
    return bool(
        is_dynamo_compiling()
        or has_torch_function(arguments)
        or dispatch_mode_count()
        or are_functorch_transforms_active()
        or is_tracing()
        or forward_ad_active()
    )


def _all_plain(arguments: Sequence[Any]) -> bool:
    return all(is_plain(x) for x in arguments if isinstance(x, Tensor))


def _check_name(kernel: object) -> None:
    if kernel is not None and not isinstance(kernel, str):
        raise UsageError(f"kernel must be a name from `speedtrap list`, not {kernel!r}")


class Caller:
    """Creating one registers the op with PyTorch."""

    def __init__(self, op: Operator[Any]) -> None:
        self._op, self._autocast, self.chooser = op, type(op).autocast, Chooser(op)
        self._caches: dict[tuple[FirstCall, str | None], LaunchCache] = {}
        self._automatic = self._launches(self._first_direct, None)
        self.registered = register(op, self._from_dispatcher)
        gradient = Gradient(op)
        self._with_grad = gradient.direct()
        self._transformable = gradient.transformable(self.registered)

    def call(self, kernel: str | None, *inputs: Any) -> Any:
        if _is_observed(inputs):
            return self._dispatch(kernel, inputs)
        if is_any_autocast_enabled():
            inputs = self.after_autocast(inputs)
        launches = self._automatic if kernel is None else self._launches(self._first_direct, kernel)
        if any_requires_grad(*inputs) and is_grad_enabled():
            return self._with_grad(*inputs, launches.run)
        try:  # `launches.run`, written out: a small op can feel one more Python frame.
            result = launches.latest(*inputs)
        except Unsupported:
            result = None
        return launches.search(inputs) if result is None else result

    def call_into(self, kernel: str | None, out: Tensor, *inputs: Any) -> Tensor:
        """As in PyTorch, a call with `out` is neither differentiated nor autocast."""
        arguments = (*inputs, out)
        if needs_grad(*arguments):
            raise UsageError("a call with out has no gradient, but an argument requires one")
        if _is_observed(arguments):
            return self._dispatch_into(kernel, arguments)
        self._launches(self._first_into, kernel).run(*arguments)
        torch.autograd.graph.increment_version(out)
        return out

    def after_autocast(self, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        device = "cuda" if getattr(inputs[0], "is_cuda", False) else "cpu"
        if self._autocast and torch.is_autocast_enabled(device):
            return autocast.apply(self._autocast, device, inputs)
        return inputs

    def _launches(self, first_call: FirstCall, kernel: str | None) -> LaunchCache:
        _check_name(kernel)
        if (key := (first_call, kernel)) not in self._caches:
            self._caches.setdefault(key, LaunchCache(partial(first_call, kernel)))
        return self._caches[key]

    def _first_direct(self, kernel: str | None, inputs: Sequence[Any]) -> tuple[Launch | None, Any]:
        self._op.validate(inputs)
        if not _all_plain(inputs):
            return None, self._dispatch(kernel, inputs)
        return self.chooser.first_call(kernel, inputs, None)

    def _first_into(self, kernel: str | None, given: Sequence[Any]) -> tuple[Launch | None, Any]:
        self._op.validate(given[:-1], given[-1])
        if not _all_plain(given):
            return None, self._dispatch_into(kernel, given)
        return self.chooser.first_call(kernel, given[:-1], given[-1])

    def _first_dispatched(self, kernel: str | None, inputs: Sequence[Any]) -> tuple[Launch, Any]:
        self._op.validate(inputs)
        return self.chooser.first_call(kernel, inputs, None)

    def _from_dispatcher(self, kernel: str | None, inputs: Sequence[Any]) -> Any:
        return self._launches(self._first_dispatched, kernel).run(*inputs)

    def _dispatch(self, kernel: str | None, inputs: Sequence[Any]) -> Any:
        if is_dynamo_compiling():
            # Reading the mode makes Dynamo guard on it, and so keep a graph, and a CUDA graph, for
            # each mode. What the branch does is of no matter.
            if MODE.batch_invariant:
                _check_name(kernel)
            return self.registered(*inputs, kernel)
        _check_name(kernel)
        count_flops(self._op)
        if are_functorch_transforms_active() or forward_ad_active():
            return self._transformable(*inputs, kernel)
        try:
            return self.registered(*inputs, kernel)
        except RuntimeError as error:
            of_pytorch = (f"speedtrap::{self._op.name}()", "Could not run", str(self.registered))
            if str(error).startswith(of_pytorch):
                self._op.validate(inputs)  # It names a wrong type, layout or device more clearly.
            raise

    def _dispatch_into(self, kernel: str | None, arguments: Sequence[Any]) -> Tensor:
        *inputs, out = arguments
        self._op.validate(inputs, out)
        with torch.autocast("cuda" if out.is_cuda else "cpu", enabled=False):
            result: Tensor = out.copy_(self._dispatch(kernel, inputs))
        return result
