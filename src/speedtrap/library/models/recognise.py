"""Tells which of our forwards computes what a layer's own does, or why none does."""

import copy
import inspect

import torch
from torch import Tensor, nn
from torch.nn.modules.lazy import LazyModuleMixin
from torch.nn.modules.linear import NonDynamicallyQuantizableLinear
from torch.nn.utils.parametrize import is_parametrized

from speedtrap.library.models import forwards
from speedtrap.ops.arguments import FLOAT_CODES

_CONV1D = "transformers.pytorch_utils.Conv1D"


def _is_conv1d(kind: type) -> bool:
    return f"{kind.__module__}.{kind.__name__}" == _CONV1D


def is_candidate(layer: nn.Module) -> bool:
    """Whether it is a linear layer or a norm, and so has a line in the report."""
    kind = type(layer)
    named = any(word in kind.__name__.lower() for word in ("linear", "norm"))
    known = isinstance(layer, nn.Linear | nn.RMSNorm | nn.LayerNorm) or _is_conv1d(kind)
    return known or (named and next(layer.children(), None) is None)


def _acts_as_rms_norm(layer: nn.Module) -> bool:
    """A name proves nothing: Gemma's RMSNorm, for one, multiplies by 1 + weight. So a copy of the
    layer runs on the CPU, on rows large and small enough to show where epsilon goes."""
    try:
        eps, (width,) = float(forwards.epsilon_of(layer)), layer.get_parameter("weight").shape
        if isinstance(forwards.epsilon_of(layer), Tensor):  # Reading it could wait for the GPU.
            return False
        if len(inspect.signature(layer.forward).parameters) != 1 or len(layer.state_dict()) != 1:
            return False
        draw = {"generator": torch.Generator().manual_seed(0), "device": "cpu"}
        weight = torch.randn(width, dtype=torch.float32, **draw)  # type: ignore[call-overload]
        x = torch.randn(2, 2, width, dtype=torch.float32, **draw) + 0.5  # type: ignore[call-overload]
        x[0] *= eps**0.5
        twin = copy.copy(layer)

        def run(dtype: torch.dtype) -> Tensor:
            twin._parameters = {"weight": nn.Parameter(weight.to(dtype), requires_grad=False)}
            result: Tensor = twin.forward(x.to(dtype))
            return result

        expected = nn.functional.rms_norm(x, (width,), weight, eps)
        close = torch.allclose(run(torch.float32), expected, rtol=1e-4, atol=1e-6)
        return close and run(torch.bfloat16).dtype == torch.bfloat16
    except Exception:  # Whatever it is, it is not the function that we compute.
        return False


def _obstacle(layer: nn.Module) -> str | None:
    if isinstance(layer, NonDynamicallyQuantizableLinear):
        return "MultiheadAttention reads its weight and never calls it"
    if isinstance(layer, LazyModuleMixin):
        return "it is lazy; run the model once first"
    if is_parametrized(layer):
        return "its weight is parametrized"
    if "forward" in vars(layer):
        return "its forward has been replaced"
    for name, parameter in layer.named_parameters(recurse=False):
        if type(parameter) is not nn.Parameter:
            return f"its {name} is a {type(parameter).__name__}"
        if parameter.dtype not in FLOAT_CODES:
            return f"its {name} has dtype {parameter.dtype}"
    return None


def forward_for(layer: nn.Module) -> type[forwards.Accelerated] | str:
    """Our forward for a candidate, or the reason to leave it."""
    kind = type(layer)
    if reason := _obstacle(layer):
        return reason
    if kind.forward is nn.Linear.forward:
        return forwards.Linear
    if _is_conv1d(kind):
        return forwards.TransposedLinear
    if isinstance(layer, nn.RMSNorm) and kind.forward is nn.RMSNorm.forward:
        several = len(layer.normalized_shape) != 1
        return "it normalises over several dimensions" if several else forwards.RmsNorm
    if kind.forward is nn.LayerNorm.forward:
        return "there is no kernel for LayerNorm"
    if "norm" in kind.__name__.lower() and not kind.__module__.startswith("torch."):
        return forwards.ForeignRmsNorm if _acts_as_rms_norm(layer) else "it is no plain RMS norm"
    return "no op computes what its forward does"
