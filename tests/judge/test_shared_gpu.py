"""A kernel is not blamed for memory that other processes hold."""

import pytest

import speedtrap
from speedtrap.ops.registry import get_op

FULL_CARD = """
import torch

torch.cuda.is_initialized = lambda: True
torch.cuda.mem_get_info = lambda: (1 << 30, 80 << 30)
torch.cuda.memory_reserved = lambda: {own} << 30


def add(x, y):
    if x.numel() < 64:
        return x + y
    raise torch.OutOfMemoryError("CUDA out of memory")
"""


@pytest.mark.parametrize(
    ("own", "verdict", "kind", "text"),
    [
        (2, "unjudged", "unavailable", "other processes hold 77 of its 80 GiB"),
        (70, "fail", "out-of-memory", "CUDA out of memory"),
    ],
)
def test_whose_memory_it_is_decides_the_verdict(kernel_file, own, verdict, kind, text):
    path = kernel_file(FULL_CARD.format(own=own))
    result = speedtrap.check(path, shape=64, dtype="fp32", only=True, device="cpu")
    assert (result.verdict, result.findings[0].kind) == (verdict, kind)
    assert text in result.findings[0].message


@pytest.mark.parametrize("own", [2, 70])
def test_a_huge_case_that_finds_no_memory_is_not_judged(kernel_file, monkeypatch, own):
    add = get_op("add")
    monkeypatch.setattr(add, "huge_cases", lambda dtype: [add.case([64], dtype)])
    path = kernel_file(FULL_CARD.format(own=own))
    result = speedtrap.check(path, shape=4, dtype="fp32", only=True, huge=True, device="cpu")
    assert (result.verdict, result.passed) == ("unjudged", 1)
    assert "too little memory is free for the huge cases" in str(result)
