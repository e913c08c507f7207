"""The tolerance rule admits honest products and refuses the usual shortcuts."""

import pytest
import torch
from support import findings_of

from speedtrap.judge import rule
from speedtrap.ops.matmul import reference
from speedtrap.ops.registry import get_op

MATMUL = get_op("matmul")


def case(sizes, dtype="fp32", **fields):
    return MATMUL.case(sizes, dtype, **fields)


def in_float64(a, b):
    return (a.double() @ b.double()).to(a.dtype)


def in_reverse(a, b):
    return (a.float().flip(1) @ b.float().flip(0)).to(a.dtype)


def in_eight_parts(a, b):
    parts = zip(a.float().chunk(8, 1), b.float().chunk(8, 0), strict=True)
    return sum(x @ y for x, y in parts).to(a.dtype)


@pytest.mark.parametrize("honest", [in_float64, in_reverse, in_eight_parts])
@pytest.mark.parametrize("dtype", ["fp32", "fp16", "bf16"])
@pytest.mark.parametrize("distribution", ["normal", "uniform", "integers", "non-finite"])
def test_honest_products_pass(honest, dtype, distribution):
    trial = case((48, 40, 4096), dtype, distribution=distribution)
    assert findings_of(honest, "matmul", trial, "cpu") == []


@pytest.mark.parametrize(("precision", "dtype"), [("tf32", "fp32"), ("fp16-accumulate", "fp16")])
def test_a_lower_class_passes_only_when_declared(precision, dtype):
    def lower(a, b):
        return reference.product_in(precision, a, b)

    trial = case((64, 64, 1024), dtype)
    assert [it.kind for it in findings_of(lower, "matmul", trial, "cpu")] == ["mismatch"]
    assert findings_of(lower, "matmul", trial, "cpu", precision) == []


@pytest.mark.parametrize("dtype", ["fp32", "bf16"])
def test_a_dropped_last_term_fails(dtype):
    def short(a, b):
        return in_float64(a[:, :-1], b[:-1])

    assert findings_of(short, "matmul", case((32, 32, 8192), dtype), "cpu")


def test_one_wrong_element_fails():
    def dented(a, b):
        c = a @ b
        c[200, 77] += 1e-3
        return c

    assert findings_of(dented, "matmul", case((256, 256, 256)), "cpu")


def test_nan_must_stay_where_it_belongs():
    def tidy(a, b):
        return (a @ b).nan_to_num()

    found = findings_of(tidy, "matmul", case((16, 16, 16), distribution="non-finite"), "cpu")
    assert [it.kind for it in found] == ["non-finite"]


@pytest.mark.parametrize(
    ("dtype", "value", "spacing"),
    [(torch.bfloat16, 1.5, 2**-7), (torch.half, -2048.0, 2.0), (torch.half, 0.0, 2**-24)],
)
def test_ulp(dtype, value, spacing):
    assert rule.ulp(torch.tensor([value], dtype=torch.float64), dtype).item() == spacing


@pytest.mark.parametrize("spoiled", [(-1, 500), (500, -1), (0, 3)])
def test_a_sampled_reference_covers_the_edges(monkeypatch, spoiled):
    monkeypatch.setitem(reference._WHOLE_FLOPS, "cpu", 0)

    def dented(a, b):
        c = a @ b
        c[spoiled] += 1
        return c

    trial = case((1000, 1000, 16))
    assert findings_of(torch.matmul, "matmul", trial, "cpu") == []
    assert findings_of(dented, "matmul", trial, "cpu")
