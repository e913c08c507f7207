"""Stream-K, which shares out the K of a last wave."""

import subprocess
from pathlib import Path

import pytest
import torch

import speedtrap
from speedtrap.ops.matmul.cuda.native_planner import offered
from speedtrap.ops.matmul.cuda.problem import GPC_BY_ROW, Plan
from speedtrap.ops.registry import get_kernel
from speedtrap.toolchains.native import PACKAGE
from speedtrap.toolchains.nvrtc import Launcher

pytestmark = pytest.mark.cuda

FEW_TILES = (640, 896, 12288)


def operands(m, n, k):
    """Of -1, 0 and 1, so that every order of the sum gives the same bits."""
    a, b = (torch.randint(-1, 2, (rows, k), device="cuda").bfloat16() for rows in (m, n))
    return a, b.T


def exact(a, b):
    return (a.float() @ b.float()).bfloat16()


def test_every_step_of_every_job_is_run_once(tmp_path):
    source, program = Path(__file__).with_name("stream_k_division.cpp"), tmp_path / "division"
    arguments = ["-std=c++17", "-O1", f"-I{PACKAGE}", str(source), "-o", str(program)]
    Launcher(source).compile(arguments, tmp_path)
    done = subprocess.run([program], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.hopper
@pytest.mark.parametrize(
    "shape",
    # One tile; short of a wave by much and by little; over a wave; whole waves; too few steps.
    [
        (8, 8, 4104),
        FEW_TILES,
        (128, 16768, 2048),
        (2312, 2184, 1544),
        (1536, 2816, 512),
        (8, 8, 72),
    ],
    ids=str,
)
def test_any_number_of_segments_gives_the_exact_sum(shape):
    a, b = operands(*shape)
    expected = exact(a, b)
    c = torch.empty_like(expected)
    kernel = get_kernel("matmul", "hopper").program.load()
    problem = kernel.steps((a, b)).notes[0].problem
    for tiling in [it.tiling for it in offered(problem, every_tiling=True) if it.tiling.stream_k]:
        for segments, hints in ((1, 0), (2, GPC_BY_ROW), (3, 0), (12, GPC_BY_ROW)):
            plan = Plan(tiling, segments, hints=hints)
            kernel.with_tuning(plan)(a, b, out=c.fill_(torch.nan))
            assert torch.equal(c, expected), plan


@pytest.mark.hopper
def test_a_graph_never_takes_the_sums_of_its_last_replay():
    a, b = operands(*FEW_TILES)
    assert "Stream-K" in str(speedtrap.explain("matmul", a, b))
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        results = [speedtrap.matmul(a, b) for _ in range(2)]
    for _ in range(20):
        a.random_(-1, 2)
        graph.replay()
        assert all(torch.equal(it, exact(a, b)) for it in results)


@pytest.mark.hopper
def test_launches_that_compete_for_the_card_all_finish():
    pairs = [operands(*FEW_TILES) for _ in range(6)]
    streams = [torch.cuda.Stream(priority=-(index % 3)) for index in range(len(pairs))]
    torch.cuda.synchronize()
    results = []
    for stream, pair in zip(streams, pairs, strict=True):
        with torch.cuda.stream(stream):
            torch.cuda._sleep(40_000_000)  # So that all are queued before any runs.
            results.append([speedtrap.matmul(*pair) for _ in range(50)])
    torch.cuda.synchronize()
    for pair, found in zip(pairs, results, strict=True):
        assert (torch.stack(found) == exact(*pair)).all()
