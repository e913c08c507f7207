"""`act(gate(x)) * up(x)`, of two linear layers, becomes one product with their weights joined."""

from typing import Any

from torch import Tensor, nn

from speedtrap.models.rewrites.parts import activation_name, one_product, plain_activation
from speedtrap.models.rewriting.patterns import Names
from speedtrap.models.rewriting.rewrite import Rewrite, as_value
from speedtrap.models.rules.linear import Linear
from speedtrap.ops.swiglu.training import GATES


def gated_mlp(activation: Any, gate: Any, up: Any, x: Tensor) -> Tensor | None:
    name = plain_activation(activation)
    is_pair = isinstance(gate, Linear) and isinstance(up, Linear)
    if name not in GATES or not is_pair or gate.out_features != up.out_features:
        return None
    return one_product(x, (gate, up), name)


def _op_for(module: nn.Module, names: Names) -> str | None:
    activation, *layers = (getattr(module, names[it], None) for it in ("ACT", "GATE", "UP"))
    is_gated = activation_name(activation) in GATES and all(isinstance(it, Linear) for it in layers)
    return "swiglu" if is_gated else None


_FUSED = as_value("self.ACT, self.GATE, self.UP, X")
REWRITE = Rewrite(
    gated_mlp,
    {"self.ACT(self.GATE(X)) * self.UP(X)": _FUSED, "self.UP(X) * self.ACT(self.GATE(X))": _FUSED},
    _op_for,
    joined=("GATE", "UP"),
)
