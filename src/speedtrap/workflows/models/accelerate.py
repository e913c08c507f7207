"""`accelerate`."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from torch import nn

from speedtrap.core.errors import UsageError
from speedtrap.models.apply import apply_rules
from speedtrap.models.building import build_small_kernels
from speedtrap.models.report import Report
from speedtrap.workflows.models.users_kernel import put_in

Model = TypeVar("Model", bound=nn.Module)


def accelerate(
    module: Model,
    *,
    keep_logits: bool = True,
    kernels: Mapping[str | type[nn.Module], Callable[..., Any] | str | Path] | None = None,
    report: bool | Callable[[Report], object] = False,
) -> Model:
    """Moves `module` onto our kernels, in place, and returns it.

    Its parameters, hooks and `state_dict` stay the same. With `keep_logits=False`, a language model
    that is given labels returns None for its logits, and never holds them all.

    `kernels` maps a module's name, its class or that class's name to a kernel of your own, for the
    problem that `hotspots` writes for it. Each is judged on each shape before it first runs on it.

    `report=True` prints what was replaced and what was left; a function is given the `Report`.
    """
    if not isinstance(module, nn.Module):
        raise UsageError(f"module must be a torch.nn.Module, not {type(module).__name__}")
    if not (isinstance(report, bool) or callable(report)):
        raise UsageError(f"report must be True, False or a function, not {report!r}")
    if not isinstance(keep_logits, bool):
        raise UsageError(f"keep_logits must be True or False, not {keep_logits!r}")
    if kernels is not None:
        put_in(module, kernels)
    found = apply_rules(module, keep_logits)
    build_small_kernels(module, found)
    if report:
        (print if report is True else report)(found)
    return module
