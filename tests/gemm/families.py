"""Runs each family of GEMM kernel once on ragged shapes. The memcheck test runs this."""

import torch

import speedtrap
from speedtrap.ops.linear import training
from speedtrap.ops.matmul.cuda.native_planner import plans
from speedtrap.ops.matmul.cuda.problem import Plan, Tiling
from speedtrap.ops.registry import get_op
from speedtrap.ops.swiglu import training as gated

ANY_PLAN = Plan(Tiling("deferred", 64, 128, consumers=1))


def family(plan):
    return (
        plan.tiling.schedule,
        plan.tiling.swapped,
        plan.tiling.stream_k,
        plan.splits > 1,
        plan.tiling.n % 16,
        plan.tiling.cluster_m * plan.tiling.cluster_n > 1,
    )


def run_each_family(op, *inputs, name="hopper"):
    kernel = (get_op(op) if isinstance(op, str) else op).kernel(name).program.load()
    ((problem, card, *_),) = kernel.with_tuning(ANY_PLAN).steps(inputs).notes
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
    x, weight, wide = ones(70, 520), ones(328, 520), ones(70, 328)
    run_each_family(training.RESIDUAL, x, weight, None, wide)
    run_each_family(training.KEEPING, x, weight, None, "gelu")
    run_each_family(gated.KEEPING, x, ones(656, 520), "silu")
    run_each_family(gated.BACKWARD, wide, weight, ones(70, 1040), "silu")
    for b in (ones(520, 332, dtype=single), ones(331, 520, dtype=single).T):
        run_each_family("matmul", x.float(), b, name="hopper_tf32")
    ends, rows = torch.tensor([3, 3, 50, 299]).cuda(), torch.arange(300).cuda() % 70
    for count in (40, 300):
        weights = ones(4, 656, 520).mT
        speedtrap.grouped_matmul(x, weights, ends.clamp(max=count), rows=rows[:count], gate="silu")
        speedtrap.grouped_matmul(ones(count, 520), weights, ends.clamp(max=count))
    torch.cuda.synchronize()
