"""Binaries with one C entry point, built from C++ or CUDA and called through ctypes."""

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
WRONG_PLAN = -3
"""Both are a `Status` of native/abi.h."""
_INCLUDE = re.compile(rb'^(?:\xef\xbb\xbf)?[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]', re.M)
_DISK_FULL = re.compile(r"(No space left on device|Disk quota exceeded)'?$", re.M)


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


class Binary(ABC):
    """One source file compiled with one set of macros."""

    toolchain: Toolchain
    suffix: str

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

    def inputs(self) -> Sequence[str | bytes]:
        """All that the result depends on, the compiler aside."""
        return [HOST, *self._options(), *(file.read_bytes() for file in with_headers(self.source))]

    def _cache_entry(self) -> Entry:
        return Entry(self.source.stem + self.suffix, self.inputs())

    def _write(self, target: Path) -> str:
        files = [str(self.source.absolute()), "-o", str(target)]
        return self.compile([*self._options(), f"-I{PACKAGE}", *files], target.parent)

    def compiler_version(self) -> str | None:
        return self.toolchain.version()

    def build(self) -> Path:
        return self._cache_entry().get(self.compiler_version(), self._write, self.toolchain.remedy)

    def cannot_build(self) -> str | None:
        if jit_forbidden():
            return "not built, and SPEEDTRAP_NO_JIT is set"
        return None if self.compiler_version() else self.toolchain.remedy

    def cached(self) -> bool:
        return usable(self._cache_entry().binary)

    def prebuilt(self) -> bool:
        return usable(self._cache_entry().prebuilt)

    def up_to_date(self) -> bool:
        """Whether `build` would return at once."""
        return self._cache_entry().find(self.compiler_version()) is not None

    def missing(self) -> str | None:
        reason = self.cannot_build()
        lacking = reason if reason and not (self.prebuilt() or self.cached()) else None
        return self.toolchain.fault() or lacking

    def parts(self) -> list["Binary"]:
        """All that must be built for it to run."""
        return [self]

    @property
    @abstractmethod
    def entry(self) -> Callable[[bytes], int]:
        """Runs the kernel on its packed argument struct, and returns its status."""

    @abstractmethod
    def failure(self, status: int) -> Exception:
        """The error for a status that native/abi.h does not name."""

    def error(self, status: int) -> Exception:
        if status == _UNSUPPORTED:
            return Unsupported(f"{self.source.name} does not support these inputs")
        return self.failure(status)

    def call(self, arguments: bytes) -> None:
        if status := self.entry(arguments):
            raise self.error(status)


class Library(Binary):
    """A shared library that exports `speedtrap_run`."""

    suffix = ".so"

    @cached_property
    def loaded(self) -> ctypes.CDLL:
        try:
            library = ctypes.CDLL(str(self.build()))
            library.speedtrap_run  # noqa: B018
        except (OSError, AttributeError) as error:
            raise BuildError(f"{self.source.name} does not load: {error}") from error
        return library

    @property
    def entry(self) -> Callable[[bytes], int]:
        return self.loaded.speedtrap_run

    def failure(self, status: int) -> Exception:
        reason = f"status {status}"
        if describe := getattr(self.loaded, "speedtrap_describe", None):
            describe.restype = ctypes.c_char_p
            reason = describe(status).decode()
        return LaunchError(f"{self.source.name} failed: {reason}")


class NativeProgram(Program):
    """Binaries, and `bind`, which makes the op's function over them. Each builds on first use.

    Where the binaries take work to list, pass a function that lists them. If that function runs
    a binary, `listing` is that binary and one of each other kind: `missing` then builds nothing.
    """

    def __init__(
        self,
        binaries: Sequence[Binary] | Callable[[], Sequence[Binary]],
        bind: Callable[[], Callable[..., Any]],
        listing: Sequence[Binary] = (),
    ) -> None:
        self._listed, self.listing = binaries, listing
        self._bind = bind

    @cached_property
    def _binaries(self) -> Sequence[Binary]:
        listed = self._listed() if callable(self._listed) else self._listed
        return list(dict.fromkeys(part for binary in listed for part in binary.parts()))

    def load(self) -> Callable[..., Any]:
        return self._bind()

    def sources(self) -> list[Path]:
        mains = dict.fromkeys(binary.source for binary in self._binaries)
        return list(dict.fromkeys(file for main in mains for file in with_headers(main)))

    def units(self) -> Sequence[Binary]:
        return self._binaries

    @cached_property
    def _prebuilt(self) -> bool:
        return all(binary.prebuilt() for binary in self._binaries)

    def missing(self) -> str | None:
        """A moved cache may hold just the binaries that its calls need. A wheel holds whole
        kernels, so there a few binaries are only those shared with another kernel."""
        if self.listing:
            lister, parts = self.listing[0], [p for it in self.listing[::-1] for p in it.parts()]
            reasons = (it.toolchain.fault() or it.cannot_build() for it in parts)
            reason = next(filter(None, reasons), None)
            if not reason or not (lister.prebuilt() or lister.cached()):
                return reason
        for kind, first in {type(it): it for it in reversed(self._binaries)}.items():
            if fault := first.toolchain.fault():
                return fault
            alike = (it for it in self._binaries if type(it) is kind)
            reason = first.cannot_build()
            if reason and not self._prebuilt and not any(it.cached() for it in alike):
                return reason
        return None
