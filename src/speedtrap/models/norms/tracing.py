"""Follows the PyTorch calls of a forward, and keeps the formula of each tensor that they make."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from speedtrap.models.norms import NotProved
from speedtrap.models.norms.formula import INPUT, WEIGHT, Formula, normalised

_POWERS = {"square": 2, "sqrt": 0.5, "rsqrt": -0.5, "reciprocal": -1}
_CASTS = {"to", "type", "type_as", "float", "half", "bfloat16", "contiguous", "clone"}
_SAME_IN_EVERY_CALL = {"dtype", "dim", "ndim", "is_cuda", "is_cpu", "is_floating_point"}
"""Questions whose answers are part of the key under which a proof is kept."""


class _Shape:
    """A shape that shows only its length and its last size. The others vary from call to call."""

    def __init__(self, shape: torch.Size) -> None:
        self._shape = shape

    def __len__(self) -> int:
        return len(self._shape)

    def __getitem__(self, index: Any) -> Any:
        last = len(self) - 1
        if range(len(self))[index] not in (last, range(last, last + 1)):
            raise NotProved("it depends on a size other than the row's")
        return self._shape[index]

    def __eq__(self, other: object) -> bool:
        raise NotProved("it depends on a size other than the row's")


class Tracer(TorchFunctionMode):
    """Raises NotProved at the first call that has no formula, before that call runs."""

    def __init__(self, x: Tensor, weight: Tensor | None) -> None:
        super().__init__()
        self._x, self._weight, self._grad_enabled = x, weight, torch.is_grad_enabled()
        self.keeps_order = True
        self._formulas = {x: INPUT} if weight is None else {x: INPUT, weight: WEIGHT}
        # Rounding to any other dtype would be a part of the function.
        self._dtypes = {torch.float32, *(tensor.dtype for tensor in self._formulas)}

    def formula(self, value: Any) -> Formula:
        if isinstance(value, Real):
            return Formula(float(value))
        if not isinstance(value, Tensor) or value not in self._formulas:
            raise NotProved("it uses or returns a value that is not made of its input and weight")
        return self._formulas[value]

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        is_property = func.__name__ == "__get__"
        name = func.__self__.__name__ if is_property else func.__name__  # type: ignore[attr-defined]
        name = name[2:-2] if name.startswith("__") else name
        if name in _SAME_IN_EVERY_CALL:
            return func(*args, **kwargs)
        if name in ("shape", "size"):
            shape = args[0].shape
            shape = shape if args[0] is self._weight else _Shape(shape)
            index = [*args[1:], *kwargs.values()]
            return shape[index[0]] if index else shape
        if torch.is_grad_enabled() != self._grad_enabled:
            raise NotProved("it turns gradients on or off")
        formula = self._apply(name, args, kwargs)
        self.keeps_order &= name not in ("contiguous", "rms_norm")
        result = func(*args, **kwargs)
        if result.dtype not in self._dtypes or result.device != self._x.device:
            raise NotProved(f"it converts to {result.dtype} on {result.device}")
        self._formulas[result] = formula
        return result

    def _apply(self, name: str, args: Any, kwargs: dict[str, Any]) -> Formula:
        if name in ("mean", "sum"):
            return self._reduce(name, *args, **kwargs)
        if name == "rms_norm":
            return self._rms_norm(*args, **kwargs)
        if name == "dropout" and kwargs and not (kwargs["training"] and kwargs["p"]):
            return self.formula(args[0])
        if name in _CASTS and "memory_format" not in kwargs:
            return self.formula(args[0])
        if name in _POWERS and not kwargs:
            return self.formula(args[0]) ** _POWERS[name]
        if len(args) == 2 and not kwargs:
            if name == "pow" and isinstance(args[1], Real):
                return self.formula(args[0]) ** float(args[1])
            if name in ("mul", "rmul"):
                return self.formula(args[0]) * self.formula(args[1])
            if name in ("add", "radd"):
                return self.formula(args[0]) + self.formula(args[1])
            if name in ("div", "truediv"):
                return self.formula(args[0]) * self.formula(args[1]) ** -1
            if name in ("rdiv", "rtruediv"):
                return self.formula(args[1]) * self.formula(args[0]) ** -1
        raise NotProved(f"it uses {name}")

    def _reduce(
        self, name: str, x: Tensor, dim: Any = None, keepdim: bool = False, dtype: Any = None
    ) -> Formula:
        dims = [*dim] if isinstance(dim, tuple | list) else [dim]
        if dims not in ([-1], [x.dim() - 1]) or not keepdim:
            raise NotProved("it does not normalise over the last dimension alone")
        return self.formula(x).row_mean() * Formula(x.shape[-1] if name == "sum" else 1)

    def _rms_norm(
        self, x: Tensor, normalized_shape: Any, weight: Tensor | None = None, eps: Any = None
    ) -> Formula:
        if [*normalized_shape] != [x.shape[-1]]:
            raise NotProved("it does not normalise over the last dimension alone")
        if self.formula(x) != INPUT:
            raise NotProved("it changes its input before the norm")
        # PyTorch's default is the epsilon of the dtype that it computes in.
        plain = normalised(torch.finfo(torch.float32).eps if eps is None else float(eps), False)
        return plain if weight is None else plain * self.formula(weight)
