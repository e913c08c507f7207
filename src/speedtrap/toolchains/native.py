"""Shared libraries with one C entry point, built from C++ or CUDA and called through ctypes."""

import ctypes
import os
import platform
import re
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from speedtrap.core.errors import BuildError, LaunchError, Unavailable, Unsupported
from speedtrap.core.kernel import Program
from speedtrap.core.toolchain import Toolchain
from speedtrap.toolchains.cache import Entry, jit_forbidden, usable

PACKAGE = Path(__file__).resolve().parent.parent
"""The include path: sources say `#include "native/abi.h"`."""

HOST = f"{platform.system()}-{platform.machine()}"
DTYPE_CODES = {"fp32": 0, "fp16": 1, "bf16": 2, "fp8": 3}
_UNSUPPORTED = -1
_INCLUDE = re.compile(rb'^(?:\xef\xbb\xbf)?[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]', re.M)
_DISK_FULL = re.compile(r"(No space left on device|Disk quota exceeded)'?$", re.M)

Call = Callable[[bytes], None]
"""Runs a kernel on its packed argument struct, and raises if it reports a failure."""


def with_headers(source: Path) -> list[Path]:
    """A source file, then each header of its own or of ours that it includes at any depth."""
    found = [source.resolve()]
    for file in found:
        for name in map(os.fsdecode, _INCLUDE.findall(file.read_bytes())):
            places = (folder / name for folder in (file.parent, PACKAGE))
            header = next((place.resolve() for place in places if place.is_file()), None)
            if header and header not in found:
                found.append(header)
    return found


@cache
def version_output(compiler: str) -> str:
    """What `--version` prints; nothing if the program does not run."""
    try:
        done = subprocess.run([compiler, "--version"], capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return ""
    return done.stdout


def run_compiler(command: Sequence[str | Path], source: Path, scratch: Path | None = None) -> str:
    """Temporary files go to `scratch`, so that a killed build leaves them in one known place."""
    environment = dict(os.environ)
    if scratch and "," not in str(scratch):  # nvcc passes their names on in lists.
        environment["TMPDIR"] = str(scratch)
    done = subprocess.run(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        env=environment,
    )
    if done.returncode:
        if full := _DISK_FULL.search(done.stdout):
            raise Unavailable(f"cannot build {source.name}: {full[1]}")
        raise BuildError(f"{source.name} does not compile:\n{done.stdout.strip()}")
    return done.stdout


class Library(ABC):
    """One source file compiled with one set of macros."""

    toolchain: Toolchain

    def __init__(self, source: Path, defines: Mapping[str, object] | None = None) -> None:
        self.source = source
        self.defines = {
            name: int(value) if isinstance(value, bool) else value
            for name, value in (defines or {}).items()
        }

    @abstractmethod
    def flags(self) -> list[str]:
        """The compiler's options, macros and paths aside."""

    @abstractmethod
    def compile(self, arguments: list[str], scratch: Path) -> str:
        """Run the compiler, and return what it printed."""

    @property
    def label(self) -> str:
        return " ".join([self.source.name, *(f"{k}={v}" for k, v in self.defines.items())])

    def _options(self) -> list[str]:
        return [*self.flags(), *(f"-D{name}={value}" for name, value in self.defines.items())]

    def _entry(self) -> Entry:
        contents = [file.read_bytes() for file in with_headers(self.source)]
        return Entry(f"{self.source.stem}.so", [HOST, *self._options(), *contents])

    def _write(self, target: Path) -> str:
        files = [str(self.source.absolute()), "-o", str(target)]
        return self.compile([*self._options(), f"-I{PACKAGE}", *files], target.parent)

    def build(self) -> Path:
        return self._entry().get(self.toolchain.version(), self._write, self.toolchain.remedy)

    def cannot_build(self) -> str | None:
        if jit_forbidden():
            return "not built, and SPEEDTRAP_NO_JIT is set"
        return None if self.toolchain.version() else self.toolchain.remedy

    def cached(self) -> bool:
        return usable(self._entry().binary)

    def prebuilt(self) -> bool:
        return usable(self._entry().prebuilt)

    def missing(self) -> str | None:
        reason = self.cannot_build()
        return reason if reason and not (self.prebuilt() or self.cached()) else None

    @cached_property
    def call(self) -> Call:
        try:
            library = ctypes.CDLL(str(self.build()))
            entry = library.speedtrap_run
        except (OSError, AttributeError) as error:
            raise BuildError(f"{self.source.name} does not load: {error}") from error
        entry.argtypes, entry.restype = [ctypes.c_char_p], ctypes.c_int

        def call(arguments: bytes) -> None:
            if status := entry(arguments):
                raise self._error(library, status)

        return call

    def _error(self, library: ctypes.CDLL, status: int) -> Exception:
        if status == _UNSUPPORTED:
            return Unsupported(f"{self.source.name} does not support these inputs")
        reason = f"status {status}"
        if describe := getattr(library, "speedtrap_describe", None):
            describe.restype = ctypes.c_char_p
            reason = describe(status).decode()
        return LaunchError(f"{self.source.name} failed: {reason}")


class NativeProgram(Program):
    """Libraries, and `bind`, which makes the op's function over them. Each builds on first use.

    Where the libraries take work to list, pass a function that lists them.
    """

    def __init__(
        self,
        libraries: Sequence[Library] | Callable[[], Sequence[Library]],
        bind: Callable[[], Callable[..., Any]],
    ) -> None:
        self._listed = libraries
        self._bind = bind

    @cached_property
    def _libraries(self) -> Sequence[Library]:
        return self._listed() if callable(self._listed) else self._listed

    def load(self) -> Callable[..., Any]:
        return self._bind()

    def sources(self) -> list[Path]:
        mains = dict.fromkeys(library.source for library in self._libraries)
        return list(dict.fromkeys(file for main in mains for file in with_headers(main)))

    def units(self) -> Sequence[Library]:
        return self._libraries

    @cached_property
    def _prebuilt(self) -> bool:
        return all(library.prebuilt() for library in self._libraries)

    def missing(self) -> str | None:
        """A moved cache may hold just the binaries that its calls need. A wheel holds whole
        kernels, so there a few binaries are only those shared with another kernel."""
        reason = self._libraries[0].cannot_build()
        if not reason or self._prebuilt or any(library.cached() for library in self._libraries):
            return None
        return reason
