"""One op as PyTorch sees it: `torch.ops.speedtrap.<name>`, and a cheap way round it."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import (
    _are_functorch_transforms_active,
    _is_any_autocast_enabled,
    _is_torch_function_mode_enabled,
    _is_tracing,
    _len_torch_dispatch_stack,
    is_grad_enabled,
)
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling
from torch.nn import Parameter

from speedtrap.core.errors import Unsupported, UsageError
from speedtrap.library import autocast
from speedtrap.library.choice import Function, function_for, run_next_best
from speedtrap.library.gradients import Gradient, transformable

_LIBRARY = torch.library.Library("speedtrap", "FRAGMENT")
# Every op takes any strides. Saying so also keeps Inductor from passing `kernel` by keyword, which
# clashes with a keyword of its own. For the same reason no schema makes it keyword-only.
_TAGS = (torch.Tag.pt2_compliant_tag, torch.Tag.flexible_layout)


def watched(inputs: Sequence[Any]) -> bool:
    """Whether any part of PyTorch must see this call. If none must, the dispatcher, which costs
    more than a small kernel's launch, is left out."""
    if (
        is_dynamo_compiling()
        or _is_any_autocast_enabled()
        or _len_torch_dispatch_stack()
        or _is_torch_function_mode_enabled()
        or _are_functorch_transforms_active()
        or _is_tracing()
        or forward_ad._current_level >= 0
    ):
        return True
    for x in inputs:
        if type(x) is Tensor or type(x) is Parameter:
            if (x.requires_grad and is_grad_enabled()) or x.is_neg():
                return True
        elif x is not None and type(x) is not str and isinstance(x, Tensor):
            return True
    return False


def shaped(result_shape: Callable[..., Any], like: int = 0) -> Callable[..., Tensor]:
    """`outputs` for an op with one contiguous result, of the dtype of input number `like`."""

    def outputs(*inputs: Any) -> Tensor:
        shape = result_shape(*inputs)
        result: Tensor = inputs[like].new_empty(shape)
        return result

    return outputs


class Operator:
    """Creating one registers it.

    `schema` ends in `str? kernel=None`. `outputs(*inputs)` gives uninitialised results of the right
    form, or raises for bad inputs; it reads no data, and takes symbolic sizes. Input number `lead`
    has the device and the dtype that the kernel is chosen for.
    """

    def __init__(
        self,
        schema: str,
        outputs: Callable[..., Any],
        gradient: Gradient,
        cast: autocast.Rule | None,
        lead: int = 0,
    ) -> None:
        self.name = _LIBRARY.define(schema, tags=_TAGS)
        self._outputs = outputs
        self._lead, self._cast = lead, cast
        self._loaded: dict[tuple[str | None, torch.device, torch.dtype], Function] = {}
        self.op = op = getattr(torch.ops.speedtrap, self.name).default
        self._transformable = transformable(self.name, op, gradient)
        defaults = tuple(map(_default_of, op._schema.arguments))

        def on_device(*given: Any) -> Any:
            *inputs, kernel = given + defaults[len(given) :]
            return self.run(kernel, inputs)

        def fake(*given: Any) -> Any:
            return outputs(*(given + defaults[len(given) :])[:-1])

        for device, key in autocast.KEYS.items():
            _LIBRARY.impl(self.name, on_device, device.upper())
            if cast:
                _LIBRARY.impl(self.name, autocast.casting(op, cast, device), key)
        torch.library.register_fake(op, fake, lib=_LIBRARY)
        torch.library.register_autograd(
            op, gradient.backward, setup_context=gradient.setup_context, lib=_LIBRARY
        )

    def call(self, kernel: str | None, inputs: Sequence[Any]) -> Any:
        """What the public function does."""
        if watched(inputs):
            return self.dispatch(kernel, inputs)
        lead = inputs[self._lead]
        try:  # `run`, written out: a small op can feel one more Python frame.
            function: Function | None = self._loaded[kernel, lead.device, lead.dtype]
        except (KeyError, AttributeError, TypeError):
            function = None
        if function is None:
            return self.run(kernel, inputs)
        try:
            return function(*inputs)
        except Unsupported as refusal:
            if kernel is not None:
                raise
            return run_next_best(self.name, lead, self._outputs, refusal, *inputs)

    def function(self, kernel: str | None, inputs: Sequence[Any]) -> Function:
        """The loaded kernel for these inputs."""
        lead = inputs[self._lead]
        _check_kernel(kernel)
        if isinstance(lead, Tensor) and (kernel, lead.device, lead.dtype) in self._loaded:
            return self._loaded[kernel, lead.device, lead.dtype]
        self._outputs(*inputs)
        if lead.is_meta:
            return self._on_meta
        if lead.device.type not in autocast.KEYS:
            raise Unsupported(f"speedtrap runs on cpu and cuda, not on {lead.device.type}")
        function = function_for(self.name, kernel, lead.device, lead.dtype, self._outputs)
        return self._loaded.setdefault((kernel, lead.device, lead.dtype), function)

    def as_received(self, inputs: Sequence[Any], cast: bool) -> tuple[Sequence[Any], Tensor]:
        """The inputs as a kernel would get them, checked and after any autocast, and the lead."""
        device = "cuda" if getattr(inputs[self._lead], "is_cuda", False) else "cpu"
        if cast and self._cast and torch.is_autocast_enabled(device):
            inputs = autocast.apply(self._cast, device, inputs)
        self._outputs(*inputs)
        return inputs, inputs[self._lead]

    def _on_meta(self, *inputs: Any, out: Tensor | None = None) -> Any:
        return self._outputs(*inputs) if out is None else out

    def run(self, kernel: str | None, inputs: Sequence[Any], **out: Tensor) -> Any:
        """Runs a kernel on plain tensors."""
        function = self.function(kernel, inputs)
        try:
            return function(*inputs, **out)
        except Unsupported as refusal:
            if kernel is not None:
                raise
            lead = inputs[self._lead]
            return run_next_best(self.name, lead, self._outputs, refusal, *inputs, **out)

    def dispatch(self, kernel: str | None, inputs: Sequence[Any]) -> Any:
        """Goes through PyTorch's dispatcher."""
        if is_dynamo_compiling():
            return self.op(*inputs, kernel)
        _check_kernel(kernel)
        if _are_functorch_transforms_active() or forward_ad._current_level >= 0:
            return self._transformable(*inputs, kernel)
        try:
            return self.op(*inputs, kernel)
        except RuntimeError as error:
            of_pytorch = (f"speedtrap::{self.name}()", "Could not run", str(self.op))
            if str(error).startswith(of_pytorch):
                self._outputs(*inputs)  # It names a wrong type or layout more clearly.
            raise


def _default_of(argument: Any) -> Any:
    """A schema keeps a dtype as its number in c10::ScalarType."""
    if str(argument.real_type) == "ScalarType":
        return {5: torch.float16, 6: torch.float32, 15: torch.bfloat16}.get(argument.default_value)
    return argument.default_value


def _check_kernel(kernel: object) -> None:
    if kernel is not None and not isinstance(kernel, str):
        raise UsageError(f"kernel must be a name from `speedtrap list`, not {kernel!r}")
