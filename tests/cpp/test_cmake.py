"""Builds the C++ library, and has CTest run its suites."""

import fcntl
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from speedtrap.ops.registry import op_names
from speedtrap.toolchains.cuda import find_tool

ROOT = Path(__file__).parents[2]
pytestmark = [
    pytest.mark.timeout(1800),
    pytest.mark.cpp,
    pytest.mark.skipif(not shutil.which("cmake"), reason="needs cmake"),
]


def run(*command, status=0, **environment):
    done = subprocess.run(
        list(map(str, command)),
        cwd=ROOT,
        env={**os.environ, **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == status, done.stdout[-6000:]
    return done.stdout


def build(folder, *options):
    run("cmake", "-S", ROOT, "-B", folder, f"-DSPEEDTRAP_PYTHON={sys.executable}", *options)
    run("cmake", "--build", folder, "--parallel", os.cpu_count())
    return folder


def passed(log):
    return re.findall(r"Test +#\d+: (\S+) .* Passed", log)


def ctest(folder, *options):
    """The names of the tests that passed. None may fail."""
    common = ["--output-on-failure", "--no-tests=error", "--parallel", 2]
    return passed(run("ctest", "--test-dir", folder, *common, *options))


@pytest.fixture
def folder(tmp_path_factory, worker_id):
    """One build folder for all of pytest's processes, which take turns in it. Turning CUDA on or
    off then recompiles only what depends on it."""
    own = tmp_path_factory.getbasetemp()
    shared = own if worker_id == "master" else own.parent
    with open(shared / "cmake.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield shared / "cmake"


@pytest.fixture
def without_cuda(folder):
    return build(folder, "-DSPEEDTRAP_CUDA=OFF")


def test_googletest_suites_and_installation_without_cuda(without_cuda):
    if not shutil.which("just"):
        names = ctest(without_cuda, "-L", "cpp")
    else:
        names = passed(run("just", "test-cpp", SPEEDTRAP_BUILD_DIR=str(without_cuda)))
    assert "Package.IsFoundOnceInstalled" in names
    if len(names) == 1:
        pytest.skip("the installation works, but GoogleTest is missing: install libgtest-dev")
    assert {"On/Ops.Swiglu/cpu_bf16", "Errors.NoGpu"} <= set(names)


@pytest.mark.perf
def test_each_op_has_a_benchmark_that_reports(without_cuda):
    ops = {path.stem for path in (ROOT / "include/speedtrap").iterdir()} & {*op_names()}
    assert set(ctest(without_cuda, "-R", "^bench_")) == {f"bench_{op}.cpu" for op in ops}
    bench = without_cuda / "bench_add"
    report = run(bench, "--device", "cpu", "--size", "1048576", "--iters=10")
    assert re.fullmatch(r"add .* size=1048576 iters=10: [\d.]+ us a call, [\d.]+ GB/s\n", report)
    assert "--size must be a whole number" in run(bench, "--size", "-1", status=2)
    assert "built without CUDA" in run(bench, "--device", "cuda", status=3)


def test_python_suites_on_the_staged_package(without_cuda):
    suites = {f"python.{name}" for name in ("stage", "correctness", "dispatch", "smoke")}
    assert set(ctest(without_cuda, "-L", "python")) == suites


@pytest.mark.cuda
def test_with_cuda(folder):
    if not (nvcc := find_tool("nvcc")):
        pytest.skip("needs nvcc")
    build(folder, "-DSPEEDTRAP_CUDA=ON", f"-DSPEEDTRAP_NVCC={nvcc}")
    names = ctest(folder, "-LE", "python")
    assert {"Package.IsFoundOnceInstalled", "parity.launches"} <= set(names)
