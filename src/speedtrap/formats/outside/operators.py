"""Intercepts the ATen operators that a problem's code runs, and says what each one sums."""

import math
import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from speedtrap.torch_internals import EagerDispatchMode, tree_leaves

Step = Callable[[Any, Any, Any], Any]
"""Runs an operator from its overload, its arguments and its keyword arguments."""

PRODUCTS = re.compile(r"(add|badd|addb)?b?m[mv]|dot|convolution.*|.*(rnn|lstm|attention).*")
SOFTMAX = re.compile(r"_(log_|safe_)?softmax")
ROUNDINGS = ("round", "floor", "ceil", "trunc", "sign", "sgn")
COMPARISONS = ("gt", "ge", "lt", "le", "eq", "ne")
SELECTIONS = ("argmax", "argmin", "max", "min", "topk", "sort", "kthvalue", "median")
_BINS = ("floor_divide", "bucketize")
_SUMS = re.compile(r"sum|mean|var|std|var_mean|linalg_vector_norm|.*avg_pool.*|.*loss.*")


def is_float(x: Any) -> bool:
    return isinstance(x, Tensor) and x.is_floating_point()


def tensors_of(value: Any) -> list[Tensor]:
    return [x for x in tree_leaves(value) if isinstance(x, Tensor)]


def first_tensor(result: Any) -> Tensor | None:
    return next(iter(tensors_of(result)), None)


def name_of(func: Any) -> str:
    """The same for an operator and for its form that works in place."""
    return str(func.overloadpacket.__name__).removesuffix("_")


def terms(func: Any, args: Any, out: Tensor) -> int:
    """How many terms are summed for one element of the result of an ATen operator."""
    name, tensors = name_of(func), tensors_of(args)
    if not tensors or not out.numel() or not (x := tensors[0]).numel():
        return 1
    if name == "convolution":
        return int(args[1].numel() // out.shape[1])
    if name == "convolution_backward":
        return int(args[2].numel() // args[2].shape[1])
    if "attention" in name:
        return int(max(*x.shape[-2:], *tensors[1].shape[-2:]))
    if PRODUCTS.fullmatch(name):
        return int(tensors[1 if name.startswith(("add", "badd")) else 0].shape[-1])
    if _SUMS.fullmatch(name):
        return max(1, x.numel() // out.numel())
    if SOFTMAX.fullmatch(name) or name in ("cumsum", "cumprod"):
        return int(x.shape[args[1]]) if x.dim() else 1
    if "batch_norm" in name and x.dim() > 1:
        return x.numel() // int(x.shape[1])
    if name == "native_group_norm":
        return int(x[0].numel() // args[6])
    return math.prod(args[1]) if name in ("native_layer_norm", "_fused_rms_norm") else 1


def cast_target(func: Any, args: Any, kwargs: Any) -> torch.dtype | None:
    """The dtype that a cast or a copy writes."""
    name = name_of(func)
    return args[0].dtype if name == "copy" else kwargs.get("dtype") if name == "_to_copy" else None


def step_argument(func: Any, args: Any, kwargs: Any) -> int | None:
    """For a step function of floats, the position of the argument in which it jumps.

    A step function turns an error of one ulp into a whole unit: rounding, a cast to an integer or
    to fp8, a comparison, or the choice of an index.
    """
    name = name_of(func)
    at = int(name == "copy")
    if len(args) <= at or not is_float(x := args[at]) or x.itemsize == 1 or not x.numel():
        return None
    if target := cast_target(func, args, kwargs):
        whole = not (target.is_floating_point or target.is_complex)
        return at if whole or target.itemsize == 1 else None
    if "out" in kwargs:
        return None
    if name in ("max", "min", "median"):  # Only with a dimension do they return indices.
        return at if len(args) > 1 and isinstance(args[1], int) and not kwargs else None
    jumps = name in (*ROUNDINGS, *COMPARISONS, *SELECTIONS, *_BINS) or kwargs.get("rounding_mode")
    return at if jumps else None


class Operators(EagerDispatchMode):
    """Sees each ATen operator that computes something. `step` runs the step functions."""

    def __init__(self, step: Step | None = None) -> None:
        super().__init__()
        self._step = step

    def run(self, func: Any, args: Any, kwargs: Any) -> Any:
        return func(*args, **kwargs)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.is_view:
            return func(*args, **kwargs)
        if name_of(func) == "binary_cross_entropy" and not 0 <= args[0].min() <= args[0].max() <= 1:
            raise ValueError("probabilities outside [0, 1]")  # On a GPU, it would end the context.
        if self._step and step_argument(func, args, kwargs) is not None:
            return self._step(func, args, kwargs)
        return self.run(func, args, kwargs)
