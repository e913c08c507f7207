"""Mojo: shared libraries for the CPU, and cubins that need no Mojo runtime for the GPU."""

import json
import os
import re
import shutil
import sysconfig
import tempfile
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from speedtrap.core.errors import BuildError
from speedtrap.core.toolchain import Toolchain
from speedtrap.toolchains import driver
from speedtrap.toolchains.cache import Entry, note_of
from speedtrap.toolchains.cuda import find_tool
from speedtrap.toolchains.native import Library, run_compiler, version_output
from speedtrap.toolchains.python import package_version

DTYPE_NAMES = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}
HOPPER_TARGET = "sm_90a"

_IMPORT = re.compile(rb"^[ \t]*(?:from|import)[ \t]+(\w+)", re.M)
_ENTRY = "speedtrap_kernel"
_PTX_MARK = "--- PTX ---"
_EMITTER = """\
from std.compile import compile_info
from max.gpu.host import get_gpu_target
from {module} import {names}

def main():
    print({constants})
    print("{mark}")
    print(compile_info[{function}, target=get_gpu_target["{target}"]()]().asm)
"""


def _compiler() -> str | None:
    """This interpreter's own, even if its environment is not activated; else the one on PATH."""
    return shutil.which("mojo", path=sysconfig.get_path("scripts")) or shutil.which("mojo")


def _version() -> str | None:
    if version := package_version("mojo-compiler"):
        return f"Mojo {version}" if _compiler() else None
    return (version_output(compiler).strip() or None) if (compiler := _compiler()) else None


TOOLCHAIN = Toolchain(
    "mojo",
    _version,
    "`pip install '.[mojo]'` in speedtrap's clone (Linux; 577 MiB, under Modular's own licence)",
)
_WITH_PTXAS = Toolchain(
    "mojo",
    lambda: TOOLCHAIN.version() if find_tool("ptxas") else None,
    f"{TOOLCHAIN.remedy}, with the CUDA toolkit or Triton for its ptxas",
)


def with_imports(source: Path, folders: Sequence[Path] = ()) -> list[Path]:
    """A source file, then each module beside it or in `folders` that it imports at any depth."""
    found = [source.resolve()]
    for file in found:
        for name in map(os.fsdecode, _IMPORT.findall(file.read_bytes())):
            for folder in (found[0].parent, *folders):
                places = [folder / f"{name}.mojo", *sorted((folder / name).rglob("*.mojo"))]
                found += [it for it in places if it.is_file() and it not in found]
    return found


class MojoLibrary(Library):
    """For the CPU: a file that exports `speedtrap_run`, as in native/abi.h.

    `folders` are searched for the modules that it imports, after its own.
    """

    toolchain = TOOLCHAIN

    def __init__(
        self,
        source: Path,
        defines: Mapping[str, object] | None = None,
        folders: Sequence[Path] = (),
    ) -> None:
        super().__init__(source, defines)
        self.folders = folders

    def files(self) -> list[Path]:
        return with_imports(self.source, self.folders)

    def flags(self) -> list[str]:
        return ["build", "--emit", "shared-lib"]

    def compile(self, arguments: list[str], scratch: Path) -> str:
        command, *rest = arguments
        paths = [f"-I{folder}" for folder in (self.source.absolute().parent, *self.folders)]
        return run_compiler([str(_compiler()), command, *paths, *rest], self.source, scratch)

    def _inputs(self) -> list[str | bytes]:
        return [*self._options(), *(file.read_bytes() for file in self.files())]

    def _cache_entry(self) -> Entry:
        # The library finds Mojo's runtime by an absolute path, so it serves one installation.
        return Entry(f"{self.source.stem}.so", [str(_compiler()), *self._inputs()])


class MojoKernel(MojoLibrary):
    """For the GPU: one function, and the integer `constants` of its file that say how to launch it.

    Mojo makes PTX of it, and ptxas a cubin, which is launched through the driver.
    """

    toolchain = _WITH_PTXAS

    def __init__(
        self,
        source: Path,
        function: str,
        constants: Sequence[str],
        defines: Mapping[str, object] | None = None,
        folders: Sequence[Path] = (),
        target: str = HOPPER_TARGET,
    ) -> None:
        super().__init__(source, defines, folders)
        self.function, self.target = function, target
        self._constants = constants
        self._loaded: dict[int, driver.Function] = {}

    def flags(self) -> list[str]:
        return ["run", f"--target-accelerator={self.target}"]

    def _emitter(self) -> str:
        return _EMITTER.format(
            module=_ENTRY,
            names=", ".join([self.function, *self._constants]),
            constants=", ".join(f"Int({name})" for name in self._constants),
            mark=_PTX_MARK,
            function=self.function,
            target=self.target,
        )

    def _cache_entry(self) -> Entry:
        return Entry(f"{self.source.stem}.cubin", [self._emitter(), *self._inputs()])

    def _write(self, target: Path) -> str:
        with tempfile.TemporaryDirectory(dir=target.parent) as name:
            # A copy, because a file's name need not be that of a module.
            module, main = Path(name, f"{_ENTRY}.mojo"), Path(name, "speedtrap_main.mojo")
            shutil.copyfile(self.source, module)
            main.write_text(self._emitter())
            try:
                printed = self.compile([*self._options(), str(main)], Path(name))
            except BuildError as error:
                text = str(error).replace(str(module), str(self.source))
                if re.search(f"module '{_ENTRY}' does not contain", text):
                    names = ", ".join([self.function, *self._constants])
                    text = f"{self.source.name} must define {names}\n{text}"
                raise BuildError(text) from None
        head, _, ptx = printed.partition(f"\n{_PTX_MARK}\n")
        warnings, _, values = head.rpartition("\n")
        hashed = re.search(r"\.entry\s+([\w$]+)", ptx)
        if hashed is None:
            raise BuildError(f"{self.function} in {self.source.name} is not a GPU kernel")
        assembly = target.with_suffix(".ptx")
        assembly.write_text(ptx.replace(hashed[1], _ENTRY))
        ptxas = [str(find_tool("ptxas")), "-v", f"-arch={self.target}"]
        report = run_compiler([*ptxas, assembly, "-o", target], self.source)
        constants = dict(zip(self._constants, map(int, values.split()), strict=True))
        return "\n".join([json.dumps(constants), warnings, report])

    @cached_property
    def constants(self) -> dict[str, int]:
        """From the first line of the build's log."""
        values: dict[str, int] = json.loads(note_of(self.build())["log"].partition("\n")[0])
        return values

    def launch(
        self, device: int, blocks: int, arguments: Sequence[Any], stream: int, shared_bytes: int = 0
    ) -> None:
        """Runs `blocks` blocks of `THREADS` threads, on ctypes values."""
        driver.enter_device(device)
        if device not in self._loaded:
            self._loaded[device] = driver.Function(self.build().read_bytes(), _ENTRY, shared_bytes)
        threads = self.constants["THREADS"]
        self._loaded[device].launch((blocks, 1, 1), (threads, 1, 1), arguments, stream)
