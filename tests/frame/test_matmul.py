"""speedtrap.matmul, and the layer that all its kernels share."""

import os
import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import findings_of

import speedtrap
from speedtrap.library.codegen import compile_launch
from speedtrap.library.steps import Steps
from speedtrap.ops.inputs import ARRANGEMENTS, arrange
from speedtrap.ops.matmul.launch import COL, ROW, TMA, as_matmul, order_of
from speedtrap.ops.matmul.layouts import row_major
from speedtrap.ops.registry import get_op

MATMUL = get_op("matmul")
sizes = st.integers(0, 19)
layouts = st.sampled_from(ARRANGEMENTS)
batches = st.sampled_from([((), ()), ((3,), ()), ((), (2,)), ((2, 1), (3,)), ((0,), (1,))])


def whole_numbers(*shape, layout="dense"):
    return arrange(torch.randint(-3, 4, shape).float(), layout)


def fussy(a, b, c):
    assert a.numel() and b.numel() and c.dim() == 2
    assert order_of(a, 16) == order_of(c, 16) == ROW and order_of(b, 16) in (ROW, COL)
    c.copy_(a @ b)


@pytest.mark.parametrize("matmul", [speedtrap.matmul, as_matmul(fussy, TMA)], ids=["cpu", "fussy"])
@given(sizes, sizes, sizes, layouts, layouts, batches, st.sampled_from([None, *ARRANGEMENTS[:-1]]))
def test_any_shape_and_layout(matmul, m, n, k, a_layout, b_layout, batch, out_layout):
    a = whole_numbers(*batch[0], m, k, layout=a_layout)
    b = whole_numbers(*batch[1], k, n, layout=b_layout)
    out = out_layout and whole_numbers(*(a @ b).shape, layout=out_layout)
    c = matmul(a, b, out=out)
    assert torch.equal(c, a @ b)
    assert c is out if out_layout else c.is_contiguous()


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (5, 1), (3, 4)])
@pytest.mark.parametrize("strides", [(1, 1), (1, 8), (8, 1), (0, 0)])
def test_row_major_leaves_no_doubt(shape, strides):
    x = torch.arange(64.0).as_strided(shape, strides)
    steps = Steps([x])
    seen = []
    steps.call(seen.append, row_major(steps, *steps.arguments))
    compile_launch(steps)(x)
    (rows,) = seen
    assert torch.equal(rows, x) and (order_of(rows), order_of(rows.mT)) == (ROW, COL)


@pytest.mark.parametrize("isa", ["portable", "avx2", "widest"])
@pytest.mark.parametrize("dtype", ["fp32", "fp16", "bf16"])
def test_each_cpu_path(monkeypatch, isa, dtype):
    monkeypatch.setenv("SPEEDTRAP_CPU_ISA", isa)
    for shape, layout in (((1541, 70, 400), "nt"), ((13, 1603, 801), "nn")):
        case = MATMUL.case(shape, dtype, layout=layout)
        assert findings_of(speedtrap.matmul, "matmul", case, "cpu") == []


@pytest.mark.parametrize("dtype", [torch.half, torch.bfloat16])
def test_the_cpu_kernel_rounds_every_16_bit_value_as_pytorch_does(dtype):
    a = torch.arange(-(1 << 15), 1 << 15).short().view(dtype)[:, None]
    b = torch.tensor([[1, 0.3, 1.7]], dtype=dtype)
    expected = (a.float() * b.float()).to(dtype)
    torch.testing.assert_close(speedtrap.matmul(a, b), expected, rtol=0, atol=0, equal_nan=True)


A, B = torch.ones(2, 3), torch.ones(3, 4)


@pytest.mark.parametrize(
    ("a", "b", "options", "message"),
    [
        (A, A, {}, "b has 2 rows, but a has 3 columns"),
        (A[0], B, {}, "a must have at least 2 dimensions"),
        (A, B.half(), {}, "b has dtype torch.float16"),
        (A.int(), B.int(), {}, "a has dtype torch.int32"),
        (A, [[1.0]], {}, "b must be a torch.Tensor"),
        (A.expand(2, 2, 3), B.expand(3, 3, 4), {}, "batch dimensions of b"),
        (A, B, {"out": torch.ones(4, 2)}, "out has shape"),
        (A, B, {"out": B[:2]}, "out shares memory with b"),
        (A, B, {"kernel": "cpu_blockd"}, "did you mean 'cpu_blocked'"),
        (A, B, {"kernel": "hopper"}, "runs on cuda, but the inputs are on cpu"),
    ],
)
def test_errors_name_the_argument(a, b, options, message):
    with pytest.raises(speedtrap.SpeedtrapError, match=message):
        speedtrap.matmul(a, b, **options)


@pytest.mark.gpu
def test_operands_on_two_devices_are_refused():
    with pytest.raises(speedtrap.SpeedtrapError, match="b is on device cpu"):
        speedtrap.matmul(A.cuda(), B)


@pytest.mark.triton
def test_the_tiled_triton_kernel_in_the_interpreter():
    pytest.importorskip("triton")
    numpy = pytest.importorskip("numpy")
    if numpy.lib.NumpyVersion(numpy.__version__) >= "2.4.0":
        pytest.skip("Triton's interpreter needs numpy below 2.4")
    program = """
from support import findings_of
from speedtrap.ops.matmul.op import OP
from speedtrap.ops.matmul.triton.tiled import matmul
for dtype in ("fp32", "fp16"):  # The interpreter gets bf16 products wrong.
    for shape, layout in (((70, 130, 45), "nn"), ((1100, 9, 33), "nt"), ((5, 6, 7), "stepped")):
        print(findings_of(matmul, "matmul", OP.case(shape, dtype, layout=layout), "cpu"))
"""
    environment = {**os.environ, "TRITON_INTERPRET": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, env=environment
    )
    assert done.stdout.split() == ["[]"] * 6, done.stderr
