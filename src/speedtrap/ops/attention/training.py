"""The two steps of attention under autograd: a forward pass that also keeps each query's
log-sum-exp, and the backward pass. Packed sequences come to them as a batch of one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from speedtrap.core.errors import UsageError
from speedtrap.core.kernel import Kernel
from speedtrap.library import autocast
from speedtrap.library.operator import Operator
from speedtrap.library.shapes import ShapeRule
from speedtrap.library.steps import Steps
from speedtrap.ops.attention import plain
from speedtrap.ops.attention.call import Call, Options, X, check_heads
from speedtrap.ops.attention.cuda import builds, launch
from speedtrap.ops.attention.cuda.declare import hopper_kernel

_Q, _K = "[batch, heads, queries, size]", "[batch, key_heads, keys, size]"
_INPUTS = (
    f"q{_Q}, k{_K}, v{_K}, int key_range[batch, ends], int q_offsets[offsets], "
    "int k_offsets[offsets]"
)
_LSE = "fp32 lse[batch, heads, queries]"


def attention_with_lse(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    causal: bool,
    scale: float | None,
    window: int | None,
    softcap: float | None,
    key_range: Tensor | None,
    q_offsets: Tensor | None,
    k_offsets: Tensor | None,
    *,
    kernel: str | None = None,
) -> tuple[Tensor, Tensor]:
    inputs = (q, k, v, causal, scale, window, softcap, key_range, q_offsets, k_offsets)
    return WITH_LSE.call(kernel, *inputs)


def attention_backward(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    causal: bool,
    scale: float | None,
    window: int | None,
    softcap: float | None,
    key_range: Tensor | None,
    q_offsets: Tensor | None,
    k_offsets: Tensor | None,
    grad: Tensor,
    output: Tensor,
    lse: Tensor,
    deterministic: bool,
    *,
    kernel: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    inputs = (q, k, v, causal, scale, window, softcap, key_range, q_offsets, k_offsets)
    return BACKWARD.call(kernel, *inputs, grad, output, lse, deterministic)


def _call(q: X, k: X, v: X, *rest: Any) -> Call[X]:
    return Call(q, k, v, Options(*rest[:4]), *rest[4:7])


def inputs_of(call: Call[Tensor]) -> tuple[Any, ...]:
    """Those of `attention_with_lse`."""
    return (call.q, call.k, call.v, *call.options, call.key_range, call.q_offsets, call.k_offsets)


def gradients_anew(call: Call[Tensor], grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Of q, k and v, after a forward pass that kept no log-sum-exp. It runs again."""
    with torch.no_grad():
        output, lse = WITH_LSE.call(None, *inputs_of(call))
    deterministic = torch.are_deterministic_algorithms_enabled()
    return BACKWARD.call(None, *inputs_of(call), grad, output, lse, deterministic)


def check_call(call: Call[Tensor]) -> None:
    check_heads(call.q.shape[1], call.k.shape[1])
    call.options.check()
    if call.key_range is not None and call.key_range.shape[1] != 2:
        shape = [*call.key_range.shape]
        raise UsageError(f"key_range must hold a first key and an end, but has shape {shape}")
    if (call.q_offsets is None) != (call.k_offsets is None):
        raise UsageError("q_offsets and k_offsets must be given together")
    if call.q_offsets is not None and call.q_offsets.shape[0] == 0:
        raise UsageError(
            "q_offsets is empty, but must have one more entry than there are sequences"
        )


class WithLse(Operator[tuple[Tensor, Tensor]]):
    """The log-sum-exp is for the backward pass alone, and has no gradient."""

    autocast = autocast.narrow
    laid_out_like = {"out": "q"}  # noqa: RUF012
    batch_invariant_on = ("cuda",)  # On the CPU it serves only the backward pass.

    def check_more(self, *inputs: Any) -> None:
        check_call(_call(*inputs))

    def eager(self, *inputs: Any) -> tuple[Tensor, Tensor]:
        plain.check_bounds(call := _call(*inputs))
        with torch.autocast(call.q.device.type, enabled=False):
            return plain.with_lse(call)

    def saved(self, output: tuple[Tensor, Tensor], *inputs: Any) -> Sequence[Any]:
        return (*inputs, *output)

    def gradients(self, wanted: Sequence[bool], *values: Any) -> Sequence[Tensor]:
        grad, _, *inputs, output, lse = values
        deterministic = torch.are_deterministic_algorithms_enabled()
        return BACKWARD.call(None, *inputs, grad, output.detach(), lse.detach(), deterministic)

    def multiply_adds(self, output: object, *inputs: Any) -> int:
        """As PyTorch counts its own attention: with no regard to masks."""
        count: int = 2 * inputs[0].numel() * inputs[1].shape[2]
        return count

    def own_kernels(self) -> list[Kernel]:
        def prepare(steps: Steps, *operands: Any) -> None:
            launch.prepare_forward(steps, _call(*operands), *operands[-2:])

        return [hopper_kernel(self, "That of attention", prepare, builds.unpaged_builds)]


class Backward(Operator[tuple[Tensor, Tensor, Tensor]]):
    laid_out_like = {"dq": "q", "dk": "k", "dv": "v"}  # noqa: RUF012

    def check_more(self, *inputs: Any) -> None:
        check_call(_call(*inputs))

    def eager(self, *inputs: Any) -> tuple[Tensor, Tensor, Tensor]:
        with torch.autocast(inputs[0].device.type, enabled=False):
            return plain.gradients(_call(*inputs), inputs[10])

    def gradients(self, wanted: Sequence[bool], *values: Any) -> Sequence[Tensor | None]:
        """Second derivatives come from PyTorch, which computes `output` and `lse` anew."""
        upstream, inputs = values[:3], values[3:]
        call = _call(*inputs)

        def first_derivatives(q: Tensor, k: Tensor, v: Tensor, grad: Tensor) -> Any:
            return plain.gradients(replace(call, q=q, k=k, v=v), grad)

        *of_qkv, of_grad = torch.func.vjp(first_derivatives, *inputs[:3], inputs[10])[1](upstream)
        return [*of_qkv, *[None] * 7, of_grad]

    def multiply_adds(self, output: object, *inputs: Any) -> int:
        return WITH_LSE.multiply_adds(output, *inputs) * 5 // 2

    def own_kernels(self) -> list[Kernel]:
        def prepare(steps: Steps, *operands: Any) -> None:
            grad, output, lse, deterministic, *results = operands[10:]
            call = _call(*operands)
            launch.prepare_backward(steps, call, deterministic, grad, output, lse, *results)

        return [hopper_kernel(self, "Attention's gradients", prepare, builds.backward_builds)]


WITH_LSE = WithLse(attention_with_lse, ShapeRule(f"{_INPUTS} -> out{_Q}, {_LSE}"))
BACKWARD = Backward(
    attention_backward,
    ShapeRule(f"{_INPUTS}, grad{_Q}, output{_Q}, {_LSE} -> dq{_Q}, dk{_K}, dv{_K}"),
)
