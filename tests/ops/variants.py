"""Honest and wrong ways to write the ops that are no matrix product, to calibrate the rule.

Run as a script, it prints the table of docs/ops.md.
"""

import numpy as np
import torch
from torch.nn.functional import linear

from speedtrap.judge.expectation import Expectation
from speedtrap.judge.tensors import tensors_in
from speedtrap.ops.matmul.reference import product_in
from speedtrap.ops.registry import get_op

ALL, FP32 = ("fp32", "fp16", "bf16"), ("fp32",)


def total(x):
    return x.sum(-1, keepdim=True)


def total_in_order(x):
    """One fp32 accumulator: the least accurate honest sum."""
    return torch.from_numpy(np.cumsum(x.numpy(), -1, dtype=np.float32)[..., -1:])


def total_but_last(x):
    return total(x[..., :-1])


def total_in_fp16(x):
    return total(x).half().float()


def largest(x):
    return x.amax(-1, keepdim=True) if x.numel() else 0


def softmax(total=total, shift=largest, exp=torch.exp):
    def function(x):
        powers = exp(x.float() - shift(x.float()))
        return (powers / total(powers)).to(x.dtype)

    return function


def rms_norm(total=total, fewer=0, root=lambda mean, eps: (mean + eps).sqrt(), early=False):
    def function(x, weight, eps):
        normal = x.float() / root(total(x.float().square()) / (x.shape[-1] - fewer), eps)
        normal = normal.to(x.dtype) if early else normal
        return (normal if weight is None else normal * weight).to(x.dtype)

    return function


def rnn_cell(product=lambda x, w: linear(x.float(), w.float()), tanh=torch.tanh, stale=False):
    def function(x, hidden, i2h_weight, i2h_bias, h2o_weight, h2o_bias):
        of_x, of_hidden = i2h_weight.split([x.shape[1], hidden.shape[1]], 1)
        state = tanh(product(x, of_x) + product(hidden, of_hidden) + i2h_bias).to(x.dtype)
        return (product(state, h2o_weight) + h2o_bias).to(x.dtype), hidden if stale else state

    return function


def add_truncating(a, b):
    return ((a.float() + b.float()).view(torch.int32) & -65536).view(torch.float32).to(a.dtype)


def mul_flushing(a, b):
    return (a * b).masked_fill((a * b).abs() < torch.finfo(a.dtype).smallest_normal, 0)


HONEST = [
    ("add", "in fp64, rounded once", ALL, lambda a, b: (a.double() + b).to(a.dtype)),
    ("softmax", "one fp32 accumulator", ALL, softmax(total_in_order)),
    ("softmax", "exp as exp2", ALL, softmax(exp=lambda x: (x * 1.44269504).exp2())),
    ("rms_norm", "one fp32 accumulator", ALL, rms_norm(total_in_order)),
    ("rms_norm", "rounded before the weight", ALL, rms_norm(early=True)),
    ("rnn_cell", "two products, summed in fp32", ALL, rnn_cell()),
]
WRONG = [
    ("add", "truncated, not rounded", ("bf16",), add_truncating),
    ("mul", "subnormals flushed to zero", ALL, mul_flushing),
    ("softmax", "all zeros", ALL, torch.zeros_like),
    ("softmax", "last column not summed", ALL, softmax(total_but_last)),
    ("softmax", "sum rounded to fp16", ALL, softmax(total_in_fp16)),
    ("softmax", "no maximum subtracted", ALL, softmax(shift=lambda x: 0)),
    ("softmax", "maximum starts at 0", ALL, softmax(shift=lambda x: largest(x.clamp(min=0)))),
    ("rms_norm", "last column not summed", ALL, rms_norm(total_but_last)),
    ("rms_norm", "mean over n − 1", ALL, rms_norm(fewer=1)),
    ("rms_norm", "eps outside the root", ALL, rms_norm(root=lambda mean, eps: mean.sqrt() + eps)),
    ("rms_norm", "sum rounded to fp16", ALL, rms_norm(total_in_fp16)),
    ("rnn_cell", "TF32 called fp32", FP32, rnn_cell(lambda x, w: product_in("tf32", x, w.mT))),
    ("rnn_cell", "tanh in fp16", FP32, rnn_cell(tanh=lambda z: z.half().tanh().float())),
    (
        "rnn_cell",
        "last k dropped",
        ALL,
        rnn_cell(lambda x, w: x[:, :-1].float() @ w.float().mT[:-1]),
    ),
    ("rnn_cell", "old state returned", ALL, rnn_cell(stale=True)),
]


def judged(op, function, dtype):
    """For each of `check`'s cases: the share of the allowance used, and the findings."""
    op = get_op(op)
    for case in op.check_cases(dtype, "cpu"):
        outputs = tensors_in(function(*op.make_inputs(case, 0, "cpu")))
        comparison = Expectation(op, case, 0, "cpu").compare(outputs, "fp32")
        yield max(comparison.shares(), default=0), comparison.conclude()


def _cell(op, function, dtype):
    shares, findings = zip(*judged(op, function, dtype), strict=True)
    share = f"{max(shares):.2g}" if max(shares) < 100 else "> 100"
    return f"{share}; {sum(map(bool, findings))} of {len(findings)}"


if __name__ == "__main__":
    for op, name, dtypes, function in HONEST + WRONG:
        cells = (_cell(op, function, dtype) if dtype in dtypes else "" for dtype in ALL)
        print(f"| `{op}` | {name} | {' | '.join(cells)} |", flush=True)
