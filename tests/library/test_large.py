"""Tensors of more than 2³¹ elements, and the memory that an op holds while it runs."""

import pytest
import torch
from library.samples import PLAINEST, assert_near

import speedtrap

pytestmark = pytest.mark.hopper
ROWS, COLS, WORKSPACE = 32769, 65536, 64 << 20
ENDS = [0, 1, 16384, ROWS - 2, ROWS - 1]
OPS = {sample.op: sample for sample in PLAINEST}


def normal(*shape, dtype=torch.bfloat16):
    return torch.empty(shape, device="cuda", dtype=dtype).normal_(0, 0.3)


@pytest.fixture(autouse=True)
def room():
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < 10 << 30:
        pytest.skip("needs 10 GiB of free GPU memory")
    yield
    torch.cuda.empty_cache()


HUGE = {
    "matmul": lambda: [normal(ROWS, 16), normal(16, COLS)],
    "matmul of a huge a": lambda: [normal(ROWS, COLS), normal(COLS, 16)],
    "linear": lambda: [normal(ROWS, 16), normal(COLS, 16), normal(COLS)],
    "swiglu": lambda: [normal(ROWS, 16), normal(2 * COLS, 16)],
    "embed_matmul": lambda: [torch.arange(ROWS).cuda() % 97, normal(97, 16), normal(16, COLS)],
    "embed_matmul of a huge table": lambda: [
        torch.arange(ROWS).cuda(),
        normal(ROWS, COLS),
        normal(COLS, 16),
    ],
    "add": lambda: [normal(ROWS, COLS), normal(COLS)],
    "mul": lambda: [normal(ROWS, 1), normal(COLS)],
    "softmax": lambda: [normal(ROWS, COLS)],
}


@pytest.mark.parametrize("name", HUGE)
def test_past_two_to_the_31(name):
    sample, (first, *rest) = OPS[name.split()[0]], HUGE[name]()
    assert_near(sample(first, *rest)[ENDS], sample.plain(first[ENDS], *rest), torch.bfloat16)


def test_same_shapes_and_norm_past_two_to_the_31():
    x = normal(ROWS, COLS)
    assert_near(speedtrap.add(x, x)[ENDS], 2 * x[ENDS], torch.bfloat16)
    exact = torch.nn.functional.rms_norm(x[ENDS].double(), (COLS,), eps=1e-6)
    assert_near(speedtrap.rms_norm(x)[ENDS], exact, torch.bfloat16)


LARGE = [
    ("matmul", [(8192, 4096), (4096, 8192)]),
    ("matmul", [(256, 65536), (65536, 256)]),
    ("matmul", [(16, 8192), (8192, 28672)]),
    ("linear", [(8192, 4096), (8192, 4096), (8192,)]),
    ("swiglu", [(8200, 1024), (16400, 1024)]),
    ("embed_matmul", [lambda device: torch.arange(32768).cuda() % 99, (99, 4096), (4096, 256)]),
    ("add", [(16384, 4096), (4096,)]),
    ("mul", [(16384, 1), (4096,)]),
    ("softmax", [(1024, 131072)]),
    ("rms_norm", [(1024, 131072), (131072,)]),
    ("rnn_cell", [(4096, 8192), (4096, 8192), (8192, 16384), (8192,), (4096, 8192), (4096,)]),
]


@pytest.mark.parametrize(("op", "shapes"), LARGE, ids=[op for op, _ in LARGE])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
def test_holds_only_its_outputs_and_a_workspace(op, shapes, dtype):
    inputs = [it("cuda") if callable(it) else normal(*it, dtype=dtype) for it in shapes]
    # An fp32 operand of a product is split into three bf16 pieces.
    splits = dtype == torch.float32 and op not in ("add", "mul", "softmax", "rms_norm")
    pieces = 1.5 * sum(x.nbytes for x in inputs) if splits else 0
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    outputs = getattr(speedtrap, op)(*inputs)
    size = sum(x.nbytes for x in (outputs if isinstance(outputs, tuple) else [outputs]))
    extra = torch.cuda.max_memory_allocated() - before - size
    print(f"{op} in {dtype}: {extra / 2**20:.1f} MiB beyond its outputs")
    assert extra <= WORKSPACE + pieces
    if op in ("swiglu", "embed_matmul"):  # At this size they work in parts.
        exact = OPS[op].exact(inputs[0][::499], *inputs[1:])
        assert_near(outputs[::499], exact, dtype)
