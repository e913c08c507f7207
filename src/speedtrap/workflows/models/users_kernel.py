"""A user's kernel in the place of a module's forward, once the judge has passed it on that call."""

import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.compiler import is_dynamo_compiling

from speedtrap.core.errors import SpeedtrapError, UsageError, unknown
from speedtrap.library.arguments import needs_grad
from speedtrap.models.layer import Rule, accelerated_class, original_class
from speedtrap.models.report import USERS_KERNEL
from speedtrap.workflows.models.call import Call


class KernelRefused(SpeedtrapError):
    """The judge did not pass a kernel that was given to `accelerate`."""


class _Kernel:
    """Shared by all the modules that it was given for, so that each shape is judged once."""

    def __init__(self, kernel: Callable[..., Any] | str | Path) -> None:
        self._kernel = kernel if callable(kernel) else Path(kernel).absolute()
        self._passed: dict[tuple[Any, ...], Callable[..., Any]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _Kernel, (self._kernel,)

    def for_call(self, call: Call) -> Callable[..., Any]:
        backward = needs_grad(*call.tensors)
        # Modules of one class may differ in a setting, such as a norm's eps.
        settings = [
            (name, it)
            for module in call.module.modules()
            for name, it in vars(module).items()
            if isinstance(it, bool | int | float | str)
        ]
        if (key := (call.signature, backward, *settings)) not in self._passed:
            self._passed[key] = self._judged(call, backward)
        return self._passed[key]

    def _judged(self, call: Call, backward: bool) -> Callable[..., Any]:
        # These take long to import, and most calls of `accelerate` need none of them.
        from speedtrap.formats.spec import kernel_spec, problem_spec
        from speedtrap.workflows.check import check
        from speedtrap.workflows.models.problem_file import ProblemFile

        device = call.tensors[0].device.type
        with (
            tempfile.TemporaryDirectory() as folder,
            torch.inference_mode(False),
            torch.autocast(device, enabled=False),
        ):
            problem = ProblemFile.of(call).write(Path(folder))
            if not (
                result := check(self._kernel, problem=problem, device=device, backward=backward)
            ):
                raise KernelRefused(
                    f"the kernel for {call.kind.__name__} ({call.shapes}): {result}"
                )
            if callable(self._kernel):
                return self._kernel
            spec = kernel_spec(problem_spec(problem), self._kernel)
            return spec.load(spec.problem.load()).program.load()


class UsersKernel(Rule):
    op = USERS_KERNEL
    speedtrap_kernel: _Kernel

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if is_dynamo_compiling():  # The judge is not for the compiler to follow.
            return torch.compiler.disable(UsersKernel.forward)(self, *args, **kwargs)
        call = Call(self, args, kwargs)
        if reason := call.obstacle or _obstacle(call):
            raise UsageError(f"a kernel cannot take this call of {call.kind.__name__}: {reason}")
        return self.speedtrap_kernel.for_call(call)(*call.tensors)


def _obstacle(call: Call) -> str | None:
    if not call.tensors:
        return "it has no tensors"
    if torch.is_autocast_enabled(call.tensors[0].device.type):
        return "under autocast the module computes in other dtypes than a kernel is judged in"
    return None


def put_in(model: nn.Module, kernels: Mapping[Any, Any]) -> None:
    """Changes nothing unless all of `kernels` is in order."""
    if not isinstance(kernels, Mapping):
        raise UsageError(f"kernels must map modules to kernels, but is a {type(kernels).__name__}")
    by_key: dict[Any, list[nn.Module]] = {}
    for name, module in model.named_modules():
        for key in {name, original_class(module), original_class(module).__name__}:
            by_key.setdefault(key, []).append(module)
    for key, kernel in kernels.items():
        if key not in by_key:
            raise unknown("module", str(key), (it for it in by_key if isinstance(it, str)))
        if not (callable(kernel) or (isinstance(kernel, str | Path) and Path(kernel).is_file())):
            raise UsageError(f"the kernel for {key} must be a function or a file, not {kernel!r}")
    for key, kernel in kernels.items():
        shared = _Kernel(kernel)
        for module in by_key[key]:
            module.__class__ = accelerated_class(UsersKernel, original_class(module))
            vars(module)["speedtrap_kernel"] = shared
