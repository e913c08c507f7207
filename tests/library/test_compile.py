import subprocess
import sys

import pytest
import torch
from library.samples import PLAINEST, SAMPLES, assert_near, each, gradients

import speedtrap
from speedtrap.library.kernels import obstacle
from speedtrap.ops.registry import kernels_of


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


@each(SAMPLES)
def test_fullgraph_with_gradients(sample, device):
    compiled = torch.compile(sample, fullgraph=True, backend="aot_eager", dynamic=True)
    inputs = sample.inputs(device, grad=True)
    assert_near(compiled(*inputs), sample.exact(*inputs))
    assert_near(gradients(compiled, inputs), gradients(sample.exact, inputs))


def all_ops(inputs, kernel=None):
    return [sample(*its, kernel=kernel) for sample, its in zip(PLAINEST, inputs, strict=True)]


@pytest.mark.parametrize("kernel", [None, "torch"])
def test_inductor_runs_every_op(device, kernel):
    inputs = [sample.inputs(device) for sample in PLAINEST]
    assert_near(torch.compile(all_ops, fullgraph=True)(inputs, kernel), all_ops(inputs))


@pytest.mark.gpu
def test_reduce_overhead():
    compiled = torch.compile(all_ops, fullgraph=True, mode="reduce-overhead")
    skips = torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]
    for seed in range(4):  # It warms up, records, and then replays.
        inputs = [sample.inputs("cuda", torch.bfloat16, seed=seed) for sample in PLAINEST]
        expected = all_ops(inputs)
        for sample, got, its in zip(PLAINEST, compiled(inputs), expected, strict=True):
            sample.assert_near(got, its, torch.bfloat16)
    assert torch._dynamo.utils.counters["inductor"]["cudagraph_skips"] == skips


@each(PLAINEST)
def test_fullgraph_with_named_kernels(sample, device):
    """The best kernel in each language: the dispatcher hides what they are made of."""
    kernels = sorted(kernels_of(sample.op).values(), key=lambda kernel: kernel.rank)
    usable = (it for it in kernels if not obstacle(it, device) and "bf16" in it.dtypes)
    best = {it.language: it.name for it in usable if it.rank and not it.baseline}
    inputs = sample.inputs(device, torch.bfloat16)
    for name in [*best.values(), "torch"]:
        torch.compiler.reset()
        compiled = torch.compile(sample, fullgraph=True, backend="aot_eager")
        sample.assert_near(compiled(*inputs, kernel=name), sample.exact(*inputs), torch.bfloat16)
    with pytest.raises(ValueError, match="unknown"):
        compiled(*inputs, kernel="absent")


def test_out_and_autocast_compile(device):
    def both(a, out):
        speedtrap.matmul(a, a, out=out)
        with torch.autocast(device, torch.bfloat16):
            return speedtrap.matmul(a, a)

    a, out = torch.randn(8, 8, device=device), torch.empty(8, 8, device=device)
    narrow = torch.compile(both, fullgraph=True, backend="aot_eager")(a, out)
    assert_near(out, a.double() @ a.double())
    assert_near(narrow, out, torch.bfloat16)


def test_an_op_may_be_first_used_inside_a_compiled_function():
    script = """
import speedtrap, torch
square = lambda a: torch.ops.speedtrap.add(speedtrap.matmul(a, a), a)
print(torch.compile(square, fullgraph=True, backend="eager")(torch.ones(2, 2)).sum().item())
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "12.0\n", done.stderr


def test_a_new_batch_size_compiles_nothing_new():
    graphs = []

    def counting(graph, inputs):
        graphs.append(graph)
        return graph

    def block(x, weight):
        y = speedtrap.add(speedtrap.linear(speedtrap.rms_norm(x), weight), x)
        return speedtrap.softmax(speedtrap.matmul(y, speedtrap.mul(y, y).mT))

    compiled = torch.compile(block, fullgraph=True, backend=counting, dynamic=True)
    for batch in (3, 5, 7):
        compiled(torch.randn(batch, 4, 8), torch.randn(8, 8))
    assert len(graphs) == 1
