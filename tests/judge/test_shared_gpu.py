"""A kernel is not blamed for memory that other processes hold."""

import pytest

import speedtrap

FULL_CARD = """
import torch

torch.cuda.is_initialized = lambda: True
torch.cuda.mem_get_info = lambda: (1 << 30, 80 << 30)
torch.cuda.memory_reserved = lambda: {own} << 30


def add(x, y):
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
