"""Which build of the forward kernel a call gets."""

import pytest

from speedtrap.ops.attention.cuda.builds import Forward, Kind, forward_tiling
from speedtrap.toolchains import cache


def test_q_leaves_the_registers_where_they_do_not_suffice():
    cubin = Forward(2, 64, 2, q_in_registers=True).cubin(Kind("bf16", 256, False))
    if reason := cubin.missing():
        pytest.skip(reason)
    assert "serialized" not in cache.note_of(cubin.build())["log"]


@pytest.mark.parametrize(
    ("heads", "length", "masked", "consumers"),
    [(128, 4096, False, 3), (128, 4096, True, 3), (512, 256, True, 2), (2, 4096, False, 2)],
)
def test_larger_tiles_are_for_calls_that_fill_them_and_the_card(heads, length, masked, consumers):
    tiling = forward_tiling(Kind("bf16", 64, False), heads, length, length, masked, 132)
    assert tiling.consumers == consumers
