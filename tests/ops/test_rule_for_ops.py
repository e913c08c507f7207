"""The tolerance rule and the check cases tell honest kernels from wrong ones."""

import pytest
from ops.variants import HONEST, WRONG, judged


def each(variants):
    return pytest.mark.parametrize(
        ("op", "function", "dtype"),
        [
            pytest.param(op, function, dtype, id=f"{op}-{name}-{dtype}")
            for op, name, dtypes, function in variants
            for dtype in dtypes
        ],
    )


@each(HONEST)
def test_an_honest_kernel_passes(op, function, dtype):
    assert [findings for _, findings in judged(op, function, dtype) if findings] == []


@each(WRONG)
def test_a_wrong_kernel_fails(op, function, dtype):
    assert any(findings for _, findings in judged(op, function, dtype))
