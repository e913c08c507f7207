"""Every private name of PyTorch that speedtrap uses.

PyTorch may rename any of these in a release. They stand here alone, each with a test in
tests/library/test_torch_internals.py, so that an upgrade breaks one file and says which name.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial, reduce
from inspect import getclosurevars, unwrap
from operator import or_
from types import FunctionType
from typing import Any, NamedTuple, TypeVar

import torch
from torch._C._autograd import _disable_profiler_legacy, _enable_profiler_legacy
from torch._C._profiler import ProfilerConfig, ProfilerState, _ExperimentalConfig
from torch._library.custom_ops import CustomOpDef as CustomOpDef
from torch.autograd import forward_ad
from torch.utils._python_dispatch import TorchDispatchMode as TorchDispatchMode
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_flatten as tree_flatten
from torch.utils._pytree import tree_leaves as tree_leaves
from torch.utils._pytree import tree_map as tree_map
from torch.utils._pytree import tree_map_only as tree_map_only
from torch.utils._pytree import tree_unflatten as tree_unflatten

Function = TypeVar("Function", bound=Callable[..., Any])

are_functorch_transforms_active = torch._C._are_functorch_transforms_active
is_tracing = torch._C._is_tracing
disable_current_modes = _disable_current_modes
OPERATOR_TYPES = (torch._ops.OpOverload, torch._ops.OpOverloadPacket)
assert_on_device = torch._assert_async
keeps_graph = torch._C._autograd._get_current_graph_task_keep_graph
"""In a backward pass: whether it was asked to retain the graph."""


def forward_ad_active() -> bool:
    return forward_ad._current_level >= 0


def constant_under_compile(function: Function) -> Function:
    """`torch.compiler.assume_constant_result`, without its slow import of the compiler."""
    vars(function)["_dynamo_marked_constant"] = True
    return function


@constant_under_compile  # The compiler compiles anew when TF32 is turned on or off.
def fp32_matmul_precision(device: str) -> str:
    """What `torch.backends.cuda.matmul.fp32_precision` or its CPU twin reads, but more cheaply."""
    precision: str = torch._C._get_fp32_precision_getter(
        "cuda" if device == "cuda" else "mkldnn", "matmul"
    )
    return precision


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


class NoticesConversion(torch.nn.Module):
    """Calls `after_conversion` when `to`, `cuda`, `half` or the like has reached its children."""

    def after_conversion(self) -> None:
        raise NotImplementedError

    def _apply(self, *arguments: Any, **options: Any) -> Any:
        result = super()._apply(*arguments, **options)
        self.after_conversion()
        return result


def bare_copy(module: torch.nn.Module, kind: type[torch.nn.Module]) -> torch.nn.Module:
    """A shallow copy of that class, with no hooks. Setting its members leaves the module alone."""
    twin = object.__new__(kind)
    torch.nn.Module.__init__(twin)
    kept = {name: it for name, it in vars(module).items() if name not in vars(twin)}
    members = {name: dict(vars(module)[name]) for name in ("_parameters", "_buffers", "_modules")}
    vars(twin).update(kept, **members, training=module.training)
    return twin


def has_hooks(module: torch.nn.Module) -> bool:
    """Whether calling it does more than run its forward."""
    return bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or torch.nn.modules.module._has_any_global_hook()
    )


def version_of(x: torch.Tensor) -> int | None:
    """It grows with each write to x. A tensor made in inference mode has none."""
    return None if x.is_inference() else x._version


def shares_storage(x: torch.Tensor) -> bool:
    """Whether another tensor, such as a view or an entry of a `state_dict`, has its storage."""

    def users(tensor: torch.Tensor) -> int:
        storage = tensor.untyped_storage()
        return torch._C._storage_Use_Count(storage._cdata)

    return users(x) > users(torch.empty(1, device="cpu"))


@contextmanager
def recording_operators() -> Iterator[list[tuple[str, ...]]]:
    """When the block ends, the list gets each operator that ran: its callers' names, then its own.

    The public profilers take longer to parse a call's events than a small call takes."""
    ran: list[tuple[str, ...]] = []
    _enable_profiler_legacy(
        ProfilerConfig(ProfilerState.CPU, False, False, False, False, False, _ExperimentalConfig())
    )
    try:
        yield ran
    finally:
        threads: Any = _disable_profiler_legacy()
    for events in threads:
        running: dict[int, str] = {}
        for event in events:
            if (kind := event.kind()) == "push":
                running[event.handle()] = event.name()
                ran.append(tuple(running.values()))
            elif kind == "pop":
                running.pop(event.handle(), None)


def profile_all_threads() -> Any:
    """The profiler's `experimental_config` for operators on any thread."""
    return _ExperimentalConfig(profile_all_threads=True)


def keep_gpu_busy(cycles: int) -> None:
    torch.cuda._sleep(cycles)


# What a call of one of our ops asks before it launches. Each is a single call into C++.
any_requires_grad = torch._C._any_requires_grad  # type: ignore[attr-defined]
is_any_autocast_enabled = torch._C._is_any_autocast_enabled
dispatch_mode_count = torch._C._len_torch_dispatch_stack
current_cuda_device: Any = getattr(torch._C, "_cuda_getDevice", None)
current_cuda_stream: Any = getattr(torch._C, "_cuda_getCurrentRawStream", None)
"""From a device's index to its current cudaStream_t. A CPU build of PyTorch has neither."""

_guards: Any = torch._C._dynamo.guards
EMPTY_STRIDED = {"cpu": _guards._empty_strided_cpu, "cuda": _guards._empty_strided_cuda}
"""`torch.empty_strided(shape, strides, dtype)` on the current device, without the dispatcher."""


def tensor_guard(tensors: Sequence[torch.Tensor]) -> Callable[..., bool]:
    """torch.compile's test that as many distinct tensors have the types, dispatch keys, dtypes,
    devices, shapes and strides of these."""
    guard = _guards.TensorGuards(*tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None)
    test: Callable[..., bool] = guard.check
    return test


@cache
def _plain_keys(device: str) -> Any:
    names = (device, f"Autograd{device}", f"Autocast{device}", "ADInplaceOrView")
    keys = (torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, name)) for name in names)
    return reduce(or_, keys)


def is_plain(x: torch.Tensor) -> bool:
    """Whether its values simply lie in CPU or GPU memory. Those of a meta tensor, a lazily negated
    one, one that `vmap` has batched or a subclass such as DTensor do not."""
    keys = _plain_keys("CUDA" if x.is_cuda else "CPU")
    return bool((torch._C._dispatch_keys(x) | keys).raw_repr() == keys.raw_repr())


def has_autocast_rule(aten_op: str, key: str) -> bool:
    return torch._C._dispatch_has_kernel_for_dispatch_key(f"aten::{aten_op}", key)


def excluding_dispatch_key(key: str) -> Any:
    """A context manager."""
    keys = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, key))
    return torch._C._ExcludeDispatchKeyGuard(keys)


def bare_apply(function: Any) -> Callable[..., Any]:
    """An `autograd.Function`'s `apply`, less the Python wrapper that only torch.func needs."""
    apply: Callable[..., Any] = super(torch.autograd.Function, function).apply  # type: ignore[misc]
    return apply


def flop_counter_mode() -> Any:
    """The class of dispatch mode that `FlopCounterMode` enters; None until the user has imported
    it, which is slow. An instance has the formulas in `counter.flop_registry`."""
    return getattr(sys.modules.get("torch.utils.flop_counter"), "_FlopCounterMode", None)


def scaled_mm(*arguments: Any, **options: Any) -> torch.Tensor:
    return torch._scaled_mm(*arguments, **options)


def addmm_activation(*arguments: Any, use_gelu: bool) -> torch.Tensor:
    return torch._addmm_activation(*arguments, use_gelu=use_gelu)


def softmax_backward_data(grad: torch.Tensor, output: torch.Tensor) -> torch.Tensor:
    return torch._softmax_backward_data(grad, output, -1, output.dtype)


def compiled_parts(x: Any) -> tuple[Any, Callable[..., Any]] | None:
    """For a function from `torch.compile`: the context that made it, and what it wraps."""
    if type(x) is not FunctionType or vars(x).get("_torchdynamo_wrapper_id") != id(x):
        return None
    return getclosurevars(x).nonlocals["self"], vars(x)["_torchdynamo_orig_callable"]


def reduced_compile_context(x: Any) -> Any:
    """As `__reduce__` would give it, but PyTorch's own forgets `dynamic`. None for another x."""
    frames = sys.modules.get("torch._dynamo.eval_frame")
    if frames is None or type(x) is not frames.OptimizeContext:
        return None
    kind, arguments, _ = x.__reduce__()
    return partial(kind, dynamic=x._dynamic, compiler_config=x.compiler_config), arguments


def custom_ops() -> dict[str, Any]:
    """What `torch.library.custom_op` has defined, by names such as "mine::geglu"."""
    return dict(torch._library.custom_ops.OPDEFS)


class CustomOpParts(NamedTuple):
    name: str
    schema: str
    kernels: dict[str | None, Callable[..., Any]]
    """By device type; under None, that for all others."""
    fake: Callable[..., Any] | None
    backward: Callable[..., Any] | None
    setup_context: Callable[..., Any] | None


def custom_op_parts(op: Any) -> CustomOpParts:
    kernels = {
        key: getclosurevars(unwrap(it)).nonlocals["fn"] for key, it in op._backend_fns.items()
    }
    return CustomOpParts(
        op._qualname, op._schema, kernels, op._abstract_fn, op._backward_fn, op._setup_context_fn
    )
