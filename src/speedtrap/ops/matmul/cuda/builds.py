"""Which binary runs a plan."""

from collections.abc import Iterable
from functools import cache, lru_cache
from itertools import product
from pathlib import Path

from speedtrap.core.dtypes import FLOATS
from speedtrap.ops.matmul.cuda import tilings
from speedtrap.ops.matmul.cuda.problem import GATED, NONE, SCALED, SIMT, SKINNY, Plan, Problem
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
    if plan.tiling.schedule == SKINNY or plan.tiling.relayed:
        return False
    return plan.splits > 1 or (problem.dtype == "fp32" and problem.fusion != NONE)


@lru_cache(4096)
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
        **({"SWAPPED": True} if tiling.swapped else {}),
        **({"RELAYED": True} if tiling.relayed else {}),
    )


def builds_for(
    fusion: str, types: Iterable[tuple[str, str]], orders: Iterable[tuple[str, str]]
) -> list[CudaLibrary]:
    """Every binary that these kinds of product can come to need. A type is that of a and of c."""
    found = []
    for (dtype, out), order, aligned in product(types, orders, (True, False)):
        problem = Problem(1, 1, 1, 1, dtype, out, *order, fusion, aligned)
        whole = tilings.whole_k(problem) + tilings.relayed(problem) + tilings.skinny(problem)
        plans = [*map(Plan, whole), *(Plan(it, 2) for it in tilings.split_k(problem))]
        found += [library_for(problem, plan) for plan in plans]
    found.sort(key=lambda library: library.source.stem != "persistent")
    return list(dict.fromkeys([*found, REDUCE, REALIGN, SPLIT, SIMT_GEMM]))


def all_builds(fusion: str) -> list[CudaLibrary]:
    """Those of the op that has this kind of epilogue."""
    types = [("fp8" if fusion == SCALED else it, it) for it in FLOATS]
    return builds_for(fusion, types, tilings.ORDERS[fusion])
