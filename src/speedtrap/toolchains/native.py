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

from speedtrap.core.errors import BuildError, LaunchError, Unsupported
from speedtrap.core.kernel import Program
from speedtrap.core.toolchain import Toolchain
from speedtrap.toolchains.cache import Entry, jit_forbidden

PACKAGE = Path(__file__).resolve().parent.parent
"""The include path: sources say `#include "native/abi.h"`."""

DTYPE_CODES = {"fp32": 0, "fp16": 1, "bf16": 2, "fp8": 3}
_UNSUPPORTED = -1
_INCLUDE = re.compile(rb'^(?:\xef\xbb\xbf)?[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]', re.M)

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


def run_compiler(command: Sequence[str | Path], source: Path) -> str:
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    )
    if done.returncode:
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
    def compile(self, arguments: list[str]) -> str:
        """Run the compiler, and return what it printed."""

    @property
    def label(self) -> str:
        return " ".join([self.source.name, *(f"{k}={v}" for k, v in self.defines.items())])

    def _options(self) -> list[str]:
        return [*self.flags(), *(f"-D{name}={value}" for name, value in self.defines.items())]

    def _entry(self) -> Entry:
        contents = [file.read_bytes() for file in with_headers(self.source)]
        target = f"{platform.system()}-{platform.machine()}"
        return Entry(f"{self.source.stem}.so", [target, *self._options(), *contents])

    def build(self) -> Path:
        def write(target: Path) -> str:
            source = str(self.source.absolute())
            return self.compile([*self._options(), f"-I{PACKAGE}", source, "-o", str(target)])

        return self._entry().get(self.toolchain.version(), write, self.toolchain.remedy)

    def missing(self) -> str | None:
        if (self.toolchain.version() and not jit_forbidden()) or self._entry().usable(None):
            return None
        return (
            "not built, and SPEEDTRAP_NO_JIT is set" if jit_forbidden() else self.toolchain.remedy
        )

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

    def missing(self) -> str | None:
        reason = None
        for library in self._libraries:
            if not (reason := library.missing()):
                break
        return reason
