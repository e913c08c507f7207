"""Chooses a plan for a problem."""

from speedtrap.ops.matmul.cuda.problem import SKINNY, Plan, Problem, Tiling


def plan_for(problem: Problem, device: int) -> Plan:
    if problem.dtype in ("fp32", "fp8"):
        return Plan(Tiling("promoted", 256, 128, 1, 2))
    if problem.m <= 64 and problem.a_order == "row":
        return Plan(Tiling(SKINNY, 16, 64), 2)
    return Plan(Tiling("deferred", 128, 256, 2, 1))
