"""What users of the Hopper attention kernels rely on beyond one right answer."""

import random
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
from attention import naive
from support import findings_of

import speedtrap
from speedtrap.ops.registry import get_op
from speedtrap.toolchains.cuda import find_tool

pytestmark = [
    pytest.mark.hopper,
    pytest.mark.cuda,
    pytest.mark.filterwarnings("error:.*falls back"),
]


def prepared(name, shape, **options):
    op = get_op(name)
    inputs = op.make_inputs(op.case(shape, "bf16", options=options), 0, "cuda")
    return partial(op.function, **dict(zip(op.input_names, inputs, strict=True)))


def with_gradients(call):
    leaves = {it: call.keywords[it].detach().requires_grad_() for it in "qkv"}
    out = call(**leaves)
    return torch.cat(
        [x.flatten() for x in torch.autograd.grad(out, [*leaves.values()], out.detach())]
    )


@pytest.fixture
def deterministic():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


def test_ten_thousand_mixed_launches_on_two_streams_give_the_same_bits(deterministic, monkeypatch):
    mixed = {"lengths": "mixed", "causal": True}
    calls = [prepared("attention", (2, 24, 8, 700, 700, it), causal=True) for it in (64, 128, 256)]
    calls.append(prepared("packed_attention", (7, 16, 4, 500, 500, 128), **mixed))
    calls.append(prepared("attention", (4, 20, 20, 300, 900, 96), **mixed, window=200, softcap=9.0))
    backward = [partial(with_gradients, it) for it in calls]

    def with_atomics(call):
        """Its dq differs in the last bit from call to call."""
        torch.use_deterministic_algorithms(False)
        found = with_gradients(call)
        torch.use_deterministic_algorithms(True)
        return found

    loose = [partial(with_atomics, it) for it in calls]
    calls += [
        prepared("attention", it) for it in ((1, 32, 8, 1, 5000, 128), (1, 8, 1, 2, 30000, 64))
    ]
    calls.append(prepared("paged_attention", (9, 32, 8, 1, 1500, 128), **mixed))
    calls = calls * 3 + backward + loose
    expected = [call() for call in calls]
    allowed = [
        x.abs().max() / 64 * (call in loose) for call, x in zip(calls, expected, strict=True)
    ]
    streams, source = [torch.cuda.Stream(), torch.cuda.Stream()], random.Random(0)
    right = torch.ones(2, dtype=torch.bool, device="cuda")
    torch.cuda.synchronize()
    for burst in range(400):
        with torch.cuda.stream(streams[burst % 2]):
            chosen = source.choices(range(len(calls)), k=25)
            for index, output in [(index, calls[index]()) for index in chosen]:
                right[burst % 2] &= (output - expected[index]).abs().max() <= allowed[index]
    torch.cuda.synchronize()
    assert right.all()


@pytest.mark.parametrize("queries", [1, 300])
def test_one_graph_serves_every_length(queries):
    q = torch.randn(3, 32, queries, 128, device="cuda").bfloat16()
    k, v = torch.randn(2, 3, 8, 2048, 128, device="cuda").bfloat16()
    pages = [x.transpose(1, 2).reshape(-1, 16, 8, 128) for x in (k, v)]
    table = torch.arange(3 * 128, device="cuda").view(3, 128)
    key_range = torch.zeros(3, 2, dtype=torch.int64, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        plain = speedtrap.attention(q, k, v, causal=True, key_range=key_range)
        paged = speedtrap.paged_attention(q, *pages, table, key_range[:, 1], causal=True)
    for lengths in ([1, 0, 17], [2048, 1000, 333], [5, 2047, 1024]):
        key_range[:, 1] = torch.tensor(lengths)
        graph.replay()
        exact = naive.attention(q.double(), k.double(), v.double(), True, key_range=key_range)
        for out in (plain, paged):
            torch.testing.assert_close(out.double(), exact, rtol=2**-7, atol=2**-7)


def test_tensors_with_unmapped_memory_around_them():
    """Each has an allocation of the driver's to itself, and every tile of it is partly empty."""
    torch.cuda.empty_cache()
    shape = (1024, 4, 32, 128)
    blocks = [torch.randn(shape, device="cuda", dtype=torch.bfloat16) for _ in range(7)]
    q, k, v = blocks[1::2]
    del blocks
    torch.cuda.empty_cache()
    exact = naive.attention(q.double(), k.double(), v.double(), False)
    torch.cuda.empty_cache()
    out = speedtrap.attention(q, k, v)
    torch.testing.assert_close(out.double(), exact, rtol=2**-7, atol=2**-6)


def test_a_call_waits_for_the_one_that_feeds_it():
    """The kernels overlap their start with the end of the kernel before."""
    for queries in (1, 512):
        x = start = torch.randn(2, 32, queries, 128, device="cuda").bfloat16()
        for _ in range(100):
            x = speedtrap.attention(x, x, x, causal=True, window=1)
        assert torch.equal(x, start)


@pytest.mark.parametrize("name", ["attention", "packed_attention", "paged_attention"])
def test_past_2_to_the_31_elements(name):
    op = get_op(name)
    for case in op.huge_cases("bf16"):
        assert findings_of(partial(op.call, "hopper"), name, case, "cuda") == [], case
    torch.cuda.empty_cache()


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("long", ["q", "k"])
def test_gradients_past_2_to_the_31_elements(long, ordered, monkeypatch):
    """The last batch item gives what it gives alone."""
    monkeypatch.setattr(torch, "are_deterministic_algorithms_enabled", lambda: ordered)
    lengths = {"q": 32, "k": 32, long: 4096}
    q, k = (
        torch.randn(65, 64, lengths[it], 128, device="cuda", dtype=torch.bfloat16) for it in "qk"
    )

    def last_gradients(q, k):
        leaves = [x.detach().requires_grad_() for x in (q, k, k)]
        return [x[-1].clone() for x in torch.autograd.grad(speedtrap.attention(*leaves), leaves, q)]

    for whole, alone in zip(last_gradients(q, k), last_gradients(q[-1:], k[-1:]), strict=True):
        assert (whole - alone).abs().max() <= alone.abs().max() / 64
    del q, k
    torch.cuda.empty_cache()


@pytest.mark.long(50)
def test_each_kernel_is_clean_under_memcheck():
    if (sanitizer := find_tool("compute-sanitizer")) is None:
        pytest.skip("compute-sanitizer is not installed")
    # cuda-bindings asks the driver for functions that it may lack, which counts as an API error.
    options = ["--error-exitcode=9", "--kernel-name=kns=speedtrap", "--report-api-errors=no"]
    script = Path(__file__).with_name("every_build.py")
    command = [
        "env",
        "PYTORCH_NO_CUDA_MEMORY_CACHING=1",
        sanitizer,
        *options,
        sys.executable,
        script,
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "ERROR SUMMARY: 0 errors" in done.stdout) == (0, True), done
