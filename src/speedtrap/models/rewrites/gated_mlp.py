"""`act(gate(x)) * up(x)`, of two linear layers, becomes one product with their weights joined.

Where a third layer takes the result at once, its backward product ends in the gate's gradient.
"""

from typing import Any

from torch import Tensor, nn

from speedtrap.models.rewrites.parts import (
    activation_name,
    last_layer,
    one_product,
    plain_activation,
)
from speedtrap.models.rewriting.patterns import Names
from speedtrap.models.rewriting.rewrite import Rewrite, as_value
from speedtrap.models.rules.linear import Linear
from speedtrap.ops.swiglu.gate import GATES
from speedtrap.ops.swiglu.training import BACKWARD


def gated_mlp(activation: Any, gate: Any, up: Any, x: Tensor, *down: Any) -> Any:
    name = plain_activation(activation)
    is_pair = isinstance(gate, Linear) and isinstance(up, Linear)
    if name is None or name not in GATES or not is_pair or gate.out_features != up.out_features:
        return None
    if (product := one_product(x, (gate, up), name)) is None:
        return None
    return last_layer(down[0], *product, name, BACKWARD) if down else product[0]


def _op_for(module: nn.Module, names: Names) -> str | None:
    activation, *layers = (getattr(module, names[it], None) for it in ("ACT", "GATE", "UP"))
    is_gated = activation_name(activation) in GATES and all(isinstance(it, Linear) for it in layers)
    has_down = "DOWN" not in names or isinstance(getattr(module, names["DOWN"], None), Linear)
    return "swiglu" if is_gated and has_down else None


_ARGUMENTS = "self.ACT, self.GATE, self.UP, X"
_PATTERNS = ("self.ACT(self.GATE(X)) * self.UP(X)", "self.UP(X) * self.ACT(self.GATE(X))")
REWRITE = Rewrite(
    gated_mlp,
    {f"self.DOWN({it})": as_value(f"{_ARGUMENTS}, self.DOWN") for it in _PATTERNS}
    | {it: as_value(_ARGUMENTS) for it in _PATTERNS},
    _op_for,
    joined=("GATE", "UP"),
)
