"""The judge on gradients that are rounded as real kernels round them, and on wrong ones."""

from functools import partial

import pytest
import torch
from attention import naive

from speedtrap.formats.gradients.library_op import WithGradients
from speedtrap.judge.expectation import Expectation
from speedtrap.ops.registry import get_op


class Fused(torch.autograd.Function):
    """`softmax(scores) @ v` with FlashAttention's roundings, for fp32 scores and 16-bit values."""

    @staticmethod
    def forward(ctx, scores, v):
        weights = scores.softmax(-1)
        out = (weights.to(v.dtype).float() @ v.float()).to(v.dtype)
        ctx.save_for_backward(weights, v, out)
        return out

    @staticmethod
    def backward(ctx, grad):
        weights, v, out = ctx.saved_tensors
        grad = grad.float()
        of_scores = weights * (grad @ v.float().mT - (grad * out).sum(-1, keepdim=True))
        return of_scores.to(v.dtype).float(), (weights.to(v.dtype).float().mT @ grad).to(v.dtype)


def fused_sequence(q, k, v, causal, scale, window, softcap, slope=True):
    k, v = (x.repeat_interleave(len(q) // len(x), 0) for x in (k.float(), v))
    scores = q.float() @ k.mT * (scale or q.shape[-1] ** -0.5)
    if softcap:
        capped = softcap * (scores / softcap).tanh()
        scores = capped if slope else scores + (capped - scores).detach()
    hidden, sees_none = naive.hidden_keys(scores, causal, window)
    return Fused.apply(scores.masked_fill(hidden & ~sees_none, -torch.inf), v) * ~sees_none


def findings(name, case):
    op, case = WithGradients(get_op(name)), case.but(direction="backward")
    function = op.bind(getattr(naive, name), case, "cpu", op.hints(case, "cpu"))
    gradients = function(*op.make_inputs(case, 0, "cpu"))
    return Expectation(op, case, 0, "cpu").compare(gradients, "fp32").conclude()


@pytest.mark.parametrize("sequence", [naive.one_sequence, fused_sequence])
@pytest.mark.parametrize("name", ["attention", "packed_attention"])
def test_honest_roundings_pass(name, sequence, monkeypatch):
    monkeypatch.setattr(naive, "one_sequence", sequence)
    for case in get_op(name).check_cases("bf16", "cpu"):
        if case.distribution in ("normal", "peaked") and min(case.shape.values()):
            assert findings(name, case) == [], case


def test_a_gradient_without_the_slope_of_the_cap_fails(monkeypatch):
    monkeypatch.setattr(naive, "one_sequence", partial(fused_sequence, slope=False))
    case = get_op("attention").case((2, 2, 1, 100, 100, 64), "bf16", options={"softcap": 3.0})
    assert "the gradient of `q`" in findings("attention", case)[0].message


@pytest.mark.parametrize("sequence", [naive.one_sequence, fused_sequence])
@pytest.mark.parametrize("upstream", ["transposed", "stepped", "broadcast"])
def test_heads_that_share_keys_may_round_their_shares(upstream, sequence, monkeypatch):
    """Under a broadcast gradient no other rounding is left in dv, since all its terms agree."""
    monkeypatch.setattr(naive, "one_sequence", sequence)
    case = get_op("attention").case((1, 24, 1, 257, 1000, 128), "bf16", options={"causal": True})
    assert findings("attention", case.but(upstream=upstream)) == []
