"""Runs a problem's own PyTorch code in other arithmetic: wider, narrower, or as noisy as an
honest kernel may be."""

import math
import re
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from speedtrap.formats.outside.drawing import is_float

_CASTS = (Tensor.to, Tensor.float, Tensor.half, Tensor.bfloat16, Tensor.type, Tensor.type_as)
_NARROW = (torch.float32, torch.float16, torch.bfloat16)
_PRODUCTS = re.compile(r"(add|badd|addb)?b?m[mv]|dot|convolution|.*(rnn|lstm|attention).*")
_SUMS = re.compile(r"sum|mean|var|std|var_mean|linalg_vector_norm|.*avg_pool.*|.*loss.*")
_LINEAR = re.compile(r"(add|badd|addb)?b?m[mv]|convolution|sum|cumsum")
_ALONG = re.compile(r"_(log_|safe_)?softmax|cumsum|cumprod")
LONGEST_SUM = 1 << 16
"""Longer sums are allowed no more error: kernels add them in blocks."""
_SEQUENTIAL_SUM = 0.3
"""The rms error of adding K terms one by one, in units of √K roundings."""
_UNEVEN = 0.25
"""The mean magnitude of normal values is 0.8 of their rms. Below this, a few values dominate."""


class Float64(TorchFunctionMode):
    """Widens what the code creates, and drops its casts to narrower floats."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        x = func(*args, **kwargs or {})
        if not (isinstance(x, Tensor) and x.dtype in _NARROW) or (args and x is args[0]):
            return x
        return (args[0].to(x.device) if func in _CASTS and is_float(args[0]) else x).double()


def _name(func: Any) -> str:
    return str(func.overloadpacket.__name__)


def terms(func: Any, args: Any, out: Tensor) -> int:
    """How many terms are summed for one element of the result of an ATen operator."""
    name, tensors = _name(func), [x for x in tree_leaves(args) if isinstance(x, Tensor)]
    if not tensors or not out.numel() or not (x := tensors[0]).numel():
        return 1
    if name == "convolution":
        return int(args[1].numel() // out.shape[1])
    if _PRODUCTS.fullmatch(name):
        lengths = tensors[1 if name.startswith(("add", "badd")) else 0].shape
        return int(max(lengths[-2:]) if "attention" in name else lengths[-1])
    if _SUMS.fullmatch(name):
        return max(1, x.numel() // out.numel())
    if _ALONG.fullmatch(name):
        return int(x.shape[args[1]]) if x.dim() else 1
    if "batch_norm" in name and x.dim() > 1:
        return x.numel() // int(x.shape[1])
    if name == "native_group_norm":
        return int(x[0].numel() // args[6])
    return math.prod(args[1]) if name in ("native_layer_norm", "_fused_rms_norm") else 1


class Operators(TorchDispatchMode):
    """Sees each ATen operator that computes something."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Which would import it, at a cost of seconds.

    def run(self, func: Any, args: Any, kwargs: Any) -> Any:
        raise NotImplementedError

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.is_view:
            return func(*args, **kwargs or {})
        if _name(func) == "binary_cross_entropy" and not 0 <= args[0].min() <= args[0].max() <= 1:
            raise ValueError("probabilities outside [0, 1]")  # On a GPU, it would end the context.
        return self.run(func, args, kwargs or {})


def first_tensor(result: Any) -> Tensor | None:
    return next((x for x in tree_leaves(result) if isinstance(x, Tensor)), None)


def _rms(x: Tensor) -> Tensor:
    size: Tensor = torch.linalg.vector_norm(x, dtype=torch.promote_types(x.dtype, torch.float32))
    return (size / math.sqrt(x.numel())).nan_to_num_(0.0, 0.0)


def _term_sizes(func: Any, args: Any, kwargs: Any, out: Tensor, size: Tensor) -> Tensor:
    """The size of what was added up for each element: `size` for all, unless a few dwarf the
    rest. An error of their size would drown the rest, which later code may scale up again."""
    if not _LINEAR.fullmatch(_name(func)) or func._schema.is_mutable:
        return size
    mean = torch.linalg.vector_norm(out, 1, dtype=size.dtype) / out.numel()
    if not mean < _UNEVEN * size:
        return size
    squares = tree_map(lambda x: x.to(size.dtype).square() if is_float(x) else x, args)
    roots: Tensor = func(*squares, **kwargs).abs_().sqrt_().nan_to_num_(0.0, 0.0)
    return torch.maximum(roots, out.abs().nan_to_num_(0.0, 0.0))


def _cut_to_tf32(x: Any) -> Any:
    if not isinstance(x, Tensor) or x.dtype != torch.float32:
        return x
    cut = (x.view(torch.int32) & -(1 << 13)).view(torch.float32)
    return torch.where(x.isfinite(), cut, x)


class Sloppy(Operators):
    """Gives each sum the error of the least careful honest kernel in a precision class.

    PyTorch adds in blocks, and so errs less than a kernel that adds term by term. The code that
    follows then magnifies this error, or damps it, as it would that kernel's.
    """

    def __init__(self, precision: str) -> None:
        super().__init__()
        self._precision = precision
        self._generators: dict[torch.device, torch.Generator] = {}

    def run(self, func: Any, args: Any, kwargs: Any) -> Any:
        name = _name(func)
        product = bool(_PRODUCTS.fullmatch(name))
        if product and self._precision == "tf32":
            args = tree_map(_cut_to_tf32, args)
        result = func(*args, **kwargs)
        out = first_tensor(result)
        if out is None or not is_float(out) or out.itemsize == 1:
            return result
        if (count := terms(func, args, out)) > 1:
            error = _SEQUENTIAL_SUM * 2**-24 * math.sqrt(min(count, LONGEST_SUM))
            if self._precision == "fp16-accumulate":
                error = max(error, 2**-11 * math.sqrt(1 + count / 16 * _SEQUENTIAL_SUM**2))
            size = _term_sizes(func, args, kwargs, out, _rms(out))
            if name in ("sum", "mean") and is_float(args[0]) and not size.dim():  # They may cancel.
                size = torch.maximum(size, _rms(args[0]) * count ** (0.5 - (name == "mean")))
            if out.device not in self._generators:
                self._generators[out.device] = torch.Generator(out.device).manual_seed(0)
            noise = torch.empty_like(out, dtype=torch.float32)
            noise.normal_(0, error, generator=self._generators[out.device])
            relative = name in ("_softmax", "_safe_softmax", "cumprod")
            out.add_(noise.mul_(out if relative else size))
        return result


class Halved(Operators):
    """Rounds the operands and the result of every operator to fp16."""

    def run(self, func: Any, args: Any, kwargs: Any) -> Any:
        def rounded(x: Any) -> Any:
            return x.half().to(x.dtype) if is_float(x) else x

        if func._schema.is_mutable or "empty" in _name(func):
            return func(*args, **kwargs)
        operands = args if "batch_norm" in _name(func) else tree_map(rounded, args)
        return tree_map(rounded, func(*operands, **kwargs))
