"""Which cubins run a plan."""

from collections.abc import Iterable
from functools import cache
from itertools import product
from pathlib import Path

from speedtrap.core.dtypes import FLOATS
from speedtrap.ops.matmul.cuda.native_planner import can_run, offered
from speedtrap.ops.matmul.cuda.planner_library import PLANNER
from speedtrap.ops.matmul.cuda.problem import GATED, LINEAR, NONE, SCALED, Plan, Problem
from speedtrap.ops.matmul.cuda.table import tuned_plans
from speedtrap.ops.matmul.layouts import COL, ROW
from speedtrap.toolchains.native import Binary
from speedtrap.toolchains.nvrtc import HOPPER, Cubin, CubinFamily

ORDERS = {
    NONE: [(ROW, COL), (ROW, ROW), (COL, ROW), (COL, COL)],
    LINEAR: [(ROW, COL), (ROW, ROW)],
    GATED: [(ROW, COL)],
    SCALED: [(ROW, COL)],
}
"""The orders of a and b that each kind of epilogue is built for."""

_HERE = Path(__file__).parent
_FAMILIES = {
    name: CubinFamily(_HERE / f"{name}.cu") for name in ("persistent", "skinny", "reduce", "simt")
}
SIMT_GEMM = _FAMILIES["simt"].get()
REALIGN, SPLIT = (
    CubinFamily(_HERE / f"{name}.cu", _HERE / "lines.cpp").get() for name in ("realign", "split")
)
LISTING = (PLANNER, SIMT_GEMM)
"""For `NativeProgram`: what lists the GEMM's cubins, and one of them."""


@cache
def _cubin(build: bytes) -> Cubin:
    """From a `Build` of ../planner/builds.h."""
    name, *macros = build.decode().split()
    pairs = (macro.split("=") for macro in macros)
    defines = {macro: int(value) if value.isdigit() else value for macro, value in pairs}
    return _FAMILIES[name].get(HOPPER, **defines)


def needs_reduce(problem: Problem, plan: Plan) -> bool:
    """Whether the product goes through fp32 sums in memory, which reduce.cu then finishes."""
    return any(PLANNER.ask("needs_reduce", problem, plan))


def reduce_cubin(problem: Problem) -> Cubin:
    return _cubin(PLANNER.ask("reduce_build", problem))


def cubin_for(problem: Problem, plan: Plan) -> Cubin:
    return _cubin(PLANNER.ask("product_build", problem, plan))


@cache
def _offered_cubins(kind: Problem) -> list[Cubin]:
    return [*dict.fromkeys(cubin_for(kind, plan) for plan in offered(kind))]


def builds_like(problem: Problem) -> list[Cubin]:
    """Every cubin that a product of this kind can come to need, whatever its sizes."""
    kind = problem.kind()
    tuned = [
        cubin_for(other, plan)
        for (_, other), plan in tuned_plans().items()
        if other.kind() == kind and can_run(other, plan)
    ]
    return [
        *_offered_cubins(kind),
        *(it for it in tuned if not it.missing()),
        *([SPLIT, SIMT_GEMM] if kind.dtype == "fp32" else [REALIGN]),
        reduce_cubin(kind),
    ]


def builds_for(
    fusion: str,
    types: Iterable[tuple[str, str]],
    orders: Iterable[tuple[str, str]],
    aux: str = NONE,
) -> list[Binary]:
    """Those of several kinds of product, and the planner. A type is that of a and of c."""
    kinds = [
        Problem(1, 1, 1, 1, dtype, out, *order, fusion, aligned, aux=aux)
        for (dtype, out), order, aligned in product(types, orders, (True, False))
        if aligned or aux == NONE
    ]
    found = dict.fromkeys(cubin for kind in kinds for cubin in builds_like(kind))
    return [*sorted(found, key=lambda cubin: cubin.source.stem != "persistent"), PLANNER]


def all_builds(*fusions: str) -> list[Binary]:
    """Those of an op that has these kinds of epilogue. The first decides the orders of a and b."""
    types = [("fp8" if SCALED in fusions else it, it) for it in FLOATS]
    return [it for fusion in fusions for it in builds_for(fusion, types, ORDERS[fusions[0]])]
