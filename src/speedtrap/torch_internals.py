"""Every private name of PyTorch that speedtrap uses.

PyTorch may rename any of these in a release. They stand here alone, each with a test in
tests/library/test_torch_internals.py, so that an upgrade breaks one file and says which name.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch._C._profiler import _ExperimentalConfig
from torch.autograd import forward_ad
from torch.utils._python_dispatch import TorchDispatchMode as TorchDispatchMode
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_flatten as tree_flatten
from torch.utils._pytree import tree_leaves as tree_leaves
from torch.utils._pytree import tree_map as tree_map
from torch.utils._pytree import tree_map_only as tree_map_only
from torch.utils._pytree import tree_unflatten as tree_unflatten

are_functorch_transforms_active = torch._C._are_functorch_transforms_active
is_tracing = torch._C._is_tracing
disable_current_modes = _disable_current_modes


def forward_ad_active() -> bool:
    return forward_ad._current_level >= 0


def fp32_matmul_precision(device: str) -> str:
    """What `torch.backends.cuda.matmul.fp32_precision` or its CPU twin reads, but more cheaply."""
    precision: str = torch._C._get_fp32_precision_getter(
        "cuda" if device == "cuda" else "mkldnn", "matmul"
    )
    return precision


# What `torch.compiler.assume_constant_result` does, without its slow import of the compiler, which
# compiles anew when TF32 is turned on or off.
vars(fp32_matmul_precision)["_dynamo_marked_constant"] = True


disable_autocast = torch._C._DisableAutocast
BatchNormBase = torch.nn.modules.batchnorm._BatchNorm
DropoutBase = torch.nn.modules.dropout._DropoutNd


class EagerDispatchMode(TorchDispatchMode):
    """A dispatch mode that does not import torch.compile, which takes seconds, to hide from it."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False


def mutates_arguments(overload: Any) -> bool:
    return bool(overload._schema.is_mutable)


def argument_names(overload: Any) -> list[str]:
    return [argument.name for argument in overload._schema.arguments]


def buffer_slots(module: torch.nn.Module) -> dict[str, Any]:
    """The dict that holds a module's own buffers. Writing to it replaces one."""
    return module._buffers


def convert_tensors(module: torch.nn.Module, convert: Callable[[Any], Any]) -> None:
    """Replaces each parameter and buffer, as `Module.to` does."""
    module._apply(convert)


def profile_all_threads() -> Any:
    """The profiler's `experimental_config` for operators on any thread."""
    return _ExperimentalConfig(profile_all_threads=True)


def keep_gpu_busy(cycles: int) -> None:
    torch.cuda._sleep(cycles)
