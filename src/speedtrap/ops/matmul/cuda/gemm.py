"""The library's Hopper GEMM, in three steps: describe the problem, choose a plan, launch it."""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import torch
from torch import Tensor

from speedtrap.core.dtypes import dtype_name
from speedtrap.ops.linear.launch import ACTIVATION_CODES
from speedtrap.ops.matmul.cuda import prepare, relay
from speedtrap.ops.matmul.cuda.builds import REDUCE, SIMT_GEMM, library_for, needs_reduce
from speedtrap.ops.matmul.cuda.card import card_of
from speedtrap.ops.matmul.cuda.planner import choose_plan
from speedtrap.ops.matmul.cuda.problem import (
    COPY_A,
    COPY_B,
    GATED,
    LINEAR,
    NONE,
    SCALED,
    SIMT,
    Plan,
    Problem,
)
from speedtrap.ops.matmul.launch import COL, ROW, order_of
from speedtrap.ops.matmul.native import pack, packer

_EPILOGUE = struct.Struct("=3Q4i")
_PLAN = struct.Struct("=4i2Q")
_MOST_REMEMBERED = 8192


class Epilogue(NamedTuple):
    """See gemm_args.h. The tensors are contiguous."""

    bias: Tensor | None = None
    activation: str | None = None
    scales: tuple[Tensor, Tensor] | None = None
    """For rows and for columns; each has one value, or one for each."""
    gated: bool = False

    @property
    def fusion(self) -> str:
        if self.gated or self.scales:
            return GATED if self.gated else SCALED
        return NONE if self.bias is None and self.activation is None else LINEAR

    def pack(self) -> bytes:
        bias = address(self.bias)
        if not self.scales:
            return _EPILOGUE.pack(bias, 0, 0, 0, 0, ACTIVATION_CODES[self.activation], self.gated)
        rows, cols = self.scales
        strides = (rows.numel() > 1, cols.numel() > 1)
        return _EPILOGUE.pack(bias, rows.data_ptr(), cols.data_ptr(), *strides, 0, 0)


PLAIN = Epilogue()

Launcher = Callable[[Tensor, Tensor, Tensor, Epilogue], None]
"""Runs one plan on tensors of one shape, strides and alignment."""

remembered: dict[tuple[Any, ...], Callable[..., Any]] = {}
"""What runs for each form of inputs that has been seen, here or in shortcut.py."""
diversion: ContextVar[Callable[..., None] | None] = ContextVar("diversion", default=None)


def _order(x: Tensor) -> str:
    """The order that x has, or that its copy will have."""
    return order_of(x, prepare.TMA_ALIGN) or (COL if order_of(x) == COL else ROW)


def _straddles(x: Tensor) -> bool:
    in_place = x.dtype != torch.float32 and order_of(x, prepare.TMA_ALIGN)
    return bool(in_place and max(x.stride()[-2:]) * x.element_size() % prepare.CACHE_LINE)


def _to_copy(a: Tensor, b: Tensor, plan: Plan) -> list[bool]:
    hinted = ((a, plan.hints & COPY_A), (b, plan.hints & COPY_B))
    return [bool(hint) or not order_of(x, prepare.TMA_ALIGN) for x, hint in hinted]


def describe(a: Tensor, b: Tensor, c: Tensor, epilogue: Epilogue = PLAIN) -> Problem:
    m, n = c.shape[-2:]
    return Problem(
        *(m, n, a.shape[-1], len(c) if c.dim() == 3 else 1),
        *(dtype_name(a.dtype), dtype_name(c.dtype), _order(a), _order(b), epilogue.fusion),
        aligned_c=order_of(c, prepare.TMA_ALIGN) == ROW and n * c.element_size() % 16 == 0,
        straddling_a=_straddles(a),
        straddling_b=_straddles(b),
    )


def address(x: Tensor | None) -> int:
    return 0 if x is None else x.data_ptr()


def pack_plan(plan: Plan, flag: Tensor | None = None, workspace: Tensor | None = None) -> bytes:
    return _PLAN.pack(*plan[1:], address(flag), address(workspace))


def workspace_size(plan: Plan, like: Tensor) -> int:
    """In elements of a tensor of the same dtype."""
    if not plan.tiling.relayed:
        return 0
    return relay.workspace_bytes(plan.tiling, card_of(like.get_device())) // like.element_size()


def _run_product(
    a: Tensor, b: Tensor, c: Tensor, epilogue: bytes, problem: Problem, plan: Plan
) -> None:
    library, batch = library_for(problem, plan), problem.batch
    if plan.tiling.schedule == SIMT:
        library.call(pack(a, b, c, batch) + epilogue + pack_plan(plan))
    elif problem.dtype == "fp32":
        pieces_a, pieces_b, flag = prepare.split(a, b)
        library.call(pack(pieces_a, pieces_b, c, batch) + epilogue + pack_plan(plan, flag))
        SIMT_GEMM.call(pack(a, b, c, batch) + epilogue + pack_plan(plan, flag))
    else:
        a, b = prepare.realign(a, b, _to_copy(a, b, plan))
        workspace = c.new_empty(workspace_size(plan, c)) if plan.tiling.relayed else None
        library.call(pack(a, b, c, batch) + epilogue + pack_plan(plan, workspace=workspace))


def is_one_launch(a: Tensor, b: Tensor, problem: Problem, plan: Plan) -> bool:
    """Whether the plan needs nothing done to its operands before it, or to its sums after."""
    by_tma = problem.dtype != "fp32" and not any(_to_copy(a, b, plan))
    return (by_tma or plan.tiling.schedule == SIMT) and not needs_reduce(problem, plan)


def launcher(a: Tensor, b: Tensor, c: Tensor, problem: Problem, plan: Plan) -> Launcher:
    """For tensors laid out as these are."""
    reduced, settings = needs_reduce(problem, plan), pack_plan(plan)

    def in_steps(a: Tensor, b: Tensor, c: Tensor, epilogue: Epilogue) -> None:
        sums = c
        if reduced and (plan.splits > 1 or epilogue.gated):
            shape = (problem.batch * plan.splits, problem.m, b.shape[-1])
            sums = c.new_empty(shape, dtype=torch.float32)
        _run_product(a, b, sums, (PLAIN if reduced else epilogue).pack(), problem, plan)
        if reduced:
            REDUCE.call(pack(sums, sums, c) + epilogue.pack() + settings)

    if not is_one_launch(a, b, problem, plan):
        return in_steps
    call, product = library_for(problem, plan).call, packer(a, b, c)
    size = workspace_size(plan, c)

    def relayed(a: Tensor, b: Tensor, c: Tensor, epilogue: Epilogue) -> None:
        workspace = c.new_empty(size)
        call(product(a, b, c) + epilogue.pack() + pack_plan(plan, workspace=workspace))

    if size:
        return relayed
    return lambda a, b, c, epilogue: call(product(a, b, c) + epilogue.pack() + settings)


def multiply(a: Tensor, b: Tensor, c: Tensor, epilogue: Epilogue = PLAIN) -> None:
    """c = epilogue(a @ b) on the current stream, for matrices or 3-D batches with no size zero.

    c has contiguous rows. fp8 operands have K contiguous, and so has a gated b.
    """
    if divert := diversion.get():
        return divert(a, b, c, epilogue)
    device = c.get_device()
    key = (
        *(a.shape, c.shape, a.stride(), b.stride(), c.stride(), a.dtype, c.dtype, epilogue.fusion),
        *(a.data_ptr() % 16, b.data_ptr() % 16, c.data_ptr() % 16, device),
    )
    if (launch := remembered.get(key)) is None:
        if len(remembered) >= _MOST_REMEMBERED:
            forget_plans()
        problem = describe(a, b, c, epilogue)
        plan, _ = choose_plan(problem, card_of(device))
        launch = remembered[key] = launcher(a, b, c, problem, plan)
    launch(a, b, c, epilogue)


def forget_plans() -> None:
    remembered.clear()


@contextmanager
def diverted(to: Callable[[Tensor, Tensor, Tensor, Epilogue], None] | None) -> Iterator[None]:
    """Hands this thread's products to another function, to see them or to run another plan."""
    token = diversion.set(to)
    try:
        yield
    finally:
        diversion.reset(token)
