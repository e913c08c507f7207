"""Which binary runs a plan."""

from functools import cache
from pathlib import Path

from speedtrap.ops.matmul.cuda.problem import GATED, NONE, SIMT, SKINNY, Plan, Problem
from speedtrap.toolchains.cuda import CudaLibrary

_HERE = Path(__file__).parent

REDUCE, REALIGN, SPLIT, SIMT_GEMM = (
    CudaLibrary(_HERE / f"{name}.cu") for name in ("reduce", "realign", "split", "simt")
)


@cache
def _library(name: str, **defines: object) -> CudaLibrary:
    return CudaLibrary(_HERE / f"{name}.cu", defines)


def needs_reduce(problem: Problem, plan: Plan) -> bool:
    """Whether the product goes through fp32 sums in memory, which reduce.cu then finishes."""
    if plan.tiling.schedule == SKINNY:
        return False
    return plan.splits > 1 or (problem.dtype == "fp32" and problem.fusion != NONE)


def library_for(problem: Problem, plan: Plan) -> CudaLibrary:
    tiling, pieces = plan.tiling, problem.dtype == "fp32"
    if tiling.schedule == SIMT:
        return SIMT_GEMM
    shared = {
        "DTYPE": "bf16" if pieces else problem.dtype,
        "A_ORDER": problem.a_order,
        "B_ORDER": problem.b_order,
        "TILE_M": tiling.m,
        "TILE_N": tiling.n,
    }
    if tiling.schedule == SKINNY:
        fusion = GATED if problem.fusion == GATED else NONE  # It decides the rest at run time.
        return _library("skinny", **shared, OUT=problem.out, FUSION=fusion)
    partial = needs_reduce(problem, plan)
    return _library(
        "persistent",
        **shared,
        OUT="fp32" if partial else problem.out,
        FUSION=NONE if partial else problem.fusion,
        SCHEDULE=tiling.schedule,
        CONSUMERS=tiling.consumers,
        CLUSTER_M=tiling.cluster_m,
        CLUSTER_N=tiling.cluster_n,
        ALIGNED_C=problem.aligned_c and not partial and problem.out != "fp32",
        PIECES=pieces,
    )
