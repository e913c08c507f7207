"""Every plan of the library's GEMM, and what users rely on beyond one right answer."""

import random
import subprocess
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path

import pytest
import torch
from support import findings_of, json_lines, run_cli

import speedtrap
from speedtrap.judge.expectation import Expectation
from speedtrap.ops.matmul.cuda.builds import cubin_for
from speedtrap.ops.matmul.cuda.native_planner import plans
from speedtrap.ops.registry import get_op
from speedtrap.toolchains.cuda import find_tool
from speedtrap.toolchains.parallel import build_ahead
from speedtrap.workflows.tune import Bench

pytestmark = [pytest.mark.hopper, pytest.mark.cuda]

KINDS = [
    *[("matmul", "bf16", layout, {}) for layout in ("nt", "nn", "tn", "tt")],
    *[("matmul", dtype, layout, {}) for dtype in ("fp16", "fp32") for layout in ("nt", "nn")],
    ("matmul", "bf16", "nt", {"batch": 3}),
    ("matmul", "fp32", "tn", {"batch": 2}),
    *[(op, dtype, "nt", {}) for op in ("linear", "swiglu") for dtype in ("bf16", "fp16", "fp32")],
    ("scaled_matmul", "fp8", "nt", {"scales": "row"}),
]
# Few rows and a long K; an unaligned result; more tiles than multiprocessors, all with edges.
SHAPES = [(13, 264, 2064), (120, 329, 1040), (2568, 3080, 336)]


def every_plan(op, dtype, layout, options, shape):
    """For each binary that the planner or `tune` can choose, up to four of its launches, with K
    split the most ways that is offered. Other kinds and shapes draw other launches."""
    op = get_op(op)
    case = op.case(shape, dtype, options=options)
    case = case.but(layout=layout if layout in op.layouts else case.layout)
    bench = Bench(op, case, seed=0)
    offered = plans(bench.problem, bench.card, every_tiling=True)
    launches, source = defaultdict(dict), random.Random(str(case))
    for it in offered:
        launches[cubin_for(bench.problem, it)][it.tiling, it.splits > 1] = it
    build_ahead(launches, "every plan")
    drawn = (source.sample([*it.values()], min(4, len(it))) for it in launches.values())
    return op, case, {plan: bench.under(plan) for some in drawn for plan in some}


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_every_plan_is_right_and_gives_the_same_bits_again(kind, shape):
    op, case, functions = every_plan(*kind, shape)
    expectation, inputs = Expectation(op, case, 0, "cuda"), op.make_inputs(case, 0, "cuda")
    for plan, function in functions.items():
        output = function(*inputs)
        assert expectation.compare([output], "fp32").conclude() == [], plan
        assert torch.equal(output, function(*inputs)), plan
        output.fill_(torch.nan)  # The next plan will be handed this memory.


def test_what_lies_beside_a_row_major_b_never_reaches_the_result():
    """Its last panel is loaded past the edge."""
    op, case, functions = every_plan("matmul", "bf16", "nn", {}, (150, 200, 1024))
    a, b = (x.sign() for x in op.make_inputs(case, 0, "cuda"))
    beside = b.new_full((1024, 208), torch.nan)
    beside[:, :200] = b
    for plan, function in functions.items():
        assert torch.equal(function(a, beside[:, :200]), (a.float() @ b.float()).bfloat16()), plan


def test_the_first_product_of_a_process_can_be_captured_in_a_graph():
    program = (
        "import torch, speedtrap\n"
        "x, graph = torch.ones(1024, 1024, device='cuda').bfloat16(), torch.cuda.CUDAGraph()\n"
        "with torch.cuda.graph(graph): y = speedtrap.matmul(x, x, kernel='hopper')\n"
        "graph.replay(); assert (y == 1024).all()"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_fp32_is_no_less_accurate_than_cublas():
    a, b = torch.randn(2, 4096, 4096, device="cuda")
    exact = a.double() @ b.double()
    assert (speedtrap.matmul(a, b) - exact).norm() < (a @ b - exact).norm()


@pytest.mark.parametrize("value", [torch.inf, -torch.inf, torch.nan, 3.4e38, 1.2e-38, 3e-41])
def test_fp32_keeps_extreme_values(value):
    a = torch.zeros(1536, 1536, device="cuda").fill_diagonal_(1)
    b = torch.randn(1536, 1536, device="cuda")
    b[700, 5] = value
    assert "promoted" in str(speedtrap.explain("matmul", a, b))
    torch.testing.assert_close(speedtrap.matmul(a, b), a @ b, rtol=0, atol=0, equal_nan=True)


def test_ten_thousand_launches_of_mixed_shapes_on_two_streams():
    shapes = [(1, 4096, 1024), (48, 1280, 2048), (256, 256, 16384), (1024, 1024, 1024)]
    shapes += [(2048, 3072, 768), (515, 517, 513), (3000, 3000, 600), (640, 896, 12288)]
    calls = []
    for m, n, k in shapes:
        x, weight = (torch.randn(rows, k, device="cuda").bfloat16() for rows in (m, n))
        calls.append(partial(speedtrap.matmul, x, weight.T))
        calls.append(partial(speedtrap.linear, x, weight, weight[:, 0], activation="gelu"))
        calls.append(partial(speedtrap.swiglu, x, weight[: n // 2 * 2]))
    calls.append(partial(speedtrap.matmul, *torch.randn(2, 1280, 1280, device="cuda")))
    eighths = torch.randn(2, 1024, 1024, device="cuda").to(torch.float8_e4m3fn)
    one = torch.ones((), device="cuda")
    calls.append(partial(speedtrap.scaled_matmul, eighths[0], eighths[1].T, one, one))
    expected = [call() for call in calls]
    streams, source = [torch.cuda.Stream(), torch.cuda.Stream()], random.Random(0)
    wrong = torch.zeros(2, dtype=torch.bool, device="cuda")
    torch.cuda.synchronize()
    for burst in range(400):
        with torch.cuda.stream(streams[burst % 2]):
            chosen = source.choices(range(len(calls)), k=25)
            for index, output in [(index, calls[index]()) for index in chosen]:
                wrong[burst % 2] |= (output != expected[index]).any()
    torch.cuda.synchronize()
    assert not wrong.any()


@pytest.mark.parametrize("rows", [8, 2048])
def test_a_product_waits_for_the_one_that_feeds_it(rows):
    """The kernels overlap their start with the end of the kernel before."""
    shift = torch.eye(2048, device="cuda").roll(1, 1).bfloat16()
    x = start = torch.randn(rows, 2048, device="cuda").bfloat16()
    for _ in range(200):
        x = speedtrap.matmul(x, shift)
    assert torch.equal(x, start.roll(200, 1))


def test_a_result_past_2_to_the_31_elements():
    case = get_op("matmul").case((32769, 65536, 16), "bf16")
    assert findings_of(speedtrap.matmul, "matmul", case, "cuda") == []


@pytest.mark.long(30)
def test_each_family_is_clean_under_memcheck():
    if (sanitizer := find_tool("compute-sanitizer")) is None:
        pytest.skip("compute-sanitizer is not installed")
    # cuda-bindings asks the driver for functions that it may lack, which counts as an API error.
    options = ["--error-exitcode=9", "--kernel-name=kns=speedtrap", "--report-api-errors=no"]
    command = [sanitizer, *options, sys.executable]
    # Without the caching allocator each tensor is an allocation of its own, with its own bounds.
    done = subprocess.run(
        [
            "env",
            "PYTORCH_NO_CUDA_MEMORY_CACHING=1",
            *command,
            Path(__file__).with_name("families.py"),
        ],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "0 errors" in done.stdout, done.stdout + done.stderr


@pytest.mark.long(30)
def test_tune_stores_a_table_that_the_choice_then_uses(tmp_path):
    table = tmp_path / "tuning.jsonl"
    done = run_cli(
        "tune", "matmul", "--shape", "8x512x512", "--layout", "nt", "--json", "--out", table
    )
    assert done.returncode == 0, done.stderr
    (line,) = json_lines(done.stdout)
    program = (
        "import torch, speedtrap; x = torch.ones(512, 512, device='cuda').bfloat16();"
        "print(speedtrap.explain('matmul', x[:8], x.T))"
    )
    command = ["env", f"SPEEDTRAP_TUNING={table}", sys.executable, "-c", program]
    said = subprocess.run(command, capture_output=True, text=True).stdout
    assert line["description"] in said and "speedtrap tune" in said
