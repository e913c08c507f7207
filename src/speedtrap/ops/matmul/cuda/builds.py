"""Which cubins run a plan."""

from collections.abc import Iterable
from itertools import product
from pathlib import Path
from typing import Any

from speedtrap.core.dtypes import FLOATS
from speedtrap.ops.matmul.cuda import tilings
from speedtrap.ops.matmul.cuda.candidates import can_run
from speedtrap.ops.matmul.cuda.problem import GATED, NONE, SCALED, SIMT, SKINNY, Plan, Problem
from speedtrap.ops.matmul.cuda.table import tuned_plans
from speedtrap.toolchains.nvrtc import Cubin, CubinFamily

_HERE = Path(__file__).parent
_PERSISTENT, _SKINNY, _REDUCE = (
    CubinFamily(_HERE / f"{name}.cu") for name in ("persistent", "skinny", "reduce")
)
SIMT_GEMM = CubinFamily(_HERE / "simt.cu").get()
REALIGN, SPLIT = (
    CubinFamily(_HERE / f"{name}.cu", _HERE / "lines.cpp").get() for name in ("realign", "split")
)


def needs_reduce(problem: Problem, plan: Plan) -> bool:
    """Whether the product goes through fp32 sums in memory, which reduce.cu then finishes."""
    if plan.tiling.schedule == SKINNY or plan.tiling.stream_k:
        return False
    return plan.splits > 1 or (problem.dtype == "fp32" and problem.fusion != NONE)


def reduce_cubin(problem: Problem) -> Cubin:
    return _REDUCE.get(DTYPE=problem.out)


def cubin_for(problem: Problem, plan: Plan) -> Cubin:
    tiling, pieces = plan.tiling, problem.dtype == "fp32"
    if tiling.schedule == SIMT:
        return SIMT_GEMM
    shared: dict[str, Any] = {
        "DTYPE": "bf16" if pieces else problem.dtype,
        "A_ORDER": problem.a_order,
        "B_ORDER": problem.b_order,
        "TILE_M": tiling.m,
        "TILE_N": tiling.n,
    }
    if tiling.schedule == SKINNY:
        fusion = GATED if problem.fusion == GATED else NONE  # It decides the rest at run time.
        return _SKINNY.get(**shared, OUT=problem.out, FUSION=fusion)
    partial = needs_reduce(problem, plan)
    return _PERSISTENT.get(
        **shared,
        OUT="fp32" if partial else problem.out,
        FUSION=NONE if partial else problem.fusion,
        SCHEDULE=tiling.schedule,
        CONSUMERS=tiling.consumers,
        CLUSTER_M=tiling.cluster_m,
        CLUSTER_N=tiling.cluster_n,
        ALIGNED_C=problem.aligned_c and not partial and problem.out != "fp32",
        PIECES=pieces,
        SWAPPED=tiling.swapped,
        STREAM_K=tiling.stream_k,
    )


def builds_like(problem: Problem) -> list[Cubin]:
    """Every cubin that a product of this kind can come to need, whatever its sizes."""
    kind = problem.kind()
    plans = [Plan(it, splits) for it, splits in tilings.offered(kind)]
    tuned = [
        cubin_for(other, plan)
        for (_, other), plan in tuned_plans().items()
        if other.kind() == kind and can_run(other, plan)
    ]
    return [
        *(cubin_for(kind, plan) for plan in plans),
        *(it for it in tuned if not it.missing()),
        *([SPLIT, SIMT_GEMM] if kind.dtype == "fp32" else [REALIGN]),
        reduce_cubin(kind),
    ]


def builds_for(
    fusion: str, types: Iterable[tuple[str, str]], orders: Iterable[tuple[str, str]]
) -> list[Cubin]:
    """Those of several kinds of product. A type is that of a and of c."""
    kinds = [
        Problem(1, 1, 1, 1, dtype, out, *order, fusion, aligned)
        for (dtype, out), order, aligned in product(types, orders, (True, False))
    ]
    found = dict.fromkeys(cubin for kind in kinds for cubin in builds_like(kind))
    return sorted(found, key=lambda cubin: cubin.source.stem != "persistent")


def all_builds(*fusions: str) -> list[Cubin]:
    """Those of an op that has these kinds of epilogue. The first decides the orders of a and b."""
    types = [("fp8" if SCALED in fusions else it, it) for it in FLOATS]
    return [
        it for fusion in fusions for it in builds_for(fusion, types, tilings.ORDERS[fusions[0]])
    ]
