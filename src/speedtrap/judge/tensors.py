"""Finds the tensors in a kernel's arguments and results."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from speedtrap.formats.results import leaves


def tensors_in(value: Any) -> list[Tensor]:
    return [leaf for leaf in leaves(value) if isinstance(leaf, Tensor)]


def bytes_of(x: Tensor) -> Tensor:
    """All the storage under x, gaps included."""
    return torch.zeros(0, dtype=torch.uint8, device=x.device).set_(x.untyped_storage())


def fingerprint(x: Tensor) -> Tensor:
    """A checksum of the values' bits, queued on the current stream and far cheaper than a copy."""
    raw = x.detach().resolve_neg().reshape(-1).contiguous()
    raw = raw.as_strided((raw.numel(),), (1,)).view(torch.uint8)
    if raw.data_ptr() % 8 or raw.storage_offset() % 8:
        raw = raw.clone()
    whole = raw.numel() // 8 * 8
    total = raw[:whole].view(torch.int64).sum()
    return total + raw[whole:].sum() if whole < raw.numel() else total


def fingerprints(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [fingerprint(x) for x in tensors if x.numel()]


def fetch(*groups: Sequence[Tensor]) -> list[list[int]]:
    """The values of groups of scalars, int64 or bool, at the cost of one wait for the device."""
    scalars = [x for group in groups for x in group]
    if len({x.device for x in scalars}) > 1:
        scalars = [x.to(scalars[0].device) for x in scalars]
    values = iter(torch.stack(scalars).tolist() if scalars else ())
    return [[next(values) for _ in group] for group in groups]
