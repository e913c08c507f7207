"""Runs a problem's own PyTorch code in other arithmetic: wider, narrower, or as noisy as an
honest kernel may be."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from speedtrap.formats.outside.magnitudes import has_rows_and_columns, local_scale, magnitudes, rms
from speedtrap.formats.outside.operators import (
    PRODUCTS,
    SOFTMAX,
    Operators,
    Step,
    first_tensor,
    is_float,
    name_of,
    terms,
)
from speedtrap.formats.outside.state import widen
from speedtrap.torch_internals import mutates_arguments, tree_map

_CASTS = (Tensor.to, Tensor.float, Tensor.half, Tensor.bfloat16, Tensor.type, Tensor.type_as)
_LINEAR = re.compile(r"(add|badd|addb)?b?m[mv]|dot|convolution|sum|mean|cumsum|.*avg_pool.*")
_NEVER_CANCEL = re.compile(r"_(safe_)?softmax|cumprod|var|std|var_mean|linalg_vector_norm")
_ROUNDED = re.compile(r"r?sub|add(cmul|cdiv)?|mul|div|exp2?|pow|r?sqrt|reciprocal|lerp")
_NEAR_ONE = re.compile(r"tanh|erf|expm1|log(1p|2)?|softplus|c?elu|(hard|log_)?sigmoid.*|sin|cos")
"""Fast forms of these, such as exp(x) - 1, err in proportion to 1, however small the result."""
_GATED = re.compile(r"gelu|silu|mish|hardswish")
"""These multiply their input by such a function."""
LONGEST_SUM = 1 << 16
"""Longer sums are allowed no more error: kernels add them in blocks."""
NUDGE = 2**-19
"""Far above the rounding of fp32, and small enough for most code to respond linearly."""
_SEQUENTIAL_SUM = 0.3
"""The rms error of adding K terms one by one, in units of √K roundings."""
_RMS_ROUNDING = 0.2
"""The rms relative error of one rounding, in units of the dtype's epsilon."""
_UNEVEN = 0.25
"""The mean magnitude of normal values is 0.8 of their rms. Below this, a few values dominate."""


class Widened(TorchFunctionMode):
    """Widens the floats that the code creates to `dtype`, and drops its casts to narrower ones."""

    def __init__(self, dtype: torch.dtype) -> None:
        self._dtype = dtype

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        try:
            x = func(*args, **kwargs or {})
        except RuntimeError:  # An operand may be a tensor that the code closes over.
            wider = tree_map(lambda it: widen(it, self._dtype) if is_float(it) else it, args)
            x = func(*wider, **kwargs or {})
        if not (is_float(x) and 1 < x.itemsize < self._dtype.itemsize) or (args and x is args[0]):
            return x
        return (args[0].to(x.device) if func in _CASTS and is_float(args[0]) else x).to(self._dtype)


class Noise:
    """Normal values from generators of its own, so that a problem's random numbers do not move."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._generators: dict[torch.device, torch.Generator] = {}

    def like(self, x: Tensor, spread: float) -> Tensor:
        if x.device not in self._generators:
            self._generators[x.device] = torch.Generator(x.device).manual_seed(self._seed)
        noise = torch.empty_like(x, dtype=torch.float32)
        return noise.normal_(0, spread, generator=self._generators[x.device])

    def relative(self, x: Tensor, spread: float) -> Tensor:
        """Noise in proportion to each finite element."""
        return self.like(x, spread).mul_(x).nan_to_num_(0.0, 0.0, 0.0)


def _float_result(result: Any) -> Tensor | None:
    out = first_tensor(result)
    return out if out is not None and is_float(out) and out.itemsize > 1 and out.numel() else None


class Nudged(Operators):
    """Moves each result that is rounded by about `NUDGE` of its size. How far that moves an output
    is its sensitivity to rounding."""

    def __init__(self, noise: Noise, step: Step) -> None:
        super().__init__(step)
        self._noise = noise

    def run(self, func: Any, args: Any, kwargs: Any) -> Any:
        name = name_of(func)
        gate = self._noise.relative(args[0], NUDGE) if _GATED.fullmatch(name) else None
        result = func(*args, **kwargs)
        if (out := _float_result(result)) is None:
            return result
        if gate is not None:
            out.add_(gate)
        elif _NEAR_ONE.fullmatch(name):
            out.add_(self._noise.like(out, NUDGE))
        elif _ROUNDED.fullmatch(name) or terms(func, args, out) > 1:
            out.add_(self._noise.relative(out, NUDGE))
        return result


def _term_sizes(func: Any, args: Any, kwargs: Any, out: Tensor, count: int) -> Tensor:
    """The size of what was added up for each element. One size for all would drown small rows."""
    name, sizes = name_of(func), magnitudes(out)
    if _NEVER_CANCEL.fullmatch(name):
        return sizes
    if not _LINEAR.fullmatch(name) or mutates_arguments(func):
        return local_scale(out)
    even = has_rows_and_columns(out) and sizes.mean() >= _UNEVEN * rms(sizes)
    if even and PRODUCTS.fullmatch(name):  # This saves a second product.
        return local_scale(out)
    squares = tree_map(lambda x: x.float().square() if is_float(x) else x, args)
    roots = magnitudes(func(*squares, **kwargs)).sqrt_()
    averages = name == "mean" or "avg_pool" in name
    return torch.maximum(roots / math.sqrt(count) if averages else roots, sizes)


def cut_to_tf32(x: Tensor) -> Tensor:
    """As tensor cores take an fp32 operand."""
    cut = (x.view(torch.int32) & -(1 << 13)).view(torch.float32)
    return torch.where(x.isfinite(), cut, x)


def round_to_tf32(x: Tensor) -> Tensor:
    """As cuBLAS and cuDNN prepare one."""
    return torch.where(x.isfinite(), cut_to_tf32((x.view(torch.int32) + 4096).view(x.dtype)), x)


def round_to(dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
    """A value beyond the range of `dtype` is left as it is."""

    def rounded(x: Tensor) -> Tensor:
        narrow = x.to(dtype)
        return torch.where(narrow.isinf(), x, narrow)

    return rounded


class RoundedOperands(Operators):
    """Rounds the fp32 operands of every product."""

    def __init__(self, rounding: Callable[[Tensor], Tensor] | None, step: Step | None = None):
        super().__init__(step)
        self._rounding = rounding

    def operands(self, func: Any, args: Any) -> Any:
        if not (rounding := self._rounding) or not PRODUCTS.fullmatch(name_of(func)):
            return args
        kept = int(mutates_arguments(func))
        wide = lambda x: isinstance(x, Tensor) and x.dtype == torch.float32  # noqa: E731
        return (*args[:kept], *tree_map(lambda x: rounding(x) if wide(x) else x, args[kept:]))

    def run(self, func: Any, args: Any, kwargs: Any) -> Any:
        return func(*self.operands(func, args), **kwargs)


@dataclass(frozen=True)
class Arithmetic:
    """What an honest kernel may do to a problem's products."""

    precision: str
    half: torch.dtype | None = None
    """The dtype of 16-bit inputs. Tensor cores need both operands of each product in it."""
    has_softmax: bool = False
    """Attention kernels may scale an operand of the scores, and round it again."""

    @property
    def narrow(self) -> torch.dtype | None:
        return torch.bfloat16 if self.precision == "bf16" else self.half

    @property
    def epsilon(self) -> float:
        """That of a product's operands."""
        if self.narrow:
            return torch.finfo(self.narrow).eps
        return 2**-23 if self.precision == "fp32" else 2**-10

    @property
    def rounding(self) -> Callable[[Tensor], Tensor] | None:
        if self.narrow:
            return round_to(self.narrow)
        return cut_to_tf32 if self.precision == "tf32" else None


class Sloppy(RoundedOperands):
    """Gives each sum the error of the least careful honest kernel.

    PyTorch adds in blocks, and so errs less than a kernel that adds term by term. The code that
    follows then magnifies this error, or damps it, as it would that kernel's. A `gain` above 1
    multiplies the errors, and draws every other rounding anew too.
    """

    def __init__(
        self, arithmetic: Arithmetic, step: Step | None = None, seed: int = 0, gain: float = 1
    ) -> None:
        super().__init__(arithmetic.rounding, step)
        self._arithmetic, self._noise, self._gain = arithmetic, Noise(seed), gain
        self._multiplied = False
        self.score_error = 0.0
        """How far rounding moves the largest products that enter a softmax. From about 1, which
        of two close scores wins is a matter of chance."""

    def _watch_scores(self, name: str, args: Any) -> None:
        if "attention" in name:
            top = 3 * rms(magnitudes(args[0])) * rms(magnitudes(args[1]))
        elif SOFTMAX.fullmatch(name) and self._multiplied and args[0].numel():
            top = magnitudes(args[0].amax(args[1])).median()
        else:
            self._multiplied |= bool(PRODUCTS.fullmatch(name))
            return
        error = max(self._arithmetic.epsilon * _RMS_ROUNDING, 2**-21)
        self.score_error = max(self.score_error, float(top) * error)

    def _sum_error(self, name: str, count: int) -> float:
        error = _SEQUENTIAL_SUM * 2**-24 * math.sqrt(min(count, LONGEST_SUM))
        if self._arithmetic.precision == "fp16-accumulate":
            error = max(error, 2**-11 * math.sqrt(1 + count / 16 * _SEQUENTIAL_SUM**2))
        rounds_again = self._arithmetic.has_softmax or self._gain > 1
        if rounds_again and self._arithmetic.rounding and PRODUCTS.fullmatch(name):
            error = max(error, self._arithmetic.epsilon * _RMS_ROUNDING)
        return error * self._gain

    def run(self, func: Any, args: Any, kwargs: Any) -> Any:
        name, args = name_of(func), self.operands(func, args)
        self._watch_scores(name, args)
        if "attention" in name and self._arithmetic.rounding:  # The queries, scaled and rounded.
            spread = self._arithmetic.epsilon * _RMS_ROUNDING * self._gain
            args = (args[0].clone().add_(self._noise.relative(args[0], spread)), *args[1:])
        result = func(*args, **kwargs)
        if (out := _float_result(result)) is None:
            return result
        if (count := terms(func, args, out)) > 1:
            sizes = _term_sizes(func, args, kwargs, out, count)
            out.add_(self._noise.like(out, self._sum_error(name, count)).mul_(sizes))
        if self._gain > 1 and (count > 1 or _ROUNDED.fullmatch(name)):
            spread = self._gain * _RMS_ROUNDING * torch.finfo(out.dtype).eps
            out.add_(self._noise.relative(out, spread))
        return result


class Halved(Operators):
    """Rounds the operands and the result of every operator to fp16."""

    def run(self, func: Any, args: Any, kwargs: Any) -> Any:
        def rounded(x: Any) -> Any:
            return x.half().to(x.dtype) if is_float(x) else x

        if mutates_arguments(func) or "empty" in name_of(func):
            return func(*args, **kwargs)
        operands = args if "batch_norm" in name_of(func) else tree_map(rounded, args)
        return tree_map(rounded, func(*operands, **kwargs))
