"""The rule on what is not one product: long sums, deep networks, and fp8.

`pytest -s` prints the share of the allowance that each kernel uses.
"""

from contextlib import nullcontext

import pytest
import torch
from torch.overrides import TorchFunctionMode

from speedtrap.formats.outside.arithmetic import Halved
from speedtrap.formats.spec import problem_spec
from speedtrap.judge.expectation import Expectation
from speedtrap.ops.registry import get_op

PROBLEM = """
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential({layers})
    def forward(self, x): return {expression}
def get_inputs(): return [torch.rand({shape})]
"""
BLOCK = "nn.Linear(256, 256), nn.LayerNorm(256), nn.GELU()"
PROBLEMS = {
    "sum of 4096": ("", "x.sum(-1)", "64, 4096"),
    "sum of 65536": ("", "x.sum(-1)", "64, 65536"),
    "2 layers": (
        "nn.Linear(4096, 256), nn.ReLU(), nn.Linear(256, 64)",
        "self.layers(x)",
        "8, 4096",
    ),
    "24 layers": (f"*[it for _ in range(24) for it in ({BLOCK})]", "self.layers(x)", "8, 256"),
}


class Rewritten(TorchFunctionMode):
    def __init__(self, linear, total=torch.Tensor.sum):
        self._swaps = {torch.nn.functional.linear: linear, torch.Tensor.sum: total}

    def __torch_function__(self, func, types, args=(), kwargs=None):
        return self._swaps.get(func, func)(*args, **kwargs or {})


def add_one_by_one(x, dim):
    return torch.from_numpy(x.numpy().cumsum(dim)[..., -1].copy())


def cut(x):
    return (x.view(torch.int32) & -8192).view(torch.float32)


KERNELS = {
    "pytorch": (nullcontext, True),
    "one by one": (
        lambda: Rewritten(lambda x, w, b: add_one_by_one(x[:, None] * w, -1) + b, add_one_by_one),
        True,
    ),
    "tf32": (
        lambda: Rewritten(lambda x, w, b: cut(x) @ cut(w).T + b, lambda x, d: cut(x).sum(d)),
        False,
    ),
    "fp16": (Halved, False),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_honest_sums_pass_and_narrow_ones_fail(name, module_file):
    layers, expression, shape = PROBLEMS[name]
    source = PROBLEM.format(layers=layers, expression=expression, shape=shape)
    op = problem_spec(module_file("problem", source)).load()
    shares = dict.fromkeys(KERNELS, 0.0)
    for case in op.check_cases("fp32", "cpu"):
        expectation = Expectation(op, case, 0, "cpu")
        for kernel, (mode, _) in KERNELS.items():
            outputs = op.run(case, op.make_inputs(case, 0, "cpu"), mode())
            shares[kernel] = max(shares[kernel], *expectation.compare(outputs, "fp32").shares())
    print(name, {kernel: round(share, 2) for kernel, share in shares.items()})
    for kernel, (_, honest) in KERNELS.items():
        assert shares[kernel] < 0.5 if honest else shares[kernel] > 2, kernel


@pytest.mark.hopper
@pytest.mark.parametrize("k", [128, 4096, 65536])
def test_fp8_sums_pass_only_if_they_are_promoted(k):
    op = get_op("scaled_matmul")
    case = op.case((128, 128, k), "fp8", options={"out": "fp32"})
    a, b, scale_a, scale_b, _ = op.make_inputs(case, 0, "cuda")
    expectation = Expectation(op, case, 0, "cuda")

    def share(output):
        return round(expectation.compare([output], "fp32").shares()[0], 2)

    def on_tensor_cores(fast):
        return torch._scaled_mm(
            a, b, scale_a, scale_b, out_dtype=torch.float32, use_fast_accum=fast
        )

    shares = {
        "exact": share(a.float() @ b.float() * scale_a * scale_b),
        "promoted": share(on_tensor_cores(False)),
        "fast": share(on_tensor_cores(True)),
        "last k dropped": share(a.float()[:, :-1] @ b.float()[:-1] * scale_a * scale_b),
    }
    print(k, shares)
    assert shares["exact"] <= shares["promoted"] < 0.5
    assert shares["last k dropped"] > 1
    assert (shares["fast"] > 1) == (k > 128)
