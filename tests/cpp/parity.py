"""The C++ API's products against Python's. CTest runs this, with SPEEDTRAP_BUILD_DIR set."""

import ctypes
import os
import random
import re
import runpy
import shutil
import struct
import subprocess
from pathlib import Path

import pytest
import torch
from cuda.pathfinder import load_nvidia_dynamic_lib
from torch import Tensor

from speedtrap.library.steps import Call, Run
from speedtrap.library.tensor_spec import TensorSpec
from speedtrap.ops.inputs import ARRANGEMENTS, Draw, arrange
from speedtrap.ops.matmul.cuda import builds, gemm, table
from speedtrap.ops.matmul.cuda.native_planner import plans
from speedtrap.ops.matmul.cuda.planner_library import pack
from speedtrap.ops.matmul.cuda.problem import Card, Problem
from speedtrap.ops.registry import get_kernel, get_op
from speedtrap.toolchains import cuda, nvrtc
from speedtrap.toolchains.structs import read_struct

ROOT = Path(__file__).parents[2]
BUILT = Path(os.environ["SPEEDTRAP_BUILD_DIR"]).resolve()
CppApi = runpy.run_path(ROOT / "benchmarks/cpp/from_python.py")["CppApi"]

H100 = Card("NVIDIA H100 80GB HBM3", 132, 3.35e6, (132, 132, 117, 120, 110, 102, 105, 120))
WORKSPACE = 1 << 20
"""The address of every buffer in recorder.cpp."""
OPS = ("matmul", "linear", "swiglu", "embed_matmul")
COPIES = ("gather", "realign", "split")
_OPS = ROOT / "src/speedtrap/ops"
GEMM_ARGS = _OPS / "matmul/cuda/gemm_args.h", "GemmArgs"
ARGS = {
    "grouped": (_OPS / "grouped_matmul/args.h", "GroupedMatmulArgs"),
    "gather": (_OPS / "embed_matmul/cuda/gather_args.h", "GatherArgs"),
    **dict.fromkeys(("realign", "split"), (_OPS / "matmul/cuda/lines_args.h", "LinesArgs")),
}
DTYPE_CODES = {torch.float32: 0, torch.float16: 1, torch.bfloat16: 2}


def python_kernel(op):
    return get_kernel(op, "hopper").program.load()


def empty_out(op, inputs):
    (wanted,) = get_op(op).validate(inputs, None)
    return wanted.empty(inputs[0].device)


def unwritten(shape, dtype, how):
    """As `arrange` lays it out. No page of it is touched, so it can be large."""
    *outer, rows, cols = shape
    if how == "transposed":
        return torch.empty(*outer, cols, rows, dtype=dtype).mT
    if how == "broadcast":
        return torch.empty(*outer, 1, cols, dtype=dtype).expand(shape)
    wide = torch.empty(
        *outer, rows, {"dense": cols, "stepped": 2 * cols}.get(how, cols + 16), dtype=dtype
    )
    first = int(how == "offset")
    return wide[..., ::2] if how == "stepped" else wide[..., first : first + cols]


def random_inputs(op, chance):
    def size():
        value = round(2 ** chance.uniform(0, 13))
        return value + -value % chance.choice([1, 8, 8, 64, 256])

    def matrix(*shape):
        how = chance.choice([*ARRANGEMENTS, "dense", "dense", "transposed"])
        return unwritten(shape, dtype, how)

    m, n, k, dtype = size(), size(), size(), chance.choice([*DTYPE_CODES])
    batch = chance.choice([(), (), (3,)])
    if op == "matmul":
        return matrix(*batch, m, k), matrix(*chance.choice([batch, batch, ()]), k, n)
    if op == "embed_matmul":
        return torch.empty(m, dtype=torch.int64), matrix(101, k), matrix(k, n)
    if op == "grouped_matmul":
        groups, dtype = chance.choice([2, 7, 64]), chance.choice([torch.float16, torch.bfloat16])
        weights = matrix(groups, k % 600 + 1, n % 600 + 1)
        weights = chance.choice([weights, weights, weights[:1].expand(weights.shape)])
        return matrix(m, weights.shape[1]), weights, torch.zeros(groups, dtype=torch.int32)
    if op == "swiglu":
        return matrix(m, k), matrix(2 * n, k)
    bias = chance.choice([None, torch.empty(n, dtype=dtype)])
    return matrix(m, k), matrix(n, k), bias, chance.choice([None, "gelu", "relu"])


def build_of(cubin):
    """As a `Build` of the planner, or by its name in cmake/kernels.cmake."""
    if cubin.source.stem == "grouped":
        tiling = " ".join(f"{it}={cubin.defines[it]}" for it in ("TILE_M", "TILE_N"))
        (size,) = re.findall(rf"set\((\w+) {tiling}\)", (ROOT / "cmake/kernels.cmake").read_text())
        return f"grouped_{cubin.defines['B_ORDER']}_{size}"
    return " ".join([cubin.source.stem, *(f"{name}={it}" for name, it in cubin.defines.items())])


def launch(build, args, values):
    names = (".".join(map(str, it.path)) for it in args.fields)
    fields = dict(zip(names, values, strict=True))
    fields.pop("product.threads", None)
    return {"build": "reduce" if build.startswith("reduce") else build, **fields}


def python_launches(steps):
    def number(value):
        if not isinstance(value, TensorSpec):
            return DTYPE_CODES.get(value, value) or 0
        given = value.base < len(steps.given)
        start = steps.given[value.base].data_ptr() if given else WORKSPACE
        return start + value.offset * value.element_size()

    runs = (it for it in steps.recorded if isinstance(it, Run))
    return [launch(build_of(it.binary), it.struct, map(number, it.values)) for it in runs]


class Recorded:
    """The library as recorder.cpp links it. A launch is its build and its arguments' fields."""

    def __init__(self, path):
        self._api, self._launches = CppApi(path), []
        self._callback = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_void_p)(self._report)
        self._api.library.record(pack(H100), H100.name.encode(), self._callback)

    def _report(self, build, address):
        args = read_struct(*ARGS.get(re.split("[ _]", build.decode())[0], GEMM_ARGS))
        data = ctypes.string_at(address, args.size)
        values = [struct.unpack_from(it.code, data, it.offset)[0] for it in args.fields]
        self._launches.append(launch(build.decode(), args, values))

    def launches(self, op, inputs, out):
        self._launches = []
        self._api(op, *inputs, out=out)
        return self._launches

    def check(self, op, inputs):
        """Returns the launches, which must be Python's."""
        out = empty_out(op, inputs)
        steps = python_kernel(op).steps(inputs, out)
        sides = self.launches(op, inputs, out), python_launches(steps)
        if any(isinstance(it, Call) and it.function is Tensor.copy_ for it in steps.recorded):
            # C++ has no PyTorch to copy with, so only the products can be compared.
            sides = [[it for it in side if it["build"] not in COPIES] for side in sides]
        layouts = [(x.shape, x.stride()) for x in inputs if isinstance(x, Tensor)]
        for cpp, python in zip(*sides, strict=True):
            assert cpp == python, layouts
        return sides[0]


@pytest.fixture
def recorded(tmp_path, monkeypatch):
    """A copy of the library, so that it reads the tuning table anew."""
    monkeypatch.setenv("SPEEDTRAP_TUNING", str(tmp_path / "tuning.jsonl"))
    monkeypatch.setattr(gemm, "card_of", lambda device: H100)
    table.tuned_plans.cache_clear()
    yield Recorded(shutil.copy(BUILT / "recorder.so", tmp_path))
    table.tuned_plans.cache_clear()


@pytest.mark.parametrize("op", [*OPS, "grouped_matmul"])
def test_it_launches_what_python_does(recorded, op):
    chance, seen = random.Random(0), set()
    for _ in range(300):
        seen |= {it["build"] for it in recorded.check(op, random_inputs(op, chance))}
    assert len(seen) >= (4 if op == "grouped_matmul" else 10)


def test_it_follows_the_tuning_table(recorded):
    shutil.copy(ROOT / "tests/gemm/tuning-format-1.jsonl", table.table_path())
    problem = Problem(1000, 1000, 4096, 1, "bf16", "bf16", "row", "col")
    stream_k = next(it for it in plans(problem, H100, True) if it.tiling.stream_k)
    table.store_plan(table.table_path(), H100, problem, stream_k._replace(band=3))
    tuned = [(it, plan) for (card, it), plan in table.tuned_plans().items() if card == H100.name]
    assert len(tuned) > 1
    for it, plan in tuned:
        a, b = torch.empty(it.m, it.k).bfloat16(), torch.empty(it.n, it.k).bfloat16().T
        assert recorded.check("matmul", (a, b))[0]["band"] == plan.band


@pytest.mark.filterwarnings("ignore:.*ignored")
@pytest.mark.parametrize("line", ["{", '{"tuning_format": 2}', '{"tuning_format": 1, "plan": 5}'])
def test_a_bad_tuning_table_costs_no_result(recorded, line):
    table.table_path().write_text(line + "\n")
    assert recorded.check("matmul", (torch.empty(64, 64), torch.empty(64, 64)))


@pytest.mark.parametrize("op", OPS)
def test_with_no_compiler_it_gives_the_built_in_tilings_what_they_take(recorded, op, monkeypatch):
    monkeypatch.setenv("SPEEDTRAP_NO_JIT", "1")
    chance, seen = random.Random(1), set()
    for _ in range(200):
        inputs = random_inputs(op, chance)
        for it in recorded.launches(op, inputs, empty_out(op, inputs)):
            kernel, _, variant = it["build"].partition("_")
            if not variant:
                continue
            seen.add(kernel)
            along, across = ("col", "row") if variant == "row" else ("row", "col")
            assert it["product.a.col_stride"] == it[f"product.b.{along}_stride"] == 1
            assert it["product.a.row_stride"] % 8 == it[f"product.b.{across}_stride"] % 8 == 0
            assert it["epilogue.gated"] == (variant == "gated")
            assert variant == "col" or not (it["epilogue.bias"] or it["epilogue.activation"])
            if kernel == "persistent":
                assert it["product.n"] % 8 == 0 and it["splits"] == 1
    assert seen == {"skinny", "persistent", "pieces"}


def build_cubin(build, cache, **environment):
    """With the NVRTC that Python uses."""
    built_with, used = (str(it.TOOLCHAIN.version()).split()[-1] for it in (cuda, nvrtc))
    if not built_with.startswith(used):
        pytest.skip(f"the toolkit is CUDA {built_with}, and Python's NVRTC is {used}")
    toolkit = Path(load_nvidia_dynamic_lib("nvrtc").abs_path).parents[1]
    environment |= {"SPEEDTRAP_CACHE": cache, "CUDA_HOME": toolkit}
    return subprocess.run([BUILT / "build_cubin", build], env=environment, capture_output=True)


@pytest.mark.parametrize("rows", [8, 4096])
def test_its_cubins_are_pythons(tmp_path, rows):
    problem = Problem(rows, 4096, 4096, 1, "bf16", "bf16", "row", "col")
    cubin = builds.cubin_for(problem, gemm.choose_plan(problem, H100)[0])
    done = build_cubin(build_of(cubin), tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stdout == cubin.build().read_bytes()


def test_a_cubin_is_built_once_and_again_if_damaged(tmp_path):
    problem = Problem(8, 64, 64, 1, "fp16", "fp16", "row", "row")
    build = build_of(builds.cubin_for(problem, gemm.choose_plan(problem, H100)[0]))
    assert b"SPEEDTRAP_NO_JIT" in build_cubin(build, tmp_path, SPEEDTRAP_NO_JIT="1").stderr
    image = build_cubin(build, tmp_path).stdout
    assert image.startswith(b"\x7fELF")
    assert build_cubin(build, tmp_path, SPEEDTRAP_NO_JIT="1").stdout == image
    (file,) = (tmp_path / "cpp").iterdir()
    file.write_bytes(file.read_bytes()[:-100])
    assert build_cubin(build, tmp_path).stdout == image


@pytest.fixture(scope="module")
def api():
    return CppApi(BUILT / "from_python.so")


def drawn_inputs(op, sizes, dtype, layouts=("dense", "dense")):
    if op == "grouped_matmul":
        return get_op(op).make_inputs(get_op(op).case(sizes, dtype, layout=layouts), 0, "cuda")
    (m, n, k), draw = sizes, Draw(0, "cuda", dtype)
    second = {"linear": (n, k), "swiglu": (2 * n, k)}.get(op, (k, n))
    x, y = map(arrange, (draw.normal(it, k**-0.25) for it in ((m, k), second)), layouts)
    if op == "embed_matmul":
        return draw.indices([m], 0, m), x, y
    return (x, y, draw.normal([n]), "gelu") if op == "linear" else (x, y)


@pytest.mark.hopper
@pytest.mark.parametrize(
    ("op", "sizes", "dtype", "layouts"),
    [
        ("matmul", (2048, 2048, 1024), "bf16", ("dense", "dense")),
        ("matmul", (1000, 1000, 8192), "fp16", ("transposed", "transposed")),
        ("matmul", (1031, 1101, 515), "bf16", ("offset", "stepped")),
        ("matmul", (1031, 1101, 515), "fp32", ("stepped", "transposed")),
        ("matmul", (70, 40, 8200), "fp32", ("dense", "dense")),
        ("linear", (16, 4096, 4096), "bf16", ("dense", "dense")),
        ("linear", (1160, 1288, 520), "fp16", ("transposed", "padded")),
        ("swiglu", (1160, 1288, 520), "bf16", ("dense", "transposed")),
        ("swiglu", (4200, 1100, 136), "fp32", ("dense", "dense")),
        ("embed_matmul", (3300, 520, 4104), "bf16", ("dense", "dense")),
        ("grouped_matmul", (5000, 1544, 520, 24), "bf16", "nt"),
        ("grouped_matmul", (200, 331, 517, 24), "fp16", "offset"),
    ],
)
def test_it_gives_the_bits_that_python_does(api, op, sizes, dtype, layouts):
    inputs = drawn_inputs(op, sizes, dtype, layouts)
    wanted = python_kernel(op)(*inputs)
    for _ in range(2):  # The second call reuses the first one's workspace.
        assert torch.equal(api(op, *inputs, out=torch.full_like(wanted, torch.nan)), wanted)


@pytest.mark.hopper
def test_a_first_call_can_be_captured_in_a_graph(api):
    inputs = drawn_inputs("matmul", (523, 331, 1027), "fp16")
    out, graph = empty_out("matmul", inputs), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        api("matmul", *inputs, out=out)
    inputs[0].neg_()
    graph.replay()
    assert torch.equal(out, python_kernel("matmul")(*inputs))
