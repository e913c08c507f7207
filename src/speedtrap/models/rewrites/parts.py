"""Recognises the layers that a fused op takes the place of."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling

from speedtrap.library.arguments import needs_grad
from speedtrap.library.autocast import narrowed
from speedtrap.models.layer import DECLINED, kernel_test, only_runs
from speedtrap.models.rules.conv1d import Conv1D
from speedtrap.models.rules.linear import Linear, takes_product
from speedtrap.ops.linear.joined import gates_in_epilogue, joined_product, linear_joined
from speedtrap.ops.linear.op import OP as LINEAR
from speedtrap.ops.linear.projection import projection
from speedtrap.ops.swiglu.gate import GATE

has_product_kernel, _has_gate_kernel = kernel_test(LINEAR), kernel_test(GATE)

_OF_TRANSFORMERS = {
    "SiLUActivation": "silu",
    "GELUActivation": "gelu",
    "GELUTanh": "gelu_tanh",
    "PytorchGELUTanh": "gelu_tanh",
    "NewGELUActivation": "gelu_tanh",
}


def activation_name(layer: Any) -> str | None:
    """As `speedtrap.linear` calls it. Only exact classes count: a subclass may compute another."""
    kind = type(layer)
    if kind is nn.GELU:
        return "gelu" if layer.approximate == "none" else "gelu_tanh"
    if kind is nn.SiLU or kind is nn.ReLU:
        return "silu" if kind is nn.SiLU else "relu"
    is_theirs = kind.__module__ == "transformers.activations"
    return _OF_TRANSFORMERS.get(kind.__name__) if is_theirs else None


def plain_activation(layer: Any) -> str | None:
    name = activation_name(layer)
    return name if name and only_runs(layer, type(layer).forward) else None


def one_product(
    x: Tensor, layers: Sequence[Any], gate: str | None = None
) -> tuple[Tensor, Tensor | None] | None:
    """`joined_product` for linear layers, or None if they must each be called."""
    if not all(only_runs(it, Linear.forward) for it in layers):
        return None
    weights, biases = [it.weight for it in layers], [it.bias for it in layers]
    if not all(takes_product(x, *it) for it in zip(weights, biases, strict=True)):
        return None
    biases = [it for it in biases if it is not None]
    # Autocast would copy the joined weight for every call, and cannot keep that copy.
    if len(biases) not in (0, len(layers)) or not x.dtype == narrowed(x) == weights[0].dtype:
        return None
    is_gated_apart = gate is not None and not gates_in_epilogue(x, weights, biases, gate)
    if not (_has_gate_kernel if is_gated_apart else has_product_kernel)(x.device, x.dtype):
        return None
    if is_dynamo_compiling():
        if needs_grad(x, *weights, *biases):
            return None
        return linear_joined(x, weights, biases, gate), None
    try:
        return joined_product(x, weights, biases, gate)
    except DECLINED:
        return None


def plain_layer(layer: Any, x: Tensor) -> tuple[Tensor, Tensor | None] | None:
    """The weight, with a row for each output, and the bias, if a product of ours may take the place
    of calling that layer."""
    is_transposed = only_runs(layer, Conv1D.forward)
    if not (is_transposed or only_runs(layer, Linear.forward)):
        return None
    weight, bias = layer.weight, layer.bias
    if not (takes_product(x, weight, bias) and has_product_kernel(x.device, narrowed(x))):
        return None
    return weight.t() if is_transposed else weight, bias


def last_layer(layer: Any, hidden: Tensor, z: Tensor | None, activation: str, step: Any) -> Any:
    """`layer(hidden)`. If the activation's input z was kept, `step` gives its gradient."""
    if z is not None and z.requires_grad and not is_dynamo_compiling():
        weight, bias = plain_layer(layer, hidden) or (None, None)
        # Autocast would cast the weight for the forward product only.
        if weight is not None and weight.dtype == hidden.dtype == narrowed(hidden):
            with suppress(*DECLINED):
                return projection(hidden, weight, bias, z, activation, step)
    return layer(hidden)
