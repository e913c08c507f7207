"""Runs each family of GEMM kernel once on ragged shapes. The memcheck test runs this."""

import torch

from speedtrap.ops.matmul.cuda import gemm, menu
from speedtrap.ops.matmul.cuda.card import card_of


def family(plan):
    return plan.tiling.schedule, plan.tiling.swapped, plan.tiling.relayed, plan.splits > 1


def run_each_family(a, b, n, dtype, epilogue=gemm.PLAIN):
    c = a.new_empty(len(a), n, dtype=dtype)
    problem = gemm.describe(a, b, c, epilogue)
    plans = menu.plans(problem, card_of(0))
    for plan in {family(it): it for it in plans}.values():
        gemm.launcher(a, b, c, problem, plan)(a, b, c, epilogue)


def ones(*shape, dtype=torch.bfloat16):
    return torch.ones(shape, device="cuda").to(dtype)


if __name__ == "__main__":
    half, single, eighth = torch.bfloat16, torch.float32, torch.float8_e4m3fn
    run_each_family(ones(70, 520), ones(328, 520).T, 328, half)
    run_each_family(ones(70, 520), ones(520, 328), 328, half)
    run_each_family(ones(70, 517), ones(517, 331), 331, half)
    run_each_family(ones(70, 520), ones(328, 520).T, 328, half, gemm.Epilogue(ones(328), "gelu"))
    run_each_family(ones(70, 520), ones(656, 520).T, 328, half, gemm.Epilogue(gated=True))
    run_each_family(ones(70, 517, dtype=single), ones(517, 331, dtype=single), 331, single)
    scales = gemm.Epilogue(scales=(ones(70, dtype=single), ones(328, dtype=single)))
    run_each_family(ones(70, 528, dtype=eighth), ones(328, 528, dtype=eighth).T, 328, half, scales)
    torch.cuda.synchronize()
