"""The library's Hopper GEMM, in three steps: describe the problem, choose a plan, record it."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch

from speedtrap.core.dtypes import dtype_name
from speedtrap.library.steps import Steps
from speedtrap.library.tensor_spec import TensorSpec
from speedtrap.ops.linear.activations import ACTIVATION_CODES
from speedtrap.ops.matmul.cuda import builds, rewrite
from speedtrap.ops.matmul.cuda.card import card_of
from speedtrap.ops.matmul.cuda.native_planner import workspace_bytes
from speedtrap.ops.matmul.cuda.planner import choose_plan
from speedtrap.ops.matmul.cuda.problem import (
    COPY_A,
    COPY_B,
    GATED,
    GATED_GRADIENT,
    GRADIENT,
    LINEAR,
    NONE,
    RESIDUAL,
    SCALED,
    SIMT,
    Card,
    Plan,
    Problem,
)
from speedtrap.ops.matmul.cuda.rewrite import CACHE_LINE, TMA_ALIGN
from speedtrap.ops.matmul.layouts import COL, ROW, matrix_fields, order_of, product_fields
from speedtrap.toolchains.nvrtc import Cubin
from speedtrap.toolchains.structs import read_struct


class Epilogue(NamedTuple):
    """See gemm_args.h. The bias and the scales are contiguous."""

    bias: TensorSpec | None = None
    activation: str | None = None
    scales: tuple[TensorSpec, TensorSpec] | None = None
    """For rows and for columns; each has one value, or one for each."""
    gated: bool = False
    aux: TensorSpec | None = None
    role: str = NONE
    """What is done with `aux`."""

    @property
    def fusion(self) -> str:
        if self.role in (RESIDUAL, GRADIENT, GATED_GRADIENT):
            return LINEAR if self.role == RESIDUAL else NONE
        if self.gated or self.scales:
            return GATED if self.gated else SCALED
        return NONE if self.bias is None and self.activation is None else LINEAR

    def fields(self) -> dict[str, Any]:
        code = ACTIVATION_CODES[self.activation]
        fields: dict[str, Any] = {"bias": self.bias, "activation": code, "gated": self.gated}
        for name, scale in zip(("row_scale", "col_scale"), self.scales or (), strict=False):
            fields |= {name: scale, f"{name}_stride": scale.numel() > 1}
        return fields


PLAIN = Epilogue()


class Decision(NamedTuple):
    """What `multiply` adds to `Steps.notes`."""

    problem: Problem
    card: Card
    plan: Plan
    reason: str

    def __str__(self) -> str:
        return f"{self.problem.m}x{self.problem.n}x{self.problem.k} as {self.plan}: {self.reason}"


def _order(x: TensorSpec) -> str:
    """The order that x has, or that its copy will have."""
    return order_of(x, TMA_ALIGN) or (COL if order_of(x) == COL else ROW)


def _straddles(x: TensorSpec) -> bool:
    in_place = x.dtype != torch.float32 and order_of(x, TMA_ALIGN)
    return bool(in_place and max(x.strides[-2:]) * x.element_size() % CACHE_LINE)


def is_aligned(c: TensorSpec) -> bool:
    """Whether TMA can write it."""
    return order_of(c, TMA_ALIGN) == ROW and c.shape[-1] * c.element_size() % TMA_ALIGN == 0


def describe(
    steps: Steps, a: TensorSpec, b: TensorSpec, c: TensorSpec, epilogue: Epilogue = PLAIN
) -> Problem:
    m, n = c.shape[-2:]
    return Problem(
        *(m, n, a.shape[-1], c.shape[0] if c.dim() == 3 else 1),
        *(dtype_name(a.dtype), dtype_name(c.dtype), _order(a), _order(b), epilogue.fusion),
        aligned_c=is_aligned(c),
        straddling_a=_straddles(a),
        straddling_b=_straddles(b),
        aux=epilogue.role,
        invariant=steps.batch_invariant,
    )


def _run(steps: Steps, decision: Decision, cubin: Cubin, *operands: Any, **buffers: Any) -> None:
    """`operands` are a, b, c and the epilogue."""
    (a, b, c, epilogue), (problem, card, plan, _) = operands, decision
    steps.run(
        cubin,
        read_struct(Path(__file__).with_name("gemm_args.h"), "GemmArgs"),
        product=product_fields(a, b, c, problem.batch),
        epilogue=epilogue.fields(),
        splits=plan.splits,
        band=plan.band,
        stages=plan.stages,
        hints=plan.hints,
        multiprocessors=card.multiprocessors,
        cluster_m=plan.tiling.cluster_m,
        cluster_n=plan.tiling.cluster_n,
        tile_cols=plan.tiling.n if plan.tiling.n % 16 else 0,
        aux=matrix_fields(epilogue.aux) if epilogue.aux else {},
        **buffers,
    )


def _product(
    steps: Steps,
    decision: Decision,
    a: TensorSpec,
    b: TensorSpec,
    c: TensorSpec,
    epilogue: Epilogue,
) -> None:
    problem, card, plan, _ = decision
    run, cubin = partial(_run, steps, decision), builds.cubin_for(problem, plan)
    if plan.tiling.schedule == SIMT:
        run(cubin, a, b, c, epilogue)
    elif problem.dtype == "fp32":
        pieces_a, pieces_b, flag = rewrite.split(steps, a, b)
        run(cubin, pieces_a, pieces_b, c, epilogue, flag=flag)
        run(builds.SIMT_GEMM, a, b, c, epilogue, flag=flag)
    else:
        hinted = ((a, plan.hints & COPY_A), (b, plan.hints & COPY_B))
        copied = [bool(hint) or not order_of(x, TMA_ALIGN) for x, hint in hinted]
        a, b = rewrite.realign(steps, a, b, copied)
        size = plan.tiling.stream_k and workspace_bytes(plan.tiling, card)
        run(cubin, a, b, c, epilogue, workspace=steps.empty([size], torch.uint8) if size else None)


def multiply(
    steps: Steps,
    a: TensorSpec,
    b: TensorSpec,
    c: TensorSpec,
    epilogue: Epilogue = PLAIN,
    tf32: bool = False,
) -> None:
    """Records c = epilogue(a @ b), for matrices or 3-D batches with no size zero.

    c has contiguous rows. fp8 operands have K contiguous, and so has a gated b. With `tf32`, so has
    a, and so has b if there is an epilogue.
    """
    problem, card = describe(steps, a, b, c, epilogue), card_of(steps.device.index)
    if tf32:
        problem = problem._replace(dtype="tf32")
    plan, reason = (
        (steps.tuning, "it was asked for") if steps.tuning else choose_plan(problem, card)
    )
    steps.notes.append(decision := Decision(problem, card, plan, reason))
    steps.ahead[problem.kind_name()] = partial(builds.builds_like, problem)
    if not builds.needs_reduce(problem, plan):
        return _product(steps, decision, a, b, c, epilogue)
    sums = c
    if plan.splits > 1 or epilogue.gated:
        sums = steps.empty((problem.batch * plan.splits, problem.m, b.shape[-1]), torch.float32)
    _product(steps, decision, a, b, sums, PLAIN)
    _run(steps, decision, builds.reduce_cubin(problem), sums, sums, c, epilogue)
