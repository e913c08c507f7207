"""CUDA C++ through nvcc, for a file that launches its own kernels: a user's, or a ladder's.

The runtime is linked statically, so a binary needs only the driver.
"""

import os
import re
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from speedtrap.core.toolchain import Toolchain
from speedtrap.toolchains import driver
from speedtrap.toolchains.native import Library, run_compiler, version_output

_OLDEST = 12


def find_tool(name: str) -> Path | None:
    """A program of the CUDA toolkit: under CUDA_HOME, on PATH, from a wheel or in /usr/local."""
    homes = [os.environ.get(variable) for variable in ("CUDA_HOME", "CUDA_PATH")]
    places = [Path(home, "bin", name) for home in homes if home]
    if on_path := shutil.which(name):
        places.append(Path(on_path))
    for wheel in ("nvidia/cu13/bin", "triton/backends/nvidia/bin"):
        places += [Path(folder, wheel, name) for folder in sys.path]
    places.append(Path("/usr/local/cuda/bin", name))
    return next((place for place in places if os.access(place, os.X_OK)), None)


def _has_host_compiler() -> bool:
    """nvcc compiles nothing without one, and runs gcc unless it is told of another."""
    flags = " ".join(os.environ.get(f"NVCC_{end}_FLAGS", "") for end in ("PREPEND", "APPEND"))
    named = os.environ.get("NVCC_CCBIN") or re.search("-ccbin|--compiler-bindir", flags)
    return bool(named or shutil.which("gcc"))


def _version() -> str | None:
    nvcc = find_tool("nvcc") if _has_host_compiler() else None
    match = re.search(r"V(\d+\.\d+\.\d+)", version_output(str(nvcc))) if nvcc else None
    return f"nvcc {match[1]}" if match else None


def _fault() -> str | None:
    if (version := _version()) is None:
        return None
    major = int(version.removeprefix("nvcc ").partition(".")[0])
    if major < _OLDEST:
        return f"{version} is too old: CUDA {_OLDEST} or later is needed"
    return driver.too_old_for((major, 0))


TOOLCHAIN = Toolchain(
    "cuda",
    _version,
    "install g++, and the CUDA toolkit or `pip install '.[nvcc]'` in speedtrap's clone",
    _fault,
)


class CudaLibrary(Library):
    toolchain = TOOLCHAIN

    def __init__(
        self,
        source: Path,
        defines: Mapping[str, object] | None = None,
        architectures: tuple[str, ...] = ("90a",),
    ) -> None:
        super().__init__(source, defines)
        self.architectures = architectures

    def flags(self) -> list[str]:
        # Hidden visibility: two builds of one source must not share their static variables.
        return [
            *("-std=c++17", "-O3", "-shared", "-Xptxas=-v", "--expt-relaxed-constexpr"),
            "-Xcompiler=-fPIC,-fvisibility=hidden",
            *(f"-gencode=arch=compute_{arch},code=sm_{arch}" for arch in self.architectures),
        ]

    def compile(self, arguments: list[str], scratch: Path) -> str:
        nvcc = find_tool("nvcc")
        assert nvcc is not None
        wheel_libraries = nvcc.parent.parent / "lib"  # nvcc itself looks only in lib64.
        return run_compiler([nvcc, f"-L{wheel_libraries}", *arguments], self.source, scratch)
