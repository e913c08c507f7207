"""The short dtype names of cases and records, and the precision classes of kernels."""

from __future__ import annotations

from typing import TYPE_CHECKING

from speedtrap.core.errors import unknown

if TYPE_CHECKING:
    import torch

_TORCH_NAMES = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16", "fp8": "float8_e4m3fn"}
_SPELLINGS = {
    **{short: short for short in _TORCH_NAMES},
    **{long: short for short, long in _TORCH_NAMES.items()},
    "float": "fp32",
    "f32": "fp32",
    "half": "fp16",
    "f16": "fp16",
    "e4m3": "fp8",
}

FLOATS = ("fp32", "fp16", "bf16")
HALVES = ("bf16", "fp16")
ITEM_SIZE = {"fp32": 4, "fp16": 2, "bf16": 2, "fp8": 1}

FULL_PRECISION = "fp32"
PRECISIONS = {
    FULL_PRECISION: "operands as given, sums in fp32",
    "tf32": "fp32 operands cut to a 10-bit mantissa, sums in fp32",
    "bf16": "fp32 operands rounded to bf16, sums in fp32",
    "fp16-accumulate": "sums in fp16",
}
"""From the highest class to the lowest."""


def lowest_class(*precisions: str) -> str:
    return max(precisions, key=list(PRECISIONS).index)


def parse_dtype(text: str) -> str:
    """The short name for `bf16`, `bfloat16`, `torch.bfloat16` and the like."""
    key = text.strip().lower().removeprefix("torch.")
    if key not in _SPELLINGS:
        raise unknown("dtype", text, _TORCH_NAMES)
    return _SPELLINGS[key]


def torch_dtype(name: str) -> torch.dtype:
    import torch

    dtype: torch.dtype = getattr(torch, _TORCH_NAMES[name])
    return dtype


def dtype_name(dtype: torch.dtype) -> str:
    """The short name, or PyTorch's own for a dtype that has none."""
    long = str(dtype).removeprefix("torch.")
    return _SPELLINGS.get(long, long)
