"""Epilogues with an auxiliary matrix, TF32, and grouped products that gather or gate."""

from functools import partial

import pytest
import torch
from gemm.families import ANY_PLAN
from library.samples import assert_near, gradients
from torch.nn import functional

import speedtrap
from speedtrap.ops.grouped_matmul.fused import FUSED
from speedtrap.ops.linear import training
from speedtrap.ops.linear.activations import ACTIVATIONS
from speedtrap.ops.linear.projection import projection
from speedtrap.ops.matmul.cuda.builds import cubin_for
from speedtrap.ops.matmul.cuda.native_planner import plans
from speedtrap.ops.registry import get_op
from speedtrap.ops.swiglu import training as gated
from speedtrap.ops.swiglu.gate import GATE, GATES
from speedtrap.toolchains.parallel import build_ahead

on_hopper = pytest.mark.hopper
each_half = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
# Edges everywhere: one tile, and more tiles than SMs with a K that is short and one that is not.
each_shape = pytest.mark.parametrize(
    "shape", [(13, 72, 200), (2568, 3080, 72), (2300, 2056, 1608)], ids=str
)


def drawn(*shapes, dtype, device="cuda"):
    """Products of the first with the second have a deviation of about 1."""
    torch.manual_seed(0)
    tensors = [torch.randn(it, device=device) for it in shapes]
    tensors[1] /= shapes[0][-1] ** 0.5
    return [it.to(dtype) for it in tensors]


def under_every_plan(op, *inputs, name="hopper"):
    kernel = op.kernel(name).program.load()
    ((problem, card, *_),) = kernel.with_tuning(ANY_PLAN).steps(inputs).notes
    chosen = {it.tiling: it for it in plans(problem, card)}.values()
    build_ahead((cubin_for(problem, it) for it in chosen), "every plan")
    for plan in chosen:
        results = kernel.with_tuning(plan)(*inputs)
        yield results
        for it in results if isinstance(results, tuple) else [results]:
            it.fill_(torch.nan)  # The next plan will be handed this memory.


def gradient_of(function, z, grad):
    z = z.double().requires_grad_()
    return torch.autograd.grad(function(z), z, grad)[0]


@on_hopper
@each_half
@each_shape
@pytest.mark.parametrize("transposed", [False, True])
def test_the_epilogues_of_a_linear_layer(transposed, shape, dtype):
    m, n, k = shape
    x, weight, bias, other = drawn((m, k), (n, k), n, (m, n), dtype=dtype)
    weight = weight.mT.contiguous().mT if transposed else weight
    product = x.double() @ weight.double().T
    for out in under_every_plan(training.RESIDUAL, x, weight, bias, other):
        assert_near(out, product + bias + other, dtype)
    for name in ("gelu", "gelu_tanh", "silu"):
        for both in under_every_plan(training.KEEPING, x, weight, bias, name):
            assert_near(both, (ACTIVATIONS[name](product + bias), product + bias), dtype)
        for out in under_every_plan(training.BACKWARD, x, weight.T, other, name):
            assert_near(out, gradient_of(ACTIVATIONS[name], other, product), dtype)


@on_hopper
@each_half
@each_shape
@pytest.mark.parametrize("gate", GATES)
def test_the_epilogues_of_a_gated_layer(gate, shape, dtype):
    m, n, k = shape
    x, weight, both = drawn((m, k), (2 * n, k), (m, 2 * n), dtype=dtype)
    product = x.double() @ weight.double().T
    for results in under_every_plan(gated.KEEPING, x, weight, gate):
        assert_near(results, (GATE.eager(product, gate), product), dtype)
    exact = gradient_of(lambda z: GATE.eager(z, gate), both, product[:, :n])
    for out in under_every_plan(gated.BACKWARD, x, weight[:n].T.contiguous(), both, gate):
        assert_near(out, exact, dtype)
    if gate == "gelu_tanh" and dtype is torch.bfloat16:
        for out in under_every_plan(gated.WITH_GELU, x, weight):
            assert_near(out, GATE.eager(product, gate), dtype)


@on_hopper
@each_shape
@pytest.mark.parametrize("transposed", [False, True])
def test_tf32_is_exact_on_what_it_can_hold_and_rounds_the_rest(transposed, shape):
    m, n, k = shape
    a, b = drawn((m, k), (k, n), dtype=torch.float32)
    b = b.mT.contiguous().mT if transposed else b
    each = partial(under_every_plan, get_op("matmul"), name="hopper_tf32")
    for out in each(a.sign(), b.sign()):
        assert torch.equal(out.double(), a.sign().double() @ b.sign().double())
    exact = a.double() @ b.double()
    for out in each(a, b):  # Cutting the operands instead would err by 7e-4.
        assert 1e-5 < (out - exact).norm() / exact.norm() < 4e-4


@pytest.mark.parametrize("activation", [None, "gelu"])
@pytest.mark.parametrize("shape", [(2, 600, 328), (328,)], ids=str)
def test_a_residual_is_added_as_plus_would_add_it(shape, activation, device):
    inputs = drawn((2, 600, 136), (328, 136), 328, shape, dtype=torch.bfloat16, device=device)
    inputs = [it.requires_grad_() for it in inputs]

    def ours(x, weight, bias, residual):
        return speedtrap.linear(x, weight, bias, activation=activation, residual=residual)

    def apart(x, weight, bias, residual):
        return speedtrap.linear(x, weight, bias, activation=activation) + residual

    assert torch.equal(ours(*inputs), apart(*inputs))
    assert_near(gradients(ours, inputs), gradients(apart, inputs), torch.bfloat16)


@pytest.mark.parametrize("is_gated", [False, True])
def test_an_mlp_that_keeps_its_activations_input_has_two_right_derivatives(is_gated, device):
    dtype = torch.float32 if device == "cpu" else torch.float16
    m, hidden = (24, 16) if device == "cpu" else (2048, 1024)
    shapes = (m, 64), (hidden * (1 + is_gated), 64), (64, hidden)
    inputs = drawn(*shapes, dtype=dtype, device=device)
    inputs[2] /= hidden**0.5
    inputs = [it.requires_grad_() for it in inputs]

    def ours(x, first, second):
        if is_gated:
            (out, z), step = gated.swiglu_keeping(x, first, "silu"), gated.BACKWARD
        else:
            (out, z), step = training.linear_keeping(x, first, None, "silu"), training.BACKWARD
        return projection(out, second, None, z, "silu", step)

    def exact(x, first, second):
        z = x.double() @ first.double().T
        return (GATE.eager(z, "silu") if is_gated else functional.silu(z)) @ second.double().T

    def curvature(function):
        def slopes(*inputs):
            found = torch.autograd.grad(function(*inputs).mean(1).sum(), inputs, create_graph=True)
            return torch.cat([it.flatten() for it in found])

        return slopes

    assert_near(gradients(ours, inputs), gradients(exact, inputs), dtype)
    assert_near(gradients(curvature(ours), inputs), gradients(curvature(exact), inputs), dtype)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("count", [9, 3000])
@pytest.mark.parametrize(("gathers", "gate"), [(True, None), (True, "silu"), (False, "gelu_tanh")])
def test_a_grouped_product_gathers_and_gates(gathers, gate, count, transposed, device):
    n, dtype = (48, torch.float32) if device == "cpu" else (2576, torch.bfloat16)
    x, weights = drawn((700 if gathers else count, 136), (5, n, 136), dtype=dtype, device=device)
    weights = weights.mT if transposed else weights.mT.contiguous()
    ends = (torch.tensor([0.1, 0.1, 0.15, 0.8, 0.9], device=device) * count).int()
    rows = torch.randint(700, (count,), device=device) if gathers else None

    def ours(x, weights):
        return speedtrap.grouped_matmul(x, weights, ends, rows=rows, gate=gate)

    def exact(x, weights):
        out = get_op("grouped_matmul").eager(
            (x[rows] if gathers else x).double(), weights.double(), ends
        )
        return GATE.eager(out, gate) if gate else out

    assert_near(ours(x, weights), exact(x, weights), dtype)
    if device == "cuda":
        assert torch.equal(ours(x, weights), FUSED.call("hopper", x, weights, ends, rows, gate))
    inputs = [x.requires_grad_(), weights.requires_grad_()]
    assert_near(gradients(ours, inputs), gradients(exact, inputs), dtype)


@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_bad_gate_is_named(requires_grad):
    x, ends = torch.ones(4, 8, requires_grad=requires_grad), torch.tensor([4])
    with pytest.raises(speedtrap.SpeedtrapError, match="unknown gate"):
        speedtrap.grouped_matmul(x, torch.ones(1, 8, 6), ends, gate="tanh")
    with pytest.raises(speedtrap.SpeedtrapError, match="two equal halves"):
        speedtrap.grouped_matmul(x, torch.ones(1, 8, 5), ends, gate="silu")
