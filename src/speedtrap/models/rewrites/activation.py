"""A linear layer and the activation after it become `speedtrap.linear` with that activation."""

from typing import Any

from torch import Tensor, nn

from speedtrap.library.arguments import needs_grad
from speedtrap.library.autocast import narrowed
from speedtrap.models.layer import DECLINED, only_runs
from speedtrap.models.rewrites.parts import activation_name, has_product_kernel, plain_activation
from speedtrap.models.rewriting.patterns import Names
from speedtrap.models.rewriting.rewrite import Rewrite, as_assignments, as_value
from speedtrap.models.rules.conv1d import Conv1D
from speedtrap.models.rules.linear import Linear, takes_product
from speedtrap.ops.linear.activations import ACTIVATIONS
from speedtrap.ops.linear.op import linear


def activated(layer: Any, activation: Any, x: Tensor) -> Tensor | None:
    name, is_transposed = plain_activation(activation), only_runs(layer, Conv1D.forward)
    if name is None or not (is_transposed or only_runs(layer, Linear.forward)):
        return None
    weight, bias = layer.weight, layer.bias
    if not (takes_product(x, weight, bias) and has_product_kernel(x.device, narrowed(x))):
        return None
    weight = weight.t() if is_transposed else weight
    try:
        if needs_grad(x, weight):  # The fused op would compute its product again for the gradient.
            return ACTIVATIONS[name](linear(x, weight, bias))
        return linear(x, weight, bias, activation=name)
    except DECLINED:
        return None


def _op_for(module: nn.Module, names: Names) -> str | None:
    layer, activation = (getattr(module, names[it], None) for it in ("LAYER", "ACT"))
    name = activation_name(activation)
    return f"linear with {name}" if name and isinstance(layer, Linear | Conv1D) else None


_ARGUMENTS = "self.LAYER, self.ACT, X"
REWRITE = Rewrite(
    activated,
    {
        "Y = self.LAYER(X)\nY = self.ACT(Y)": as_assignments(_ARGUMENTS, "Y = _fused"),
        "self.ACT(self.LAYER(X))": as_value(_ARGUMENTS),
    },
    _op_for,
)
