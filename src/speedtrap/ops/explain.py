"""Says which kernel a call would run, and why."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from speedtrap.core.dtypes import dtype_name
from speedtrap.core.errors import UsageError
from speedtrap.library.choice import choices, invariant, must_be_invariant, named
from speedtrap.library.op import LibraryOp
from speedtrap.library.prepared import steps_of
from speedtrap.ops.registry import get_op


@dataclass(frozen=True)
class Explanation:
    op: str
    kernel: str
    reason: str
    plans: tuple[str, ...] = ()
    """For each product that the call runs on the Hopper GEMM: its tiling, and why that one."""

    def __str__(self) -> str:
        return "\n  ".join([f"{self.op} runs {self.kernel}: {self.reason}", *self.plans])


def _call(
    op: LibraryOp[Any], *args: Any, **kwargs: Any
) -> tuple[Sequence[Any], torch.Tensor, str | None]:
    """A kernel's inputs, the one that decides the choice, and the kernel that was asked for.

    There are no inputs if these arguments make no whole call; one tensor still tells the kernel.
    """
    try:
        given = inspect.signature(op.function).bind(*args, **kwargs)
    except TypeError:
        for x in (*args, *kwargs.values()):
            if isinstance(x, torch.Tensor) and x.is_floating_point():
                return (), x, kwargs.get("kernel")
        message = f"explain needs the arguments that {op.name} would be called with"
        raise UsageError(message) from None
    given.apply_defaults()
    wanted, out = given.arguments.pop("kernel"), given.arguments.pop("out", None)
    inputs = tuple(given.arguments[name] for name in op.input_names)
    inputs = op.caller.after_autocast(inputs) if out is None else inputs
    op.validate(inputs, out)
    return inputs, op.lead(inputs), wanted


def explain(op: str | Callable[..., Any], *args: Any, **kwargs: Any) -> Explanation:
    """The kernel that `op`, a name or a speedtrap function, would run on these arguments.

    Print the result. The op's products are planned, but not computed. Arguments that the op would
    refuse are refused here too.
    """
    found = get_op(op if isinstance(op, str) else getattr(op, "__name__", repr(op)))
    inputs, lead, wanted = _call(found, *args, **kwargs)
    dtype = dtype_name(lead.dtype)
    if must_be_invariant(found, lead.device):
        kernel, reason = invariant(found, wanted, lead.device, dtype), "it is batch-invariant"
    elif wanted is None:
        kernel, passed_over = next(choices(found, lead.device, dtype))
        reason = "; ".join(passed_over) or f"the best of our kernels for {dtype} on {lead.device}"
    else:
        kernel, reason = named(found, wanted, lead.device, dtype), "it was asked for by name"
    has_plans = inputs and kernel.language == "cuda"
    notes = steps_of(found, kernel.program.load(), inputs, None).notes if has_plans else []
    return Explanation(found.name, kernel.name, reason, tuple(dict.fromkeys(map(str, notes))))
