"""Which binary runs a plan."""

from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import product
from pathlib import Path

from speedtrap.core.dtypes import FLOATS
from speedtrap.ops.matmul.cuda import menu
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
    if plan.tiling.schedule == SKINNY:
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
    )


def _kinds_of_problem(fusion: str) -> Iterator[Problem]:
    types = [(it, it) for it in FLOATS] if fusion != SCALED else [("fp8", it) for it in FLOATS]
    for (dtype, out), orders, aligned in product(types, menu.ORDERS[fusion], (True, False)):
        yield Problem(1, 1, 1, 1, dtype, out, *orders, fusion, aligned)


def all_builds(fusion: str) -> list[CudaLibrary]:
    """Every binary that a product with this kind of epilogue can come to need."""
    found = []
    for problem in _kinds_of_problem(fusion):
        whole = (*menu.whole_k_tilings(problem), *menu.skinny_tilings(problem))
        plans = [*map(Plan, whole), *(Plan(it, 2) for it in menu.split_k_tilings(problem))]
        found += [library_for(problem, plan) for plan in plans]
    found.sort(key=lambda library: library.source.stem != "persistent")
    return list(dict.fromkeys([*found, REDUCE, REALIGN, SPLIT, SIMT_GEMM]))
