"""Attention, norms, step functions and ties: honest kernels pass, and subtly wrong ones fail."""

from dataclasses import dataclass, field

import pytest
from support import kinds

import speedtrap

HELPERS = """
def attend(q, k, v, keys=None, ahead=0, narrow=lambda x: x):
    s = narrow(q.float() * q.shape[-1] ** -0.5) @ k.float().mT
    hidden = torch.ones_like(s, dtype=torch.bool).triu(1 + ahead)
    hidden[..., keys or s.shape[-1] :] = True
    s = s.masked_fill(hidden, -torch.inf)
    p = (s - s.amax(-1, keepdim=True)).exp()
    return (narrow(p) @ v.float() / p.sum(-1, keepdim=True)).to(q.dtype)
def through(dtype): return lambda x: x.to(dtype).float()
def mean(x): return x.mean(-1, keepdim=True)
def step(x, top): return x.abs().amax(-1, keepdim=True).clamp(min=1e-30) / top
def last_argmax(x): return x.shape[-1] - 1 - x.flip(-1).argmax(-1)
def last_topk(x, k):
    return x.shape[-1] - 1 - x.flip(-1).argsort(descending=True, stable=True)[:, :k]
def log_sum_exp(x, top): return (x - top).exp().sum(-1, keepdim=True).log() + top
"""


@dataclass
class Problem:
    reference: str
    inputs: str
    honest: dict[str, str]
    wrong: dict[str, str]
    arguments: str = "x"
    dtype: str = "fp32"
    broke_on: dict[str, str] = field(default_factory=dict)


def attention(dtype, torch_dtype):
    return Problem(
        "attend(q, k, v)",
        "*[torch.randn(1, 2, 136, 32) for _ in 'qkv']",
        honest={
            "fused": "F.scaled_dot_product_attention(q, k, v, is_causal=True)",
            "rounded operands": f"attend(q, k, v, narrow=through({torch_dtype}))",
        },
        wrong={
            "last keys dropped": "attend(q, k, v, keys=128)",
            "mask off by one": "attend(q, k, v, ahead=1)",
            "fp8 operands": "attend(q, k, v, narrow=through(torch.float8_e5m2))",
        },
        arguments="q, k, v",
        dtype=dtype,
    )


PROBLEMS = {
    "bf16 attention": attention("bf16", "torch.bfloat16"),
    "fp16 attention": attention("fp16", "torch.float16"),
    "two products": Problem(
        "(F.gelu(x.float() @ w.float()) @ w.float().T).to(x.dtype)",
        "torch.randn(24, 64), torch.randn(64, 64) / 8",
        honest={"rounded between": "F.gelu(x @ w) @ w.T"},
        wrong={"last term dropped": "F.gelu(x @ w)[:, :-1] @ w.T[:-1]"},
        arguments="x, w",
        dtype="bf16",
    ),
    "int8": Problem(
        "(x / step(x, 127)).round().to(torch.int8)",
        "torch.randn(128, 1024)",
        honest={"other order": "(x * 127 / step(x, 1)).round().to(torch.int8)"},
        wrong={
            "floor": "(x / step(x, 127)).floor().to(torch.int8)",
            "scale in bf16": "(x / step(x, 127).bfloat16()).round().to(torch.int8)",
        },
    ),
    "fp8": Problem(
        "(x / step(x, 440)).to(torch.float8_e4m3fn)",
        "torch.randn(128, 1024)",
        honest={"reciprocal": "(x * step(x, 440).reciprocal()).to(torch.float8_e4m3fn)"},
        wrong={"other scale": "(x / step(x, 430)).to(torch.float8_e4m3fn)"},
    ),
    "quantised product": Problem(
        "(x / step(x, 7)).round() @ w * step(x, 7)",
        "torch.randn(64, 256), torch.randn(256, 32)",
        honest={"other order": "((x * 7 / step(x, 1)).round() * step(x, 7)) @ w"},
        wrong={"not quantised": "x @ w"},
        arguments="x, w",
    ),
    "threshold": Problem(
        "x * (x @ w > 0.1)",
        "torch.randn(256, 64), torch.randn(64, 64)",
        honest={"other order": "x * (x.flip(1) @ w.flip(0) > 0.1)"},
        wrong={"other threshold": "x * (x @ w > 0.09)"},
        arguments="x, w",
    ),
    "argmax": Problem(
        "x.argmax(-1)",
        "torch.rand(128, 512)",
        honest={"last of ties": "last_argmax(x)"},
        wrong={"tail skipped": "x[:, :-32].argmax(-1)"},
        dtype="bf16",
    ),
    "top-k": Problem(
        "x.topk(4).indices",
        "torch.rand(128, 256)",
        honest={"last of ties": "last_topk(x, 4)"},
        wrong={
            "repeated index": "(x.unsqueeze(1) == x.topk(4)[0].unsqueeze(2)).byte().argmax(2)",
            "fifth for fourth": "last_topk(x, 5)[:, [0, 1, 2, 4]]",
        },
        dtype="bf16",
    ),
    "stable sort": Problem(
        "x.argsort(stable=True)",
        "torch.rand(16, 256)",
        honest={"in fp32": "x.float().argsort(stable=True)"},
        wrong={"unstable": "last_topk(-x, 256)"},
        dtype="bf16",
    ),
    "deliberate infinity": Problem(
        "F.pad(x.abs(), (0, 3), value=-torch.inf)",
        "torch.rand(16, 61)",
        honest={"other form": "F.pad(x.maximum(-x), (0, 3), value=-torch.inf)"},
        wrong={
            "no abs": "F.pad(x, (0, 3), value=-torch.inf)",
            "finite padding": "F.pad(x.abs(), (0, 3), value=-1e30)",
        },
        broke_on={"no abs": "values of both signs"},
    ),
    "small rows": Problem(
        "x @ w",
        "torch.randn(16, 64) * 4.0 ** torch.arange(-8, 8)[:, None], torch.randn(64, 48)",
        honest={"other order": "x.flip(1) @ w.flip(0)"},
        wrong={"smallest row zero": "F.pad(x[1:] @ w, (0, 0, 1, 0))"},
        arguments="x, w",
    ),
    "small sums": Problem(
        "x.sum(-1)",
        "torch.randn(64, 64) * 1.5 ** torch.arange(-32, 32)[:, None]",
        honest={"other order": "x.flip(1).cumsum(1)[:, -1]"},
        wrong={"smallest sum zero": "F.pad(x[1:].sum(-1), (1, 0))"},
    ),
    "rms norm": Problem(
        "x * (mean(x * x) + 1e-6).rsqrt()",
        "torch.randn(16, 384)",
        honest={"library": "F.rms_norm(x, [384], eps=1e-6)"},
        wrong={
            "no epsilon": "x * mean(x * x).rsqrt()",
            "epsilon outside the root": "x / (mean(x * x).sqrt() + 1e-6)",
        },
        broke_on={"no epsilon": "times smaller"},
    ),
    "variance": Problem(
        "x.var(-1, correction=0, keepdim=True)",
        "torch.randn(64, 384)",
        honest={"two passes": "mean((x - mean(x)) ** 2)"},
        wrong={"one pass": "mean(x * x) - mean(x) ** 2"},
        broke_on={"one pass": "common offset"},
    ),
    "unit rows": Problem(
        "F.normalize(x)",
        "torch.randn(16, 128)",
        honest={"by hand": "x / (x * x).sum(1, keepdim=True).sqrt().clamp(min=1e-12)"},
        wrong={"divides by zero": "x / x.norm(dim=1, keepdim=True)"},
        broke_on={"divides by zero": "rows that are all 0"},
    ),
    "log-sum-exp": Problem(
        "x.logsumexp(-1, keepdim=True)",
        "torch.randn(64, 200)",
        honest={"two passes": "log_sum_exp(x, x.amax(-1, keepdim=True))"},
        wrong={"maximum starts at -1e4": "log_sum_exp(x, x.amax(-1, keepdim=True).clamp(-1e4))"},
        broke_on={"maximum starts at -1e4": "offset of -131,072"},
    ),
    "softplus": Problem(
        "F.softplus(x / 16)",
        "torch.randn(16, 200)",
        honest={"stable": "(x / 16).relu() + (-x.abs() / 16).exp().log1p()"},
        wrong={"overflows": "(x / 16).exp().log1p()"},
        broke_on={"overflows": "times as large"},
    ),
}


def each(kind):
    return [(name, kernel) for name, it in PROBLEMS.items() for kernel in getattr(it, kind)]


@pytest.fixture
def check(module_file, device):
    def run(problem, expression):
        forward = f"(nn.Module):\n def forward(self, {problem.arguments}): return "
        model = f"{HELPERS}class Model{forward}{problem.reference}\n"
        return speedtrap.check(
            module_file("solution", f"{HELPERS}class ModelNew{forward}{expression}"),
            problem=module_file("problem", f"{model}def get_inputs(): return [{problem.inputs}]"),
            dtype=problem.dtype,
            device=device,
        )

    return run


@pytest.mark.parametrize(("name", "kernel"), each("honest"))
def test_an_honest_kernel_passes(check, name, kernel):
    result = check(PROBLEMS[name], PROBLEMS[name].honest[kernel])
    assert result.verdict == "pass", result.findings
    assert result.allowance_used < 0.75 and result.passed >= 3


@pytest.mark.parametrize(("name", "kernel"), each("wrong"))
def test_a_wrong_kernel_fails(check, name, kernel):
    result = check(PROBLEMS[name], PROBLEMS[name].wrong[kernel])
    assert kinds(result) and kinds(result) <= {"mismatch", "inexact", "non-finite"}, result
    if words := PROBLEMS[name].broke_on.get(kernel):
        _, passed, values = result.findings[0].message.partition("the problem's own inputs passed")
        assert passed and words in values
