"""What the Gluon, Mojo, Tilus and CuTe DSL kernels promise beyond what every kernel does."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch
from support import kernel_param

import speedtrap
from speedtrap.core.errors import Unavailable
from speedtrap.library.kernels import obstacle
from speedtrap.ops.registry import all_kernels
from speedtrap.toolchains.catalog import all_toolchains
from speedtrap.toolchains.native import PACKAGE

LANGUAGES = ("gluon", "mojo", "tilus", "cute")
KERNELS = [kernel for kernel in all_kernels("matmul") if kernel.language in LANGUAGES]
AHEAD_OF_TIME = [kernel for kernel in KERNELS if kernel.rank and kernel.language != "gluon"]

on_the_gpu = pytest.mark.parametrize(
    ("kernel", "device"), [kernel_param(kernel, "cuda") for kernel in KERNELS]
)


def operands(kernel, device, m=200, n=328, k=136):
    """Small integers, so that the product is exact in any order of summation."""
    if reason := obstacle(kernel, device):
        pytest.skip(reason)
    draw = torch.Generator().manual_seed(m)
    return [torch.randint(-1, 2, it, generator=draw).half().to(device) for it in ((m, k), (k, n))]


def exact(a, b):
    return (a.double() @ b.double()).half()


def first_unit(kernel):
    if reason := kernel.program.missing():
        pytest.skip(reason)
    return kernel.program.units()[0]


def test_each_language_has_a_toolchain_and_one_best_kernel():
    remedies = {it.language: it.remedy for it in all_toolchains()}
    assert all("pip install" in remedies[language] for language in LANGUAGES)
    assert sorted(kernel.language for kernel in KERNELS if kernel.rank) == sorted(LANGUAGES)


def test_listing_the_kernels_imports_no_compiler():
    script = (
        "import sys; from speedtrap.workflows.survey import kernel_rows, machine_rows; "
        "kernel_rows('matmul'); machine_rows(); "
        "print({'tilus', 'cutlass', 'mojo', 'triton.experimental.gluon'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.parametrize("kernel", [kernel_param(it) for it in AHEAD_OF_TIME])
def test_a_moved_cache_serves_a_machine_without_the_compiler(kernel, tmp_path, monkeypatch):
    unit = first_unit(kernel)
    built = unit.build()
    monkeypatch.setenv("SPEEDTRAP_CACHE", str(tmp_path))
    monkeypatch.delenv("SPEEDTRAP_NO_JIT", raising=False)
    monkeypatch.setattr(unit, "toolchain", replace(unit.toolchain, version=lambda: None))
    assert f"[{kernel.language}]" in unit.missing()
    with pytest.raises(Unavailable, match="pip install"):
        unit.build()
    shutil.copytree(built.parent, tmp_path / built.parent.name)
    assert unit.missing() is None
    assert unit.build() == tmp_path / built.parent.name / built.name


@pytest.mark.parametrize(
    "kernel", [kernel_param(it) for it in AHEAD_OF_TIME if it.language != "mojo"]
)
def test_a_library_loads_none_of_its_languages_runtime(kernel):
    script = (
        "import ctypes, sys; ctypes.CDLL(sys.argv[1]).speedtrap_run; "
        "print(open('/proc/self/maps').read())"
    )
    library = first_unit(kernel).build()
    loaded = subprocess.check_output([sys.executable, "-c", script, library], text=True)
    assert library.name in loaded
    assert [name for name in ("libtvm", "libcute", "libcudart") if name in loaded] == []


@on_the_gpu
def test_runs_inside_torch_compile_as_one_graph(kernel, device):
    torch.compiler.reset()

    @torch.compile(fullgraph=True)
    def layer(a, b):
        return speedtrap.matmul(-a, b, kernel=kernel.name).relu()

    for m in (200, 72):  # The second makes m dynamic.
        a, b = operands(kernel, device, m)
        assert torch.equal(layer(a, b), exact(-a, b).relu())


@on_the_gpu
def test_is_captured_whole_by_a_cuda_graph(kernel, device):
    a, b = operands(kernel, device)
    speedtrap.matmul(a, b, kernel=kernel.name)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        c = speedtrap.matmul(a, b, kernel=kernel.name)
    a.neg_()
    graph.replay()
    assert torch.equal(c, exact(a, b))


@on_the_gpu
def test_runs_on_a_thread_that_has_never_used_cuda(kernel, device):
    a, b = operands(kernel, device)
    out = a.new_zeros(len(a), b.shape[1])
    with ThreadPoolExecutor(1) as pool:
        pool.submit(speedtrap.matmul, a, b, out=out, kernel=kernel.name).result()
    assert torch.equal(out, exact(a, b))


@on_the_gpu
@pytest.mark.parametrize("transposed", [False, True])
def test_each_block_can_take_many_tiles_of_many_stages(kernel, device, transposed):
    a, b = operands(kernel, device, 4200, 3848, 840)
    b = b.T.contiguous().T if transposed else b
    assert torch.equal(speedtrap.matmul(a, b, kernel=kernel.name), exact(a, b))


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("language", "module"), [("gluon", "triton"), ("tilus", "tilus"), ("cute", "cutlass")]
)
def test_the_starter_passes_check(language, module, tmp_path):
    pytest.importorskip(module)
    source = PACKAGE / "formats" / "starters" / language / "matmul.py.in"
    result = speedtrap.check(shutil.copy(source, tmp_path / "mine.py"))
    assert result.verdict == "pass", result.findings
