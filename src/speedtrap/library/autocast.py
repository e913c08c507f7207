"""What each kind of op does under torch.autocast. A rule gives the dtype for its float inputs."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from speedtrap.ops.arguments import FLOAT_CODES

KEYS = {"cpu": "AutocastCPU", "cuda": "AutocastCUDA"}

Rule = Callable[[str, Sequence[torch.dtype]], torch.dtype]
"""From the device type and the dtypes of the float inputs."""


def narrow(device: str, dtypes: Sequence[torch.dtype]) -> torch.dtype:
    """For products: autocast's own dtype."""
    return torch.get_autocast_dtype(device)


def widest(device: str, dtypes: Sequence[torch.dtype]) -> torch.dtype:
    """For elementwise ops, whose inputs autocast leaves in different dtypes."""
    return reduce(torch.promote_types, dtypes)


def fp32_like(aten_op: str) -> Rule:
    """For reductions: fp32 where this PyTorch runs `aten_op` so, else the first input's dtype."""
    has_rule = torch._C._dispatch_has_kernel_for_dispatch_key
    devices = {device for device, key in KEYS.items() if has_rule(f"aten::{aten_op}", key)}
    return lambda device, dtypes: torch.float32 if device in devices else dtypes[0]


def _is_float(x: Any) -> bool:
    return isinstance(x, Tensor) and x.dtype in FLOAT_CODES


def apply(rule: Rule, device: str, inputs: Sequence[Any]) -> Sequence[Any]:
    if not (dtypes := [x.dtype for x in inputs if _is_float(x)]):
        return inputs
    dtype = rule(device, dtypes)
    return [x.to(dtype) if _is_float(x) else x for x in inputs]


def casting(op: Callable[..., Any], rule: Rule, device: str) -> Callable[..., Any]:
    """The dispatcher's kernel for `KEYS[device]`."""
    key = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, KEYS[device]))

    def cast_and_call(*inputs: Any, **options: Any) -> Any:
        with torch._C._ExcludeDispatchKeyGuard(key):
            return op(*apply(rule, device, inputs), **options)

    return cast_and_call
