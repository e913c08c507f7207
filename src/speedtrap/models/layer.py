"""What the rules share: how a layer gets our forward, and which calls it must leave to its own.

A layer stays the same object, with its parameters, hooks and ties. Only its class changes, to one
that inherits from a rule first and from the original class second.
"""

from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling

from speedtrap.core.errors import Unsupported, UsageError
from speedtrap.library.operator import Operator
from speedtrap.torch_internals import (
    are_functorch_transforms_active,
    constant_under_compile,
    forward_ad_active,
    has_hooks,
    is_tracing,
)

DECLINED = (Unsupported, UsageError)
"""What an op raises for arguments that PyTorch may still take, such as a sparse weight."""

_PLAIN = (Tensor, nn.Parameter)
_PLAIN_OR_NONE = (nn.Parameter, type(None), Tensor)


class Replacement(nn.Module):
    """A class that `accelerate` gives a module, and that inherits from the module's own."""

    original: ClassVar[type[nn.Module]]

    def __prepare_scriptable__(self) -> nn.Module:
        """`torch.jit.script` compiles the layer that this returns in place of this one."""
        restored = object.__new__(self.original)
        vars(restored).update(vars(self))
        return restored


def original_class(module: nn.Module) -> type[nn.Module]:
    return module.original if isinstance(module, Replacement) else type(module)


class Rule(Replacement):
    """One way to change a layer: `matches` and `obstacle` pick the layers, and `forward` is what
    they become. For a call that it does not take, it returns `super().forward(...)`."""

    op: ClassVar[str]

    @staticmethod
    def matches(layer: nn.Module) -> bool:
        raise NotImplementedError

    @staticmethod
    def obstacle(layer: nn.Module) -> str | None:
        """Why a layer that matches must be left all the same."""
        return None

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        """The class is made at run time, so a pickle says how to make it again."""
        return _blank, type(self).__bases__, self.__getstate__()


def is_ordinary_call(x: Any, weight: Any, bias: Any = None) -> bool:
    """Whether these are plain tensors on a device of ours, outside PyTorch's transforms.

    A subclass, such as DTensor, knows only PyTorch's ops. Ours have no forward-mode derivative,
    `vmap` runs them in a slow loop, and what `torch.jit.trace` records is run without speedtrap.
    """
    return (
        type(x) in _PLAIN
        and type(weight) in _PLAIN_OR_NONE
        and type(bias) in _PLAIN_OR_NONE
        and (x.is_cuda or x.is_cpu)
        and not (are_functorch_transforms_active() or forward_ad_active())
        and (is_dynamo_compiling() or not is_tracing())
    )


def only_runs(module: object, forward: Callable[..., Any]) -> bool:
    """Whether calling the module runs that function and nothing else, so that a fused op may take
    the call's place. A hook, or a wrapper such as LoRA's, must still be called."""
    return (
        getattr(type(module), "forward", None) is forward
        and isinstance(module, nn.Module)
        and "forward" not in module.__dict__
        and not has_hooks(module)
        and not isinstance(getattr(type(module), "weight", None), property)  # A parametrization.
    )


def kernel_test(*ops: Operator[Any]) -> Callable[[torch.device, torch.dtype], bool]:
    """A function that says whether all these ops have kernels of ours for a device and a dtype.
    Where they have not, the model's own code is at least as fast as their fallback."""

    @constant_under_compile
    def has_kernels(device: torch.device, dtype: torch.dtype) -> bool:
        return all(op.caller.chooser.has_kernel(device, dtype) for op in ops)

    return has_kernels


_CLASSES: dict[tuple[type, type], type[Rule]] = {}


def accelerated_class(rule: type[Rule], original: type[nn.Module]) -> type[Rule]:
    bases = (rule, original)
    if bases not in _CLASSES:
        _CLASSES[bases] = type(f"Speedtrap{original.__name__}", bases, {"original": original})
    return _CLASSES[bases]


def _blank(rule: type[Rule], original: type[nn.Module]) -> Rule:
    return object.__new__(accelerated_class(rule, original))
