"""Threads, streams and CUDA graphs."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch
from library.samples import PLAINEST, SAMPLES, assert_near, each

from speedtrap.toolchains.nvrtc import Cubin

both_widths = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)


@each(PLAINEST)
def test_several_threads(sample, device):
    def work(seed):
        inputs = sample.inputs(device, seed=seed)
        with torch.cuda.stream(torch.cuda.Stream() if device == "cuda" else None):
            if device == "cuda":
                torch.cuda.synchronize()
            for result in [sample(*inputs) for _ in range(20)]:
                assert_near(result, sample.exact(*inputs))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_a_cubin_that_two_threads_open_at_once_stays_in_memory_for_both(tmp_path):
    (file := tmp_path / "any.cubin").write_bytes(image := b"device code " * 20)

    def open_cubin(data):
        return ctypes.cast(data, ctypes.c_void_p).value

    library = SimpleNamespace(speedtrap_open_cubin=open_cubin, speedtrap_run=ctypes.string_at)
    cubin = Cubin(file, SimpleNamespace(loaded=library))
    cubin.build = lambda: file
    entries = [Cubin.entry.func(cubin) for _ in range(2)]  # `cached_property` takes no lock.
    others = [bytes([it]) * len(image) for it in range(100)]  # These take any freed memory.
    assert [it(len(image)) for it in entries] == [image, image]
    del others


@pytest.mark.gpu
@each(PLAINEST)
@both_widths
def test_side_stream(sample, dtype):
    """The inputs arrive late on the side stream, so a launch on any other would read old ones."""
    inputs, fresh = sample.inputs("cuda", dtype), sample.inputs("cuda", dtype, seed=1)
    sample(*inputs)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(20_000_000)
        for x, new in zip(inputs, fresh, strict=True):
            x.copy_(new)
        sample.assert_near(sample(*inputs), sample.exact(*fresh), dtype)


@pytest.mark.gpu
@each(SAMPLES)
@both_widths
def test_cuda_graph(sample, dtype):
    if (sample.op, dtype) == ("grouped_matmul", torch.float32):
        pytest.skip("its last resort reads the groups' ends on the host")
    inputs = sample.inputs("cuda", dtype)
    sample(*inputs)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = sample(*inputs)
    for seed in (1, 2):
        for x, new in zip(inputs, sample.inputs("cuda", dtype, seed=seed), strict=True):
            x.copy_(new)
        graph.replay()
        sample.assert_near(outputs, sample.exact(*inputs), dtype)
