"""The public functions give PyTorch's results, also on awkward inputs."""

import re

import pytest
import torch
from library.samples import (
    PLAINEST,
    SAMPLES,
    TOLERANCE,
    assert_near,
    each,
    last_float,
    with_last_float,
)

import speedtrap
from speedtrap.ops.inputs import arrange


@each(SAMPLES)
@pytest.mark.parametrize("dtype", TOLERANCE, ids=str)
def test_matches_pytorch(sample, dtype, device):
    inputs = sample.inputs(device, dtype)
    sample.assert_near(sample(*inputs), sample.exact(*inputs), dtype)


@each(SAMPLES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_odd_strides_and_unaligned_views(sample, dtype, device):
    for layout in ("transposed", "broadcast", "padded", "offset", "stepped"):
        least = 2 if layout in ("transposed", "broadcast") else 1
        inputs = [
            arrange(x, layout) if x.is_floating_point() and x.dim() >= least else x
            for x in sample.inputs(device, dtype)
        ]
        sample.assert_near(sample(*inputs), sample.exact(*inputs), dtype)


@each(SAMPLES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_repeated_call_reads_its_own_inputs(sample, dtype, device):
    """Kernels remember how they launched inputs of one form. Alignment is part of that form."""
    calls = [sample.inputs(device, dtype, seed=seed) for seed in range(3)]
    calls.append(with_last_float(calls[0], arrange(last_float(calls[0]), "offset")))
    for got, inputs in [(sample(*inputs), inputs) for inputs in calls]:
        sample.assert_near(got, sample.exact(*inputs), dtype)


@each([it for it in PLAINEST if not re.search("attention|grouped", it.op)])  # `check` has theirs.
def test_empty_batch(sample, device):
    inputs = sample.inputs(device)
    inputs = [x[:0] if x.shape[:1] == inputs[0].shape[:1] else x for x in inputs]
    assert_near(sample(*inputs), sample.exact(*inputs))


@each(PLAINEST)
@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf])
def test_nan_and_infinity(sample, value, device):
    inputs = sample.inputs(device)
    next(x for x in inputs if x.is_floating_point()).view(-1)[3] = value
    assert_near(sample(*inputs), sample.exact(*inputs))


@each(PLAINEST)
def test_lazily_negated_views(sample, device):
    inputs = [torch._neg_view(x) if x.is_floating_point() else x for x in sample.inputs(device)]
    assert_near(sample(*inputs), sample.exact(*inputs))


@each(SAMPLES)
def test_meta_tensors_give_shapes(sample):
    got, exact = sample(*sample.inputs("meta")), sample.plain(*sample.inputs("meta"))
    torch.testing.assert_close(got, exact)


def test_meta_tensors_share_no_memory_with_out():
    a, out = torch.empty(2, 2, device="meta"), torch.empty(2, 2, device="meta")
    assert speedtrap.matmul(a, a, out=out) is out


def test_a_product_of_no_terms_is_the_bias(device):
    x, weight = torch.empty(3, 0, device=device), torch.empty(2, 0, device=device)
    bias = torch.tensor([-1.0, 2.0], device=device)
    assert speedtrap.linear(x, weight, bias, activation="relu").tolist() == [[0, 2]] * 3


def test_int32_ids_of_any_stride(device):
    table, weight = torch.randn(11, 8, device=device), torch.randn(8, 8, device=device)
    ids = torch.arange(10, device=device, dtype=torch.int32)[::3]
    assert_near(speedtrap.embed_matmul(ids, table, weight), table[ids].double() @ weight.double())


@pytest.mark.parametrize("kernel", [None, "torch"])
def test_out_is_filled_and_counts_as_a_write(device, kernel):
    a, b = torch.randn(5, 8, device=device), torch.randn(8, 6, device=device)
    out = torch.empty(6, 5, device=device).mT
    version = out._version
    assert speedtrap.matmul(a, b, out=out, kernel=kernel) is out
    assert out._version > version
    assert_near(out, a.double() @ b.double())
    with torch.autocast(device, torch.bfloat16):
        assert_near(speedtrap.matmul(a, b, out=out.zero_()), a.double() @ b.double())
