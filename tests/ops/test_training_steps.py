"""The steps that are no ops, and so have no cases of their own, against their PyTorch form."""

import pytest
import torch
from library.samples import assert_near, gradients

import speedtrap
from speedtrap.ops.grouped_matmul.routing import steps
from speedtrap.ops.linear_cross_entropy.chunks import rows_per_chunk
from speedtrap.ops.swiglu.gate import GATE, GATES, swiglu_gate

each_dtype = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
on_each_device = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.hopper)]
)


@each_dtype
@pytest.mark.parametrize("activation", GATES)
@pytest.mark.parametrize("cols", [1, 37, 64, 9000])
def test_the_gate(cols, activation, dtype, device):
    both = (4 * torch.randn(5, 2 * cols, device=device)).to(dtype).requires_grad_()

    def ours(x):
        return swiglu_gate(x, activation, kernel=f"{device}_rows")

    def exact(x):
        return GATE.eager(x.double(), activation)

    assert_near(
        [ours(both), gradients(ours, [both])], [exact(both), gradients(exact, [both])], dtype
    )


@on_each_device
@each_dtype
@pytest.mark.parametrize(
    ("tokens", "choices", "experts", "cols"), [(0, 2, 3, 8), (1, 8, 128, 64), (700, 3, 5, 37)]
)
def test_routing(tokens, choices, experts, cols, dtype, device):
    """Some ids are no expert, as where experts are spread over several devices."""
    ids = torch.randint(-1, experts + 1, (tokens, choices), device=device)
    x = torch.randn(tokens, cols, device=device).to(dtype).requires_grad_()
    weights = torch.rand(tokens, choices, device=device, requires_grad=True)
    routed = steps.grouped_matmul_dispatch(x, ids, experts, kernel=f"{device}_rows")
    torch.testing.assert_close(routed, steps.DISPATCH.eager(x, ids, experts), rtol=0, atol=0)

    def ours(x, weights):
        rows, places, *_ = steps.grouped_matmul_dispatch(x, ids, experts)
        return steps.grouped_matmul_combine(2 * rows, places, weights)

    def exact(x, weights):
        return 2 * x.double() * weights.double().sum(1, keepdim=True)

    assert_near(ours(x, weights), exact(x, weights), dtype)
    assert_near(
        [it.to(dtype) for it in gradients(ours, [x, weights])],
        gradients(exact, [x, weights]),
        dtype,
    )


def test_the_fused_loss_never_holds_all_the_logits():
    assert all(rows_per_chunk(rows) <= min(rows // 2 + 128, 4096) for rows in range(1, 70000, 61))


def test_the_fused_loss_keeps_its_gradients_for_a_second_backward_pass(device):
    x, weight = (torch.randn(it, 8, device=device, requires_grad=True) for it in (5, 7))
    labels = torch.arange(5, device=device)
    loss = 3 * speedtrap.linear_cross_entropy(x, weight, labels)
    exact = torch.autograd.grad(
        3 * torch.nn.functional.cross_entropy(x @ weight.T, labels), (x, weight)
    )
    for keep in (True, True, False):
        assert_near(torch.autograd.grad(loss, (x, weight), retain_graph=keep), exact)


def test_a_scaled_float16_loss_loses_no_small_gradients(device):
    x, weight = (torch.randn(it, 8, device=device).half().requires_grad_() for it in (3000, 4000))
    labels, wide = torch.zeros(3000, dtype=torch.long, device=device), (x.double(), weight.double())
    ours = torch.autograd.grad(4096 * speedtrap.linear_cross_entropy(x, weight, labels), weight)[0]
    loss = 4096 * torch.nn.functional.cross_entropy(wide[0] @ wide[1].T, labels)
    assert_near(ours[1:], torch.autograd.grad(loss, wide[1])[0][1:], torch.float16)
