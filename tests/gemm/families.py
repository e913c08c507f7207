"""Runs each family of GEMM kernel once on ragged shapes. The memcheck test runs this."""

import torch

from speedtrap.ops.matmul.cuda.native_planner import plans
from speedtrap.ops.registry import get_kernel


def family(plan):
    return plan.tiling.schedule, plan.tiling.swapped, plan.tiling.stream_k, plan.splits > 1


def run_each_family(op, *inputs):
    kernel = get_kernel(op, "hopper").program.load()
    ((problem, card, *_),) = kernel.steps(inputs).notes
    for plan in {family(it): it for it in plans(problem, card)}.values():
        kernel.with_tuning(plan)(*inputs)


def ones(*shape, dtype=torch.bfloat16):
    return torch.ones(shape, device="cuda").to(dtype)


if __name__ == "__main__":
    half, single, eighth = torch.bfloat16, torch.float32, torch.float8_e4m3fn
    run_each_family("matmul", ones(70, 520), ones(328, 520).T)
    run_each_family("matmul", ones(70, 520), ones(520, 328))
    run_each_family("matmul", ones(70, 517), ones(517, 331))
    run_each_family("linear", ones(70, 520), ones(328, 520), ones(328), "gelu")
    run_each_family("swiglu", ones(70, 520), ones(656, 520))
    run_each_family("matmul", ones(70, 517, dtype=single), ones(517, 331, dtype=single))
    operands = ones(70, 528, dtype=eighth), ones(328, 528, dtype=eighth).T
    scales = ones(70, 1, dtype=single), ones(1, 328, dtype=single)
    run_each_family("scaled_matmul", *operands, *scales, half)
    torch.cuda.synchronize()
