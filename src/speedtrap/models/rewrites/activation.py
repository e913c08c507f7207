"""A linear layer and the activation after it become `speedtrap.linear` with that activation.

If a second layer takes the result at once, its backward product ends in the activation's gradient.
"""

from typing import Any

from torch import Tensor, nn

from speedtrap.library.arguments import needs_grad
from speedtrap.models.layer import DECLINED
from speedtrap.models.rewrites.parts import (
    activation_name,
    last_layer,
    plain_activation,
    plain_layer,
)
from speedtrap.models.rewriting.patterns import Names
from speedtrap.models.rewriting.rewrite import Rewrite, as_assignments, as_value
from speedtrap.models.rules.conv1d import Conv1D
from speedtrap.models.rules.linear import Linear
from speedtrap.ops.linear.activations import ACTIVATIONS
from speedtrap.ops.linear.fused_step import is_worth_keeping
from speedtrap.ops.linear.op import linear
from speedtrap.ops.linear.training import BACKWARD, linear_keeping


def activated(layer: Any, activation: Any, x: Tensor, *down: Any) -> Any:
    name = plain_activation(activation)
    if name is None or (parameters := plain_layer(layer, x)) is None:
        return None
    z = None
    try:
        if name != "relu" and is_worth_keeping(x, *parameters):
            hidden, z = linear_keeping(x, *parameters, name)
        elif needs_grad(x, *parameters):  # The fused op would compute its product again.
            hidden = ACTIVATIONS[name](linear(x, *parameters))
        else:
            hidden = linear(x, *parameters, activation=name)
    except DECLINED:
        return None
    return last_layer(down[0], hidden, z, name, BACKWARD) if down else hidden


def _op_for(module: nn.Module, names: Names) -> str | None:
    layer, activation = (getattr(module, names[it], None) for it in ("LAYER", "ACT"))
    name = activation_name(activation)
    if "DOWN" in names:  # Elsewhere that layer may have an activation of its own to fuse.
        is_known = type(module).__module__.startswith("transformers.")
        if not (is_known and isinstance(getattr(module, names["DOWN"], None), Linear | Conv1D)):
            return None
    return f"linear with {name}" if name and isinstance(layer, Linear | Conv1D) else None


_ARGUMENTS = "self.LAYER, self.ACT, X"
REWRITE = Rewrite(
    activated,
    {
        "Y = self.LAYER(X)\nY = self.ACT(Y)\nY = self.DOWN(Y)": as_assignments(
            f"{_ARGUMENTS}, self.DOWN", "Y = _fused"
        ),
        "Y = self.LAYER(X)\nY = self.ACT(Y)": as_assignments(_ARGUMENTS, "Y = _fused"),
        "self.ACT(self.LAYER(X))": as_value(_ARGUMENTS),
    },
    _op_for,
)
