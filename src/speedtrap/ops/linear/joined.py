"""Several linear layers on one input as one product, with their weights side by side in memory.

Each weight keeps a storage object of its own, which is a slice of the common one. As views of one
storage they would look tied, and tools that save a model would drop all but one of them.
"""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor, nn

from speedtrap.library.arguments import needs_grad
from speedtrap.ops.linear.op import linear
from speedtrap.ops.swiglu.gate import swiglu_gate
from speedtrap.ops.swiglu.training import gated_product, swiglu_keeping
from speedtrap.torch_internals import bare_apply, shares_storage

_WHOLE = "speedtrap_whole"
"""The attribute of a part's storage that holds the tensor which it is a part of."""


def _whole(parts: Sequence[Tensor]) -> Tensor | None:
    """The parts as one tensor, if they still lie as `join` put them."""
    whole: Tensor | None = getattr(parts[0].untyped_storage(), _WHOLE, None)
    if whole is None:
        return None
    address, rest = whole.data_ptr(), whole.shape[1:]
    for x in parts:
        if x.data_ptr() != address or x.shape[1:] != rest or x.dtype is not whole.dtype:
            return None
        address += x.nbytes if x.is_contiguous() else -1
    return whole if address == whole.data_ptr() + whole.nbytes else None


def _obstacle(parts: Sequence[Tensor]) -> str | None:
    first = parts[0]
    if any(type(x) is not nn.Parameter or x.layout != torch.strided for x in parts):
        return "they are not plain parameters"
    if len({(x.dtype, x.device, x.shape[1:]) for x in parts}) > 1 or not all(
        map(torch.numel, parts)
    ):
        return "they differ in dtype, device or width"
    if not (first.is_cuda or first.is_cpu) or any(x.is_inference() for x in parts):
        return "they cannot be moved"
    if _whole(parts) is not None:
        return None
    if len({*map(id, parts)}) < len(parts) or any(map(shares_storage, parts)):
        return "another tensor, such as one of a state_dict, shares their memory"
    if first.is_cpu and any(x.is_shared() for x in parts):
        return "other processes may share their memory"
    return None


def join(parts: Sequence[Tensor]) -> str | None:
    """Moves parameters so that the rows of each follow those of the one before, or says why not."""
    if (reason := _obstacle(parts)) or _whole(parts) is not None:
        return reason
    with torch.inference_mode(False), torch.no_grad():
        whole, start = torch.cat([*parts]), 0
        for x in parts:
            storage = whole.untyped_storage()[start : start + x.nbytes]
            x.data = whole.new_empty(0).set_(storage).view(x.shape)
            start += x.nbytes
    setattr(parts[0].untyped_storage(), _WHOLE, whole)
    return None


class _Joined(torch.autograd.Function):
    """Concatenation that copies nothing, either way."""

    @staticmethod
    def forward(ctx: Any, whole: Tensor, *parts: Tensor) -> Tensor:
        ctx.save_for_backward(*parts)  # So that autograd notices a change before the backward pass.
        return whole.detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return None, *grad.split([len(x) for x in ctx.saved_tensors])


_joined_with_grad = bare_apply(_Joined)


def _joined(parts: Sequence[Tensor]) -> Tensor | None:
    whole = _whole(parts)
    if whole is not None and needs_grad(*parts):
        whole = _joined_with_grad(whole, *parts)
    return whole


def gates_in_epilogue(
    x: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor], gate: str
) -> bool:
    """If not, the gate is a pass of its own, and training keeps the product's result."""
    if x.is_cuda and x.dtype is not torch.float32:
        return not biases
    return gate == "silu" and not biases and not needs_grad(x, *weights)


def joined_product(
    x: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor], gate: str | None
) -> tuple[Tensor, Tensor | None] | None:
    """The layers' results side by side, or with `gate`, that activation of the first times the
    second; and the gate's input, if `swiglu_keeping` kept it. None if the weights, or the biases if
    there are any, are not joined."""
    weight, bias = _joined(weights), _joined(biases) if biases else None
    if weight is None or (biases and bias is None):
        return None
    if gate is None:
        return linear(x, weight, bias), None
    if not gates_in_epilogue(x, weights, biases, gate):
        return swiglu_gate(linear(x, weight, bias), gate), None
    if needs_grad(x, weight):
        return swiglu_keeping(x, weight, gate)
    return gated_product(x, weight, gate), None


@torch.library.custom_op("speedtrap::linear_joined", mutates_args=())
def linear_joined(
    x: Tensor, weights: list[Tensor], biases: list[Tensor], gate: str | None
) -> Tensor:
    """The same for torch.compile, which cannot see addresses. It has no gradient."""
    with torch.no_grad():
        if (joined := joined_product(x, weights, biases, gate)) is not None:
            return joined[0]
        pairs = zip_longest(weights, biases)
        result = torch.cat([linear(x, *it) for it in pairs], -1)
        return result if gate is None else swiglu_gate(result, gate)


@linear_joined.register_fake
def _result(x: Tensor, weights: list[Tensor], biases: list[Tensor], gate: str | None) -> Tensor:
    columns = weights[0].shape[0] if gate else sum(it.shape[0] for it in weights)
    return x.new_empty(*x.shape[:-1], columns)
