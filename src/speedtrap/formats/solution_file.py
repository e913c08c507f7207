"""A solution of SOL-ExecBench or FlashInfer-Bench: its sources and their build, in JSON."""

import hashlib
import json
import os
import re
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import Any

from speedtrap.core.errors import BuildError, UsageError
from speedtrap.core.kernel import Program
from speedtrap.core.op import Function
from speedtrap.formats.blame import compiler_message
from speedtrap.formats.python_file import EXTENSION_SECONDS, ExtensionFile, PythonFile, language_of
from speedtrap.formats.source import read_text
from speedtrap.toolchains import cache, cuda

_COMPILED = (".cu", ".cpp", ".cc", ".cxx", ".c")


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        if isinstance(error, UsageError):
            raise
        raise UsageError(f"{path} is not valid JSON: {error}") from None


def unpacked(files: Mapping[str, str]) -> Path:
    """A folder in the cache that holds these files, and is named after them."""
    key = hashlib.sha256(json.dumps(files).encode()).hexdigest()[:24]
    folder = cache.root() / "sources" / key
    try:
        for name, text in files.items():
            path, content = folder / name, text.encode(errors="replace")
            if not path.is_file() or path.read_bytes() != content:
                path.parent.mkdir(parents=True, exist_ok=True)
                with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
                    file.write(content)
                os.replace(file.name, path)
    except OSError as error:
        raise cache.unwritable(error) from error
    return folder


@dataclass(frozen=True)
class Solution:
    function: Function
    passes_destinations: bool

    def __call__(self, *inputs: Any) -> Any:
        return self.function(*inputs)


def _library_flags(flags: list[str]) -> tuple[list[str], list[str]]:
    """Folders of headers, and the flags with each library of NVIDIA's as its file. PyTorch's wheels
    bring those libraries, but not under the names that `-l` looks for."""
    from cuda import pathfinder

    folders: list[str] = []
    linked = []
    for flag in flags:
        name = flag.removeprefix("-l")
        with suppress(Exception):  # Which kind it is depends on the version of cuda-pathfinder.
            flag = (
                "-l:libcuda.so.1"
                if name == "cuda"
                else str(pathfinder.load_nvidia_dynamic_lib(name).abs_path)
            )
            folders += filter(None, [pathfinder.find_nvidia_header_directory(name)])
        linked.append(flag)
    return folders, linked


class SolutionFile(Program):
    def __init__(self, path: Path) -> None:
        self._path, data = path, read_json(path)
        try:
            spec = data["spec"]
            self.name = str(data.get("name") or path.stem)
            self.author = data.get("author") and str(data["author"])
            self._files = {it["path"]: (it.get("content") or "") + "" for it in data["sources"]}
            self._main, _, self._entry = spec["entry_point"].partition("::")
            self._options = {**(spec.get("compile_options") or {})}
            self._destinations = bool(spec.get("destination_passing_style", True))
            # FlashInfer-Bench names one language, and binds C++ through TVM FFI by default.
            self._binding = spec.get("binding") or ("torch" if "languages" in spec else "tvm-ffi")
        except (KeyError, TypeError, AttributeError) as error:
            reason = f"it has no {error}" if isinstance(error, KeyError) else error
            raise UsageError(f"{path} is not a solution: {reason}") from None
        for name in map(PurePosixPath, self._files):
            if name.is_absolute() or ".." in name.parts or not name.parts:
                raise UsageError(f"{path}: the source {name} does not lie within the solution")
        # A source with no content stands for the file of that name beside the solution.
        empty = [name for name, text in self._files.items() if not text]
        self._beside = {it: path.parent / it for it in empty if (path.parent / it).is_file()}
        self._files |= {name: read_text(file) for name, file in self._beside.items()}
        if self._main not in self._files or not self._entry:
            raise UsageError(f"{path}: entry_point must be FILE::FUNCTION, with one of its sources")
        self._text = "\n".join(self._files.values())
        self._is_python = self._main.endswith(".py")
        has_cuda = any(it.endswith(".cu") for it in self._files)
        self.language = (
            language_of(self._text) if self._is_python else "cuda" if has_cuda else "cpp"
        )
        self.build_seconds = EXTENSION_SECONDS * (
            not self._is_python or "cpp_extension" in self._text
        )

    def sources(self) -> list[Path]:
        return [self._path, *self._beside.values()]

    def _cutlass(self) -> list[str]:
        root = Path(os.environ.get("CUTLASS_DIR", "/usr/local/cutlass"))
        return [str(it) for it in (root / "include", root / "tools/util/include") if it.is_dir()]

    def missing(self) -> str | None:
        if self._is_python:
            return None
        if self.language == "cuda" and not cuda.TOOLCHAIN.version():
            return cuda.TOOLCHAIN.remedy
        if re.search(r'#include\s*["<](cutlass|cute)/', self._text) and not self._cutlass():
            return "needs CUTLASS: name a clone of it in CUTLASS_DIR"
        return None

    def load(self) -> Function:
        folder = unpacked(self._files)
        if self._is_python:
            return Solution(self._python(folder), self._destinations)
        sources = [folder / it for it in self._files if it.endswith(_COMPILED)]
        wants_driver = re.search(r'#include\s*["<]cuda\.h', self._text) is not None
        headers, linked = _library_flags(self._options.get("ld_flags", ["-lcuda"] * wants_driver))
        flags = {
            "extra_cflags": self._options.get("cflags", []),
            "extra_cuda_cflags": self._options.get("cuda_cflags", ["-O3", "--use_fast_math"]),
            "extra_ldflags": linked,
            "extra_include_paths": [str(folder), *headers, *self._cutlass()],
        }
        if self._binding == "torch":
            function = ExtensionFile(folder / self._main, self._entry).load_with(sources, flags)
        else:
            function = self._through_tvm_ffi(folder, sources, flags)
        return Solution(function, self._destinations)

    def _python(self, folder: Path) -> Function:
        package = sys.modules["speedtrap_solution"] = ModuleType("speedtrap_solution")
        package.__path__ = [str((folder / self._main).parent)]  # For relative imports.
        names = {"__package__": package.__name__, "__spec__": None}
        return PythonFile(folder / self._main, self._entry, {}, [folder], lambda: names).load()

    def _through_tvm_ffi(
        self, folder: Path, sources: list[Path], flags: dict[str, Any]
    ) -> Function:
        import tvm_ffi.cpp

        os.environ["PATH"] += os.pathsep + str(Path(sys.executable).parent)  # For ninja.
        try:
            library = tvm_ffi.cpp.build(
                "solution",
                cpp_files=[str(it) for it in sources if it.suffix != ".cu"],
                cuda_files=[str(it) for it in sources if it.suffix == ".cu"],
                build_directory=str(folder / "build"),
                **flags,
            )
        except RuntimeError as error:
            message = compiler_message(str(error), folder / self._main)
            raise BuildError(f"{self._path.name} does not compile:\n{message}") from error
        function: Function = getattr(tvm_ffi.load_module(library), self._entry)
        return function
