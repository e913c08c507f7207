"""What each kind of op does under torch.autocast. A rule gives the dtype for its float inputs."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter

from speedtrap.library.arguments import FLOAT_DTYPES
from speedtrap.library.weight_casts import cast_weight
from speedtrap.torch_internals import (
    are_functorch_transforms_active,
    excluding_dispatch_key,
    has_autocast_rule,
    is_tracing,
)

KEYS = {"cpu": "AutocastCPU", "cuda": "AutocastCUDA"}

Rule = Callable[[str, Sequence[torch.dtype]], torch.dtype]
"""From the device type and the dtypes of the float inputs."""


def narrow(device: str, dtypes: Sequence[torch.dtype]) -> torch.dtype:
    """For products: autocast's own dtype."""
    return torch.get_autocast_dtype(device)


def narrowed(x: Tensor) -> torch.dtype:
    """The dtype in which a product gets x."""
    device = "cuda" if x.is_cuda else "cpu"
    is_cast = x.dtype in FLOAT_DTYPES and torch.is_autocast_enabled(device)
    return torch.get_autocast_dtype(device) if is_cast else x.dtype


def widest(device: str, dtypes: Sequence[torch.dtype]) -> torch.dtype:
    """For elementwise ops, whose inputs autocast leaves in different dtypes."""
    return reduce(torch.promote_types, dtypes)


def first(device: str, dtypes: Sequence[torch.dtype]) -> torch.dtype:
    return dtypes[0]


def fp32_like(aten_op: str, otherwise: Rule = first) -> Rule:
    """For reductions: fp32 where this PyTorch runs `aten_op` so."""
    devices = {device for device, key in KEYS.items() if has_autocast_rule(aten_op, key)}
    return lambda device, dtypes: torch.float32 if device in devices else otherwise(device, dtypes)


def apply(rule: Rule, device: str, inputs: Sequence[Any]) -> tuple[Any, ...]:
    """The inputs as the op gets them. Autocast must be on for the device."""
    dtypes = [x.dtype if isinstance(x, Tensor) else None for x in inputs]
    if not (floats := [it for it in dtypes if it in FLOAT_DTYPES]):
        return tuple(inputs)
    wanted, cast = rule(device, floats), [*inputs]
    caching = rule is narrow and torch.is_autocast_cache_enabled()
    caching = caching and not (are_functorch_transforms_active() or is_tracing())
    for index, dtype in enumerate(dtypes):
        if dtype is not wanted and dtype in FLOAT_DTYPES:
            x = cast[index]
            is_weight = dtype is torch.float32 and x.requires_grad and x.is_leaf
            cached = caching and is_weight and type(x) in (Parameter, Tensor)
            cast[index] = cast_weight(x, wanted) if cached else x.to(wanted)
    return tuple(cast)


def casting(op: Callable[..., Any], rule: Rule, device: str) -> Callable[..., Any]:
    """The dispatcher's kernel for `KEYS[device]`."""

    def cast_and_call(*inputs: Any, **options: Any) -> Any:
        inputs = apply(rule, device, inputs)
        with excluding_dispatch_key(KEYS[device]):
            return op(*inputs, **options)

    return cast_and_call
