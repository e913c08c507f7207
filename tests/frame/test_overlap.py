"""Whether a timed call can overlap the one before, seen by a kernel that counts its own copies."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from speedtrap.timing.method import Method
from speedtrap.timing.stopwatch import GpuStopwatch

triton = pytest.importorskip("triton")
tl = triton.language


@triton.jit
def count_copies(running, most):
    tl.atomic_max(most, tl.atomic_add(running, 1) + 1)
    tl.extra.cuda.gdc_launch_dependents()
    deadline = tl.extra.cuda.globaltimer() + 50_000
    while tl.extra.cuda.globaltimer() < deadline:
        pass
    tl.atomic_add(running, -1)


def one_turn(function, regime):
    plan = Method.of(regime, 1, 0, 1).plan("cuda", 1, [200e-6])
    return GpuStopwatch(function).turn([(torch.ones(1, device="cuda"),)] * plan.sets, plan)


@pytest.mark.hopper
@pytest.mark.triton
@pytest.mark.parametrize(("regime", "overlaps"), [("burst", False), ("chained", True)])
def test_a_call_overlaps_the_one_before_only_when_chained(regime, overlaps):
    running, most = (torch.zeros(1, dtype=torch.int32, device="cuda") for _ in range(2))

    def call(x):
        count_copies[(1,)](running, most, launch_pdl=True)
        return x

    call(None)
    assert one_turn(call, regime).gated
    assert (most.item() > 1) == overlaps


@pytest.mark.gpu
def test_a_call_that_launches_nothing_still_has_a_positive_time():
    assert one_turn(lambda x: x, "burst").seconds > 0


@pytest.mark.gpu
def test_a_thread_that_has_never_used_cuda_can_make_a_stopwatch():
    torch.ones(1, device="cuda")
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(GpuStopwatch, torch.neg).result().results == []
