"""The library's Hopper GEMM, in three steps: describe the problem, choose a plan, launch it."""

import struct
from typing import NamedTuple

import torch
from torch import Tensor

from speedtrap.core.dtypes import dtype_name
from speedtrap.ops.matmul.cuda import prepare
from speedtrap.ops.matmul.cuda.builds import REDUCE, SIMT_GEMM, library_for, needs_reduce
from speedtrap.ops.matmul.cuda.planner import plan_for
from speedtrap.ops.matmul.cuda.problem import GATED, LINEAR, NONE, SCALED, SIMT, Plan, Problem
from speedtrap.ops.matmul.launch import COL, ROW, order_of
from speedtrap.ops.matmul.native import pack

_ACTIVATIONS = {None: 0, "relu": 1, "gelu": 2, "gelu_tanh": 3, "silu": 4}
_EPILOGUE = struct.Struct("=3Q4i")
_PLAN = struct.Struct("=4iQ")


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
        bias = 0 if self.bias is None else self.bias.data_ptr()
        scales = [x.data_ptr() for x in self.scales or ()] or [0, 0]
        strides = [x.numel() > 1 for x in self.scales or ()] or [False, False]
        return _EPILOGUE.pack(bias, *scales, *strides, _ACTIVATIONS[self.activation], self.gated)


PLAIN = Epilogue()


def _order(x: Tensor) -> str:
    """The order that x has, or that its copy will have."""
    return order_of(x, prepare.TMA_ALIGN) or (COL if order_of(x) == COL else ROW)


def describe(a: Tensor, b: Tensor, c: Tensor, epilogue: Epilogue = PLAIN) -> Problem:
    m, n = c.shape[-2:]
    batch = len(c) if c.dim() == 3 else 1
    aligned_c = order_of(c, prepare.TMA_ALIGN) == ROW and n * c.element_size() % 16 == 0
    types = (dtype_name(a.dtype), dtype_name(c.dtype))
    return Problem(
        m, n, a.shape[-1], batch, *types, _order(a), _order(b), epilogue.fusion, aligned_c
    )


def _arguments(product: bytes, epilogue: Epilogue, plan: Plan, flag: Tensor | None = None) -> bytes:
    address = 0 if flag is None else flag.data_ptr()
    return product + epilogue.pack() + _PLAN.pack(*plan[1:], address)


def _run_product(
    a: Tensor, b: Tensor, c: Tensor, epilogue: Epilogue, problem: Problem, plan: Plan
) -> None:
    library, batch = library_for(problem, plan), problem.batch
    if plan.tiling.schedule == SIMT:
        library.call(_arguments(pack(a, b, c, batch), epilogue, plan))
    elif problem.dtype == "fp32":
        pieces_a, pieces_b, flag = prepare.split(a, b)
        library.call(_arguments(pack(pieces_a, pieces_b, c, batch), epilogue, plan, flag))
        SIMT_GEMM.call(_arguments(pack(a, b, c, batch), epilogue, plan, flag))
    else:
        a, b = prepare.realign(a, b)
        library.call(_arguments(pack(a, b, c, batch), epilogue, plan))


def multiply(
    a: Tensor, b: Tensor, c: Tensor, epilogue: Epilogue = PLAIN, plan: Plan | None = None
) -> None:
    """c = epilogue(a @ b) on the current stream, for matrices or 3-D batches with no size zero.

    c has contiguous rows. fp8 operands have K contiguous, and so has a gated b.
    """
    problem = describe(a, b, c, epilogue)
    plan = plan or plan_for(problem, c.get_device())
    if not needs_reduce(problem, plan):
        _run_product(a, b, c, epilogue, problem, plan)
        return
    sums = c
    if plan.splits > 1 or epilogue.gated:
        shape = (problem.batch * plan.splits, problem.m, b.shape[-1])
        sums = c.new_empty(shape, dtype=torch.float32)
    _run_product(a, b, sums, PLAIN, problem, plan)
    REDUCE.call(_arguments(pack(sums, sums, c), epilogue, plan))
