"""The base for languages embedded in Python whose output nvcc links into a native library.

The language's compiler runs in a process of its own, so builds can run side by side, and a
process that only runs a kernel never imports it. The library needs nothing but the driver.
"""

import gc
import json
import os
import struct
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar

from speedtrap.toolchains import cuda, driver
from speedtrap.toolchains.cache import Entry
from speedtrap.toolchains.native import HOST, PACKAGE, run_compiler, with_headers
from speedtrap.toolchains.python import package_version


def version_with_nvcc(package: str) -> str | None:
    version, nvcc = package_version(package), cuda.TOOLCHAIN.version()
    return f"{package} {version}, {nvcc}" if version and nvcc else None


class GeneratedLibrary(cuda.CudaLibrary):
    """What `kernel(**defines)` of a module returns, compiled for Hopper.

    `files` are the module's own and those that it imports from beside it. A subclass's module,
    run as a script, calls `serve`, and writes `host.cu` and any objects and archives to link.
    """

    glue: ClassVar[Path]
    """The header that `host.cu` includes, which gives it the entry point of native/slots.h."""

    def __init__(self, module: str, files: Sequence[Path], defines: Mapping[str, object]) -> None:
        super().__init__(files[0], defines)
        self._module, self._files = module, files

    def _cache_entry(self) -> Entry:
        generator = Path(str(sys.modules[type(self).__module__].__file__))
        files = [*self._files, generator, *with_headers(self.glue)]
        inputs: list[str | bytes] = [HOST, *self._options(), *map(Path.read_bytes, files)]
        return Entry(f"{self.toolchain.language}_{self.source.stem}.so", inputs)

    def _write(self, target: Path) -> str:
        folder = target.parent
        search = os.pathsep.join([str(PACKAGE.parent), *filter(None, sys.path)])
        script = [sys.executable, "-m", type(self).__module__]
        job = [self._module, json.dumps(self.defines), str(folder)]
        log = run_compiler(
            ["env", "-C", folder, f"PYTHONPATH={search}", *script, *job], self.source
        )
        parts = [*folder.glob("*.o"), *folder.glob("*.a")]
        paths = [f"-I{PACKAGE}", f"-I{folder}", f"-Xcompiler=-Wa\\,-I{folder}"]
        inputs = map(str, [folder / "host.cu", *parts])
        log += self.compile([*self.flags(), *paths, *inputs, "-o", str(target)], folder)
        for part in parts:
            part.unlink()
        return log

    def launch(self, device: int, stream: int, *arguments: int) -> None:
        driver.enter_device(device)
        self.call(struct.pack(f"Q{len(arguments)}q", stream, *arguments))


def serve(generate: Callable[[Any, Path], None]) -> None:
    """The main function of the compiler's process."""
    gc.disable()  # It would take a quarter of Tilus's time, and free next to nothing.
    module, defines, folder = sys.argv[1:]
    generate(import_module(module).kernel(**json.loads(defines)), Path(folder))
