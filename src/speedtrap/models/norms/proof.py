"""Makes a proof, and keeps it for the later calls that the forward could not tell from this one."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from speedtrap.library.arguments import FLOAT_DTYPES
from speedtrap.models.norms import NotProved
from speedtrap.models.norms.formula import normalised
from speedtrap.models.norms.state import MISSING, check_globals, comparable, stand_in_for
from speedtrap.models.norms.tracing import Tracer
from speedtrap.torch_internals import disable_current_modes


class Proof(NamedTuple):
    eps: float
    result_dtype: torch.dtype
    common_dtype: torch.dtype | None
    """The dtype that holds both x and the weight exactly, if theirs differ."""
    adds_one: bool
    """Whether it multiplies by `1 + weight`."""
    keeps_order: bool
    """Whether the result's dimensions lie in memory as those of x do."""


_MOST_STATES = 32
"""Proofs kept for one kind of call. A counter among the attributes would make endless ones."""

_KEPT: dict[tuple[Any, ...], list[tuple[tuple[tuple[str, Any], ...], Proof | str]]] = {}
"""For each kind of call, its outcomes, each with the attributes that the forward read. All the
layers of a class share them."""


def prove(kind: type[nn.Module], layer: nn.Module, x: Tensor, weight: Tensor | None) -> Proof | str:
    """Whether `kind.forward(layer, x)` is an RMS norm here and now. If not, the reason."""
    shape, device = x.shape, "cuda" if x.is_cuda else "cpu"
    call = (
        kind,
        kind.forward,
        device,
        x.dtype,
        len(shape),
        shape[-1],
        None if weight is None else (weight.dtype, weight.shape),
        torch.is_grad_enabled(),
        torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device),
    )
    kept = _KEPT.get(call) or _KEPT.setdefault(call, [])
    for attributes, outcome in kept:
        for name, value in attributes:
            now = getattr(layer, name, MISSING)
            if now is not value and comparable(now) != value:
                break
        else:
            return outcome
    if len(kept) >= _MOST_STATES:
        return "its attributes keep changing"
    read: dict[str, Any] = {}
    try:
        with disable_current_modes():  # Such as selective checkpointing's, which counts ops.
            outcome = _trace(kind, layer, x, weight, read)
    except NotProved as reason:
        outcome = str(reason)
    except Exception as error:  # The forward is anyone's code, and the stand-ins may not suit it.
        outcome = f"following it raised {type(error).__name__}"
    kept.append((tuple(read.items()), outcome))
    return outcome


def _trace(
    kind: type[nn.Module], layer: nn.Module, x: Tensor, weight: Tensor | None, read: dict[str, Any]
) -> Proof:
    width, weight_dtype = x.shape[-1], x.dtype if weight is None else weight.dtype
    if x.dtype not in FLOAT_DTYPES or weight_dtype not in FLOAT_DTYPES:
        raise NotProved("no kernel takes its dtype")
    check_globals(kind)
    x = x.new_empty(*[0] * (x.dim() - 1), width)
    weight = None if weight is None else x.new_empty(weight.shape, dtype=weight_dtype)
    with Tracer(x, weight) as tracer:
        result = kind.forward(stand_in_for(kind, layer, weight, read), x)
    formula = tracer.formula(result)
    if weight is not None and weight.shape != (width,):
        raise NotProved("its weight has not one element for each of a row's")
    # A scale such as sqrt(n) / sqrt(n) may be off by a rounding.
    same = replace(formula, scale=1.0) == normalised(
        formula.eps, weight is not None, formula.offset
    )
    if not (same and math.isclose(formula.scale, 1) and 0 <= formula.eps < math.inf):
        raise NotProved("it computes another formula")
    common_dtype = None if x.dtype is weight_dtype else torch.promote_types(x.dtype, weight_dtype)
    return Proof(formula.eps, result.dtype, common_dtype, bool(formula.offset), tracer.keeps_order)
