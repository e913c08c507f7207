"""softmax and rms_norm on a GPU, at lengths that take clusters and blocks of every size."""

import pytest
import torch
from torch.nn import functional

import speedtrap

LENGTHS = [round(4100 * 1.09**it / 8) * 8 for it in range(58)]
"""From one small block to beyond what a cluster holds."""


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("op", ["softmax", "rms_norm"])
def test_each_element_is_rounded_once(op, dtype):
    torch.manual_seed(0)
    # More than fits the registers at once, so that later rows are prefetched.
    memory = (torch.randn(8_000_000, device="cuda") * 2).to(dtype)
    for index, length in enumerate(LENGTHS):
        for offset, cols in ((0, length), (0, length + 1 + index % 7), (1 + index % 3, length)):
            rows = (len(memory) - offset) // cols
            x, weight = memory[offset:][: rows * cols].view(rows, cols), memory[:cols]
            if op == "softmax":
                found, exact = speedtrap.softmax(x), x.double().softmax(-1)
            else:
                found = speedtrap.rms_norm(x, weight)
                exact = functional.rms_norm(x.double(), [cols], weight.double(), 1e-6)
            right = (found - exact).abs() <= exact.abs() * (torch.finfo(dtype).eps / 2 + 1e-5)
            assert right.all(), f"{rows}x{cols} at {offset}: {(~right).nonzero()[:5].tolist()}"
