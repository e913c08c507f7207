"""Says which kernel a call would run, and why."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from speedtrap.core.dtypes import dtype_name
from speedtrap.core.errors import UsageError
from speedtrap.library.choice import choose
from speedtrap.ops.matmul.cuda import gemm
from speedtrap.ops.matmul.cuda.planner import card_of, choose_plan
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


def _plans(function: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[str, ...]:
    lines = []

    def note(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor, epilogue: gemm.Epilogue) -> None:
        problem = gemm.describe(a, b, c, epilogue)
        plan, reason = choose_plan(problem, card_of(c.get_device()))
        lines.append(f"{problem.m}x{problem.n}x{problem.k} as {plan}: {reason}")

    with gemm.diverted(note), torch.no_grad():
        function(*args, **kwargs)
    return tuple(dict.fromkeys(lines))


def explain(op: str | Callable[..., Any], *args: Any, **kwargs: Any) -> Explanation:
    """The automatic choice for `op`, a name or a speedtrap function, on these arguments.

    Print the result. The op's products are planned, but not computed.
    """
    name = get_op(op if isinstance(op, str) else getattr(op, "__name__", repr(op))).name
    tensors = [x for x in (*args, *kwargs.values()) if isinstance(x, torch.Tensor)]
    lead = next((x for x in tensors if x.is_floating_point()), None)
    if lead is None:
        raise UsageError(f"explain needs the arguments that {name} would be called with")
    dtype = dtype_name(lead.dtype)
    kernel, passed_over = choose(name, lead.device, dtype)
    reason = "; ".join(passed_over) or f"the best of our kernels for {dtype} on {lead.device}"
    on_hopper = lead.is_cuda and kernel.language == "cuda"
    plans = _plans(kernel.program.load(), *args, **kwargs) if on_hopper else ()
    return Explanation(name, kernel.name, reason, plans)
