"""fp8 inputs fit none of the samples that the other ops share."""

import pytest
import torch
from library.samples import assert_near, gradients

import speedtrap

scales = pytest.mark.parametrize("shapes", [((), ()), ((32, 1), (48,))], ids=["tensor", "row"])


def operands(shapes, device, seed=0):
    torch.manual_seed(seed)
    a, b = (torch.randn(size, 64, device=device).to(torch.float8_e4m3fn) for size in (32, 48))
    return a, b.mT, *(torch.rand(shape, device=device) + 0.5 for shape in shapes)


def exact(a, b, scale_a, scale_b):
    return a.double() @ b.double() * scale_a * scale_b


@scales
def test_values_by_every_way_in(shapes, device):
    inputs = operands(shapes, device)
    compiled = torch.compile(speedtrap.scaled_matmul, fullgraph=True)
    cast = torch.autocast(device, torch.float16)(speedtrap.scaled_matmul)
    for function in (speedtrap.scaled_matmul, torch.ops.speedtrap.scaled_matmul, compiled, cast):
        assert_near(function(*inputs), exact(*inputs), torch.bfloat16)
        assert_near(function(*inputs, out_dtype=torch.half), exact(*inputs), torch.half)


@scales
def test_gradients(shapes, device):
    inputs = [x.requires_grad_() for x in operands(shapes, device)]
    pairs = zip(gradients(speedtrap.scaled_matmul, inputs), gradients(exact, inputs), strict=True)
    for (got, expected), x in zip(pairs, inputs, strict=True):
        assert (got.shape, got.dtype) == (x.shape, x.dtype)
        assert (got.float() - expected.float()).norm() < 0.05 * expected.float().norm()


@scales
def test_opcheck(shapes, device):
    a, b, *factors = operands(shapes, device)
    inputs = (a, b, *(x.requires_grad_() for x in factors))
    # Not test_schema: it compares inputs with torch.allclose, which takes no fp8.
    utils = ("test_autograd_registration", "test_faketensor", "test_aot_dispatch_dynamic")
    torch.library.opcheck(torch.ops.speedtrap.scaled_matmul, inputs, test_utils=utils)


@pytest.mark.gpu
def test_cuda_graph():
    inputs, fresh = (operands(((), ()), "cuda", seed) for seed in (0, 1))
    speedtrap.scaled_matmul(*inputs)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = speedtrap.scaled_matmul(*inputs)
    for x, new in zip(inputs, fresh, strict=True):
        x.copy_(new)
    graph.replay()
    assert_near(out, exact(*fresh), torch.bfloat16)
