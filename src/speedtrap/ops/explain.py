"""Says which kernel a call would run, and why."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import torch

from speedtrap.core.dtypes import dtype_name
from speedtrap.core.errors import UsageError
from speedtrap.library.choice import choose, named
from speedtrap.ops.matmul.cuda import gemm
from speedtrap.ops.matmul.cuda.card import card_of
from speedtrap.ops.matmul.cuda.planner import choose_plan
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


def _plans(function: Callable[..., Any], inputs: Sequence[Any]) -> tuple[str, ...]:
    lines = []

    def note(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor, epilogue: gemm.Epilogue) -> None:
        problem = gemm.describe(a, b, c, epilogue)
        plan, reason = choose_plan(problem, card_of(c.get_device()))
        lines.append(f"{problem.m}x{problem.n}x{problem.k} as {plan}: {reason}")

    with gemm.diverted(note), torch.no_grad():
        function(*inputs)
    return tuple(dict.fromkeys(lines))


def _call(name: str, *args: Any, **kwargs: Any) -> tuple[Sequence[Any], torch.Tensor, str | None]:
    """A kernel's inputs, the one that decides the choice, and the kernel that was asked for.

    There are no inputs if these arguments make no whole call; one tensor still tells the kernel.
    """
    try:
        module = import_module(f"{__package__}.functions.{name}")
        given = inspect.signature(getattr(module, name)).bind(*args, **kwargs)
    except (ModuleNotFoundError, TypeError):
        for x in (*args, *kwargs.values()):
            if isinstance(x, torch.Tensor) and x.is_floating_point():
                return (), x, kwargs.get("kernel")
        raise UsageError(f"explain needs the arguments that {name} would be called with") from None
    given.apply_defaults()
    wanted, out = given.arguments.pop("kernel"), given.arguments.pop("out", None)
    inputs, lead = module._OP.as_received([*given.arguments.values()], cast=out is None)
    return inputs, lead, wanted


def explain(op: str | Callable[..., Any], *args: Any, **kwargs: Any) -> Explanation:
    """The kernel that `op`, a name or a speedtrap function, would run on these arguments.

    Print the result. The op's products are planned, but not computed. Arguments that the op would
    refuse are refused here too.
    """
    name = get_op(op if isinstance(op, str) else getattr(op, "__name__", repr(op))).name
    inputs, lead, wanted = _call(name, *args, **kwargs)
    dtype = dtype_name(lead.dtype)
    if wanted is None:
        kernel, passed_over = choose(name, lead.device, dtype)
        reason = "; ".join(passed_over) or f"the best of our kernels for {dtype} on {lead.device}"
    else:
        kernel, reason = named(name, wanted, lead.device, dtype), "it was asked for by name"
    on_hopper = lead.is_cuda and kernel.language == "cuda"
    plans = _plans(kernel.program.load(), inputs) if on_hopper and inputs else ()
    return Explanation(name, kernel.name, reason, plans)
