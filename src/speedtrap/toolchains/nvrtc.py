"""The library's GPU kernels: cubins that NVRTC builds, and the host code that launches them.

PyTorch's CUDA wheels bring NVRTC and the few headers that are needed, so no toolkit is.
native/host/launcher.h describes the two files of such a kernel.
"""

import ctypes
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property, partial
from pathlib import Path

from speedtrap.core.errors import LaunchError, Unavailable
from speedtrap.core.toolchain import Toolchain
from speedtrap.toolchains import driver
from speedtrap.toolchains.cpp import CppLibrary
from speedtrap.toolchains.native import PACKAGE, Binary, run_compiler, with_headers

HOPPER = "90a"
AMPERE = "80"
OLDEST = (12, 4)
"""Of NVRTC and of the driver: the first CUDA that can tell how many SMs a context has."""

_MAIN = Path(__file__).with_name("nvrtc_main.py")
_STANDARD_LIBRARY = PACKAGE / "native" / "nvrtc"
_SERIALIZED = "wgmma.mma_async instructions are serialized"
_DRIVER_TOO_OLD = (35, 36, 200, 209, 222)
"""The CUDA errors that mean it: a missing function, or a cubin that it cannot read."""


@cache
def _headers() -> str | None:
    """The folder of cuda.h and cuda_bf16.h."""
    try:
        from cuda.pathfinder import find_nvidia_header_directory
    except ImportError:
        return None
    folder: str | None = find_nvidia_header_directory("cudart")
    return folder


@cache
def _library() -> str:
    """The file that cuda-bindings has loaded, and whose version `_installed` tells."""
    from cuda.pathfinder import load_nvidia_dynamic_lib

    return str(load_nvidia_dynamic_lib("nvrtc").abs_path)


@cache
def _installed() -> tuple[int, int] | None:
    try:
        from cuda.bindings import nvrtc

        _, major, minor = nvrtc.nvrtcVersion()
    except Exception:  # Which kind it is depends on the version of cuda-bindings.
        return None
    return (major, minor) if _headers() else None


def _version() -> str | None:
    found = _installed()
    return "NVRTC {}.{}".format(*found) if found and found >= OLDEST else None


def _fault() -> str | None:
    if (found := _installed()) and found < OLDEST:
        return "NVRTC {}.{} is too old: {}.{} or later is needed".format(*found, *OLDEST)
    return driver.too_old_for(max(OLDEST, (found[0], 0) if found else OLDEST))


TOOLCHAIN = Toolchain(
    "nvrtc",
    _version,
    "install a CUDA build of PyTorch, or `pip install '.[nvcc]'` in speedtrap's clone",
    _fault,
)


def architecture_of(capability: tuple[int, int]) -> str:
    """What to build for. Code for 8.0 runs on every 8.x."""
    major, minor = capability
    return {8: AMPERE, 9: HOPPER}.get(major, f"{major}{minor}")


class Launcher(CppLibrary):
    """The host code of a kernel, which serves all its cubins."""

    def flags(self) -> list[str]:
        return ["-std=c++17", "-O2", "-shared", "-fPIC", "-fvisibility=hidden", "-s"]

    def compile(self, arguments: list[str], scratch: Path) -> str:
        command = [self.compiler(), f"-isystem{_headers()}", *arguments, "-ldl"]
        return run_compiler(command, self.source, scratch)

    def compiler_version(self) -> str | None:
        return super().compiler_version() if TOOLCHAIN.version() else None


def _contents(source: Path) -> list[bytes]:
    files = [*with_headers(source), *sorted(_STANDARD_LIBRARY.iterdir())]
    return [file.read_bytes() for file in files]


_own_contents = cache(_contents)
"""A source of ours has hundreds of builds, and does not change."""

_open_images: list[bytes] = []
"""Launchers point into these. Threads that open one cubin at once each bring their own."""


class Cubin(Binary):
    """One build of a kernel's device code. `entry` runs it through its launcher."""

    toolchain = TOOLCHAIN
    suffix = ".cubin"

    def __init__(
        self,
        source: Path,
        launcher: Launcher,
        defines: Mapping[str, object] | None = None,
        architecture: str = HOPPER,
        off_if_serialized: str | None = None,
    ) -> None:
        super().__init__(source, defines)
        self.launcher, self.architecture = launcher, architecture
        self._off_if_serialized = off_if_serialized

    def flags(self) -> list[str]:
        return ["-std=c++17", f"-arch=sm_{self.architecture}", "-default-device", "-Xptxas=-v"]

    def inputs(self) -> Sequence[str | bytes]:
        read = _own_contents if self.source.is_relative_to(PACKAGE) else _contents
        return [*self._options(), *read(self.source)]

    def compile(self, arguments: list[str], scratch: Path) -> str:
        script = [sys.executable, "-I", "-S", str(_MAIN), _library()]
        folders = [f"-I{_STANDARD_LIBRARY}", f"-I{_headers()}"]
        log = run_compiler([*script, *folders, *arguments], self.source, scratch)
        on, off = (f"-D{self._off_if_serialized}={it}" for it in (1, 0))
        if on in arguments and _SERIALIZED in log:
            return self.compile([off if it == on else it for it in arguments], scratch)
        return log

    def parts(self) -> list[Binary]:
        return [self, self.launcher]

    @cached_property
    def entry(self) -> Callable[[bytes], int]:
        _open_images.append(image := self.build().read_bytes())
        library = self.launcher.loaded
        library.speedtrap_open_cubin.restype = ctypes.c_void_p
        handle = ctypes.c_void_p(library.speedtrap_open_cubin(image))
        return partial(library.speedtrap_run, handle)

    def failure(self, status: int) -> Exception:
        kind = Unavailable if status in _DRIVER_TOO_OLD else LaunchError
        return kind(f"{self.source.name} failed: {driver.describe(status)}")


class CubinFamily:
    """A kernel's two files, and each build of them that has been asked for.

    The host code is the .cpp file of the same name, unless another is given.

    `off_if_serialized` names a macro under which a wgmma operand stays in registers across a loop.
    A ptxas that runs short of registers serializes wgmma, and then can overwrite such an operand
    (seen with 13.0). Such a build is made again with the macro at 0.
    """

    def __init__(
        self, source: Path, launcher: Path | None = None, off_if_serialized: str | None = None
    ) -> None:
        self._source, self._off_if_serialized = source, off_if_serialized
        self._launcher = _launcher(launcher or source.with_suffix(".cpp"))
        self._builds: dict[tuple[object, ...], Cubin] = {}

    def get(self, architecture: str = HOPPER, **defines: object) -> Cubin:
        key = (architecture, *defines.items())
        if key not in self._builds:
            cubin = Cubin(
                self._source, self._launcher, defines, architecture, self._off_if_serialized
            )
            self._builds.setdefault(key, cubin)
        return self._builds[key]


_launcher = cache(Launcher)
