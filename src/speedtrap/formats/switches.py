"""PyTorch's process-wide switches that trade precision for speed, such as TF32."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import backends

T = TypeVar("T")

_CUDNN: Any = backends.cudnn  # PyTorch's type stubs lack the attributes that are read here.
_MKLDNN: Any = backends.mkldnn
_FP32_OWNERS: tuple[Any, ...] = (  # Each inherits from one before it, unless it is set itself.
    backends,
    _CUDNN,
    backends.cuda.matmul,
    _CUDNN.conv,
    _CUDNN.rnn,
    _MKLDNN.matmul,
    _MKLDNN.conv,
    _MKLDNN.rnn,
)
_HALF_SUMS = (
    "allow_fp16_reduced_precision_reduction",
    "allow_bf16_reduced_precision_reduction",
    "allow_fp16_accumulation",
)


def _read_older(read: Callable[[], T], otherwise: T) -> T:
    """PyTorch refuses to read an older switch once `fp32_precision` says something else."""
    try:
        return read()
    except RuntimeError:
        return otherwise


@dataclass(frozen=True)
class Switches:
    """The defaults are PyTorch's."""

    matmul: str = "highest"
    cudnn_tf32: bool = True
    half_sums: tuple[bool, ...] = (True, True, False)
    fp32_precisions: tuple[str, ...] = ("none", "none", "none", "tf32", "tf32", *["none"] * 3)

    @classmethod
    def current(cls) -> "Switches":
        cublas = backends.cuda.matmul
        matmul = "high" if _read_older(lambda: cublas.allow_tf32, False) else "highest"
        return cls(
            _read_older(torch.get_float32_matmul_precision, matmul),
            _read_older(lambda: backends.cudnn.allow_tf32, True),
            tuple(getattr(cublas, name) for name in _HALF_SUMS),
            tuple(owner.fp32_precision for owner in _FP32_OWNERS),
        )

    def apply(self) -> None:
        torch.set_float32_matmul_precision(self.matmul)
        backends.cudnn.allow_tf32 = self.cudnn_tf32
        for name, allowed in zip(_HALF_SUMS, self.half_sums, strict=True):
            setattr(backends.cuda.matmul, name, allowed)
        for owner, precision in zip(_FP32_OWNERS, self.fp32_precisions, strict=True):
            if owner.fp32_precision != precision:
                owner.fp32_precision = precision

    @contextmanager
    def applied(self) -> Iterator[None]:
        before = Switches.current()
        self.apply()
        try:
            yield
        finally:
            before.apply()


NO_SHORTCUTS = Switches("highest", False, (False,) * len(_HALF_SUMS), ("none",) * len(_FP32_OWNERS))


def fp32_class(kind: str, device: str) -> str:
    """The precision class in which PyTorch now runs a `matmul`, `conv` or `rnn` of fp32 tensors."""
    if device != "cuda":
        owner = getattr(backends.mkldnn, kind)
    elif torch.cuda.get_device_capability() < (8, 0):
        return "fp32"
    else:
        owner = backends.cuda.matmul if kind == "matmul" else getattr(backends.cudnn, kind)
    return {"tf32": "tf32", "bf16": "bf16"}.get(owner.fp32_precision, "fp32")
