"""The query, key and value projections of one input become one product, with their weights joined.

The three results are then columns of one tensor, and so not contiguous. That is known to be
harmless only in transformers' attention, which at once splits them into heads and transposes them.
"""

from typing import Any

from torch import Tensor, nn

from speedtrap.models.rewrites.parts import one_product
from speedtrap.models.rewriting.patterns import Names
from speedtrap.models.rewriting.rewrite import Rewrite, Template, as_assignments
from speedtrap.models.rules.linear import Linear

_LAYERS = ("Q_PROJ", "K_PROJ", "V_PROJ")


def projections(x: Tensor, *layers: Any) -> Any:
    if (joined := one_product(x, layers)) is None:
        return None
    # Autograd lets the parts of this split be changed in place, as three separate results could be.
    return joined[0].unsafe_split_with_sizes([it.weight.shape[0] for it in layers], -1)


def _op_for(module: nn.Module, names: Names) -> str | None:
    is_known = type(module).__module__.startswith("transformers.")
    are_linear = all(isinstance(getattr(module, names[it], None), Linear) for it in _LAYERS)
    keeps_input = names["X"] not in (names["Q"], names["K"])
    return "joined linear" if is_known and are_linear and keeps_input else None


def _variant(query_or_key: str, value: str = "") -> tuple[str, Template]:
    """From what becomes of a projection's result, which stands at `{result}`."""
    old, new = [], []
    for index, name in enumerate("QKV"):
        heads = value if value and name == "V" else query_or_key
        line = f"{name} = {heads.replace('NORM', f'{name}_NORM')}.transpose(1, 2)"
        old.append(line.format(result=f"self.{name}_PROJ(X).view"))
        new.append(line.format(result=f"_fused[{index}].reshape"))
    return "\n".join(old), as_assignments(
        "X, self.Q_PROJ, self.K_PROJ, self.V_PROJ", "\n".join(new)
    )


REWRITE = Rewrite(
    projections,
    dict(
        [
            _variant("{result}(SHAPE)"),
            _variant("{result}(*SHAPE)"),
            _variant("self.NORM({result}(SHAPE))", "{result}(SHAPE)"),
        ]
    ),
    _op_for,
    joined=_LAYERS,
)
