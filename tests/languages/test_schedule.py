import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from speedtrap.core.errors import Unsupported
from speedtrap.ops.matmul import schedule
from speedtrap.ops.matmul.schedule import Schedule, choose, plan

WIDE, NARROW = Schedule(256, 4, cluster=2), Schedule(128, 6)


@pytest.fixture(autouse=True, scope="module")
def odd_card():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(schedule, "_multiprocessors", lambda device: 131)
        yield


def empty(*shape):
    return torch.empty(shape, dtype=torch.bfloat16, device="meta")


@pytest.mark.parametrize(
    ("m", "n", "best"),
    [(4096, 4096, WIDE), (2048, 2048, WIDE), (1024, 1024, NARROW), (1, 8, NARROW)],
)
def test_narrow_tiles_are_for_products_that_would_leave_the_card_idle(m, n, best):
    assert choose([WIDE, NARROW], m, n, 132) == best


@given(st.integers(1, 20000), st.integers(1, 2000), st.sampled_from([WIDE, NARROW]))
def test_the_grid_is_whole_clusters_that_all_fit_at_once(m, eighths, chosen):
    n = 8 * eighths
    work = plan(empty(m, 8), empty(8, n), empty(m, n), [chosen])
    assert 0 < work.blocks <= 131
    assert work.blocks % chosen.cluster == 0
    assert chosen.blocks(m, n) * 128 * chosen.tile_n >= m * n


def test_a_column_major_b_is_passed_as_its_transpose():
    work = plan(empty(16, 24), empty(32, 24).T, empty(16, 32), [NARROW])
    assert not work.b_row_major
    assert (work.matrices[1].shape, work.matrices[1].stride()) == ((32, 24), (24, 1))
    assert work.sizes == (16, 32, 24)


def test_sizes_beyond_32_bit_coordinates_are_declined():
    with pytest.raises(Unsupported, match="no size may exceed"):
        plan(empty(2**31, 8), empty(8, 8), empty(2**31, 8), [NARROW])
