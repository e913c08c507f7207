"""BERT's `norm(dropout(dense(x)) + skip)`: where nothing is dropped, the product adds `skip`."""

from typing import Any

from torch import Tensor, nn

from speedtrap.library.autocast import narrowed
from speedtrap.models.layer import DECLINED, is_ordinary_call, only_runs
from speedtrap.models.rewrites.parts import plain_layer
from speedtrap.models.rewrites.residual_norm import residual_norm
from speedtrap.models.rewriting.patterns import Names
from speedtrap.models.rewriting.rewrite import Rewrite, as_assignments
from speedtrap.models.rules.layer_norm import LayerNorm
from speedtrap.models.rules.linear import Linear
from speedtrap.ops.linear.op import linear


def _sum(layer: Any, dropout: Any, x: Tensor, skip: Tensor) -> Tensor | None:
    if not only_runs(dropout, nn.Dropout.forward) or (dropout.training and dropout.p):
        return None
    parameters = plain_layer(layer, x)
    if parameters is None or skip is None or not is_ordinary_call(x, skip):
        return None
    # The others have no such epilogue, and are better served by the norm that adds.
    if not (x.is_cuda and skip.dtype == narrowed(x) and skip.element_size() == 2):
        return None
    try:
        return linear(x, *parameters, residual=skip)
    except DECLINED:
        return None


def post_norm(layer: Any, dropout: Any, norm: Any, x: Tensor, skip: Tensor) -> Any:
    if (total := _sum(layer, dropout, x, skip)) is not None:
        return norm(total)
    x = dropout(layer(x))
    normed = residual_norm(norm, x, skip, False)
    return norm(x + skip) if normed is None else normed


def _op_for(module: nn.Module, names: Names) -> str | None:
    layer, dropout, norm = (getattr(module, names[it], None) for it in ("LAYER", "DROPOUT", "NORM"))
    fits = isinstance(layer, Linear) and type(dropout) is nn.Dropout and isinstance(norm, LayerNorm)
    return "linear with residual" if fits and names["SKIP"] != names["Y"] else None


REWRITE = Rewrite(
    post_norm,
    {
        "Y = self.LAYER(X)\nY = self.DROPOUT(Y)\nY = self.NORM(Y + SKIP)": as_assignments(
            "self.LAYER, self.DROPOUT, self.NORM, X, SKIP", "Y = _fused"
        )
    },
    _op_for,
)
