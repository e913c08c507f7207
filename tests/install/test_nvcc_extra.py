"""The nvcc extra compiles our kernels by itself."""

import re
import sys
from pathlib import Path

import pytest

from speedtrap.ops.registry import get_kernel
from speedtrap.toolchains import cache, cuda

pytestmark = pytest.mark.cuda
HOMES = [it.parents[1] for folder in sys.path for it in Path(folder).glob("nvidia/cu13/bin/nvcc")]


@pytest.mark.skipif(not HOMES, reason="needs the nvcc extra: pip install '.[nvcc]'")
def test_a_gemm_builds_from_the_wheels_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_HOME", str(HOMES[0]))
    monkeypatch.setenv("SPEEDTRAP_CACHE", str(tmp_path))
    monkeypatch.setenv("NVCC_APPEND_FLAGS", "-Xcompiler=-H -Xlinker=--trace")  # Lists each file.
    binary = get_kernel("matmul", "hopper_v9").program.units()[0].build()
    log = cache.note_of(binary)["log"]
    for name in ("cuda_bf16.h", "libcudart_static.a"):
        used = [Path(it).resolve() for it in re.findall(rf"/\S+/{name}", log)]
        assert used and all(it.is_relative_to(HOMES[0].resolve()) for it in used)


def test_nvcc_with_no_host_compiler_counts_as_missing(tmp_path, monkeypatch):
    nvcc = tmp_path / "bin/nvcc"
    nvcc.parent.mkdir()
    nvcc.write_text("#!/bin/sh\necho release 13.0, V13.0.1\n")
    nvcc.chmod(0o755)
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(nvcc.parent))
    for name in ("NVCC_CCBIN", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"):
        monkeypatch.delenv(name, raising=False)
    assert cuda.TOOLCHAIN.version() is None
    monkeypatch.setenv("NVCC_PREPEND_FLAGS", "-ccbin=/opt/clang++")
    assert cuda.TOOLCHAIN.version() == "nvcc 13.0.1"
