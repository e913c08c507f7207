"""Results and gradients of the attention ops on each device, against the definition."""

import math

import pytest
import torch
from attention import naive
from support import findings_of

import speedtrap
from speedtrap.ops.attention import plain, reference
from speedtrap.ops.registry import get_op

pytestmark = pytest.mark.filterwarnings("ignore:.*no kernel of ours takes")

OPS = ["attention", "packed_attention", "paged_attention"]


def call(op, inputs):
    given = dict(zip(op.input_names, inputs, strict=True))
    return op.function(**given)


def result_and_gradients(function, inputs, dtype):
    leaves = [x.detach().to(dtype).requires_grad_() for x in inputs[:3]]
    out = function([*leaves, *inputs[3:]])
    draw = torch.Generator().manual_seed(1)
    grad = torch.randn(out.shape[::-1], generator=draw).bfloat16().to(out)
    grad = grad.permute(*range(out.dim())[::-1])
    return [out.detach(), *torch.autograd.grad(out, leaves, grad, materialize_grads=True)]


def assert_as_good_as_unfused(op, case, device):
    inputs, definition = op.make_inputs(case, 0, device), getattr(naive, op.name)
    dtype = inputs[0].dtype
    got = result_and_gradients(lambda it: call(op, it), inputs, dtype)
    exact, peer = (
        result_and_gradients(lambda it: definition(*it), inputs, it)
        for it in (torch.float64, dtype)
    )
    for name, x, y, z in zip(("out", "dq", "dk", "dv"), got, exact, peer, strict=True):
        # Where terms cancel, a gradient keeps the rounding of the saved output, at their size.
        terms = max(float(it.detach().nan_to_num().abs().max()) for it in inputs[:2])
        cancelling = case.distribution != "normal" or 1 in (
            case.shape["keys"],
            case.options.get("window"),
        )
        floor = max(torch.finfo(dtype).eps, 4e-6) * (
            4 * y.abs().max() + terms * cancelling * (name in ("dq", "dk"))
        )
        (largest, rms), (its_largest, its_rms) = (
            (float((it - y).abs().max()), float((it - y).square().mean().sqrt())) for it in (x, z)
        )
        assert largest <= 3 * its_largest + float(floor), f"{name} of {case}"
        assert rms <= 2 * its_rms + float(floor) / 16, f"{name} of {case}"


def modest_cases(op, dtype, device):
    """Those that the definition can hold whole, and that have something to differentiate."""
    sizes = ("batch", "heads", "queries", "keys")
    return [it for it in op.check_cases(dtype, device) if 0 < math.prod(it.sizes(*sizes)) < 1 << 27]


@pytest.mark.parametrize("name", OPS)
def test_the_last_resort(name):
    op = get_op(name)
    for case in modest_cases(op, "fp32", "cpu"):
        assert_as_good_as_unfused(op, case, "cpu")


@pytest.mark.hopper
@pytest.mark.filterwarnings("error:.*falls back")
@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("dtype", ["bf16", "fp16"])
@pytest.mark.parametrize("name", OPS[:2])
@pytest.mark.long(50)
def test_our_kernels(name, dtype, deterministic, monkeypatch):
    monkeypatch.setattr(torch, "are_deterministic_algorithms_enabled", lambda: deterministic)
    op = get_op(name)
    for case in modest_cases(op, dtype, "cuda"):
        assert_as_good_as_unfused(op, case, "cuda")


@pytest.mark.parametrize("name", OPS)
def test_long_calls_are_worked_out_in_parts(name, monkeypatch):
    monkeypatch.setattr(plain, "_MOST_SCORES", 1 << 12)
    monkeypatch.setattr(reference, "_AT_ONCE", 1 << 12)
    monkeypatch.setitem(reference._WHOLE_SCORES, "cpu", 1 << 12)
    op = get_op(name)
    options = {"lengths": "mixed", "causal": True, "softcap": 4.0}
    case = op.case((4, 4, 2, 90, 120, 16), "fp32", options=options)
    assert_as_good_as_unfused(op, case, "cpu")
    assert findings_of(getattr(naive, name), name, case, "cpu") == []
    assert findings_of(lambda *it: getattr(naive, name)(*it) * 1.001, name, case, "cpu")


def sees_one_ahead(q, k, v, causal, *rest):
    longer = (torch.cat([x, x[:, :, -1:]], 2) if causal else x for x in (k, v))
    return naive.attention(q, *longer, causal, *rest)


def drops_the_last_key(q, k, v, *rest):
    return naive.attention(q, k[:, :, :-1], v[:, :, :-1], *rest)


def ignores_the_range(q, k, v, *rest):
    return naive.attention(q, k.nan_to_num(), v.nan_to_num(), *rest[:-1])


def interleaves_the_heads(q, k, v, *rest):
    return naive.attention(q, *(x.repeat(1, q.shape[1] // x.shape[1], 1, 1) for x in (k, v)), *rest)


@pytest.mark.parametrize(
    ("wrong", "options"),
    [
        (sees_one_ahead, {"causal": True}),
        (drops_the_last_key, {}),
        (ignores_the_range, {"lengths": "mixed"}),
        (interleaves_the_heads, {}),
    ],
)
def test_the_rule_fails_the_usual_bugs_at_a_long_length(wrong, options):
    op = get_op("attention")
    probes = op.probes(op.case((1, 4, 2, 512, 4096, 32), "bf16", options=options))

    def in_fp32(function):
        return lambda q, k, v, *rest: function(q.float(), k.float(), v.float(), *rest).bfloat16()

    assert any(findings_of(in_fp32(wrong), "attention", it, "cpu") for it in probes)
    assert findings_of(in_fp32(naive.attention), "attention", probes[1], "cpu") == []


@pytest.mark.parametrize("grad", [False, True])
def test_the_result_lies_in_memory_as_q_does(device, grad):
    x = torch.randn(2, 40, 3, 4, 64, device=device).bfloat16().requires_grad_(grad)
    q, k, v = (it.transpose(1, 2) for it in x.unbind(2))
    assert speedtrap.attention(q, k, v).transpose(1, 2).is_contiguous()
    assert speedtrap.attention(q.contiguous(), k, v).is_contiguous()
    torch.compiler.reset()
    compiled = torch.compile(lambda *it: speedtrap.attention(*it) * 2, fullgraph=True)
    assert torch.equal(compiled(q, k, v), speedtrap.attention(q, k, v) * 2)


def test_keys_shared_by_expanding(device):
    q = torch.randn(2, 4, 200, 64, device=device).bfloat16()
    k = torch.randn(1, 1, 300, 64, device=device).bfloat16().expand(2, 4, 300, 64)
    copy = k.contiguous()
    assert torch.equal(speedtrap.attention(q, k, k), speedtrap.attention(q, copy, copy))


def test_the_work_of_a_case_is_what_its_queries_see():
    op = get_op("attention")
    case = op.case((1, 1, 1, 3, 5, 8), "bf16", options={"causal": True, "window": 2})
    assert (op.flops(case), op.bytes(case)) == (4 * 8 * 6, 2 * 8 * 2 * (3 + 4))
    assert op.flops(case.but(options={"causal": True})) == 4 * 8 * (3 + 4 + 5)
