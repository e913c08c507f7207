"""Kernels in a Python file, and those that PyTorch's extension builder compiles."""

import ast
import fcntl
import hashlib
import inspect
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any

import torch

from speedtrap.core.errors import BuildError
from speedtrap.core.kernel import Program
from speedtrap.core.op import Function
from speedtrap.formats.blame import compiler_message
from speedtrap.formats.source import (
    Settings,
    parse,
    read_bytes,
    read_text,
    run_module,
    with_imports,
)
from speedtrap.toolchains import cache, cuda
from speedtrap.toolchains.native import with_headers

EXTENSION_SECONDS = 600
_BUILDER = re.compile(r"(.*\.)?load_inline|(.*cpp_extension\.)?load")
_LANGUAGES = {  # The first that matches applies.
    "gluon": r"^\s*@?.*\bgluon\.jit\b",
    "triton": r"^\s*@?.*\btriton\.jit\b",
    "tilus": r"^\s*(import|from) tilus\b",
    "cute": r"^\s*(import|from) cutlass\b",
    "cuda": r"\b__global__\b",
    "cpp": r"\bload_inline\(",
}


def language_of(text: str) -> str:
    code = re.sub(r"(?m)^\s*#(?!include).*", "", text)
    return next((name for name, it in _LANGUAGES.items() if re.search(it, code, re.M)), "python")


def _own_folder(path: Path, *imported: Path) -> Path:
    """Where the extensions of one source are built. Solutions often reuse an extension's name."""
    key = hashlib.sha256(read_bytes(path) + f"{torch.__version__} {sys.version}".encode())
    for file in [*with_headers(path)[1:], *imported]:
        key.update(read_bytes(file))
    folder = cache.root() / "extensions" / key.hexdigest()[:24]
    folder.mkdir(parents=True, exist_ok=True)
    os.environ["TORCH_EXTENSIONS_DIR"] = str(folder)
    os.environ["PATH"] += os.pathsep + str(Path(sys.executable).parent)  # For ninja.
    if nvcc := cuda.find_tool("nvcc"):
        os.environ.setdefault("CUDA_HOME", str(nvcc.resolve().parent.parent))
    return folder


@contextmanager
def _building(folder: Path, path: Path) -> Iterator[None]:
    """PyTorch's lock file outlives a killed build, and would hang the next one for ever."""
    with (folder / "speedtrap.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for stale in folder.glob("*/lock"):
            stale.unlink()
        try:
            yield
        except RuntimeError as error:
            if not str(error).startswith("Error building extension"):
                raise
            message = compiler_message(str(error), path)
            raise BuildError(f"{path.name} does not compile:\n{message}") from error


def _watch_builds(folder: Path, path: Path) -> None:
    """None is verbose: that prints the compiler's errors, and leaves them out of its exception."""
    from torch.utils import cpp_extension

    def quiet(build: Function) -> Function:
        @wraps(build)
        def call(*args: Any, **kwargs: Any) -> Any:
            with _building(folder, path):
                return build(*args, **{**kwargs, "verbose": False})

        return call

    cpp_extension.load_inline = quiet(inspect.unwrap(cpp_extension.load_inline))
    cpp_extension.load = quiet(inspect.unwrap(cpp_extension.load))


def _builds_in_a_function(path: Path) -> bool:
    try:
        functions = [it for it in ast.walk(parse(path)) if isinstance(it, ast.FunctionDef)]
    except (SyntaxError, ValueError):
        return False
    calls = (it.func for each in functions for it in ast.walk(each) if isinstance(it, ast.Call))
    return any(_BUILDER.fullmatch(ast.unparse(it)) for it in calls)


class PythonFile(Program):
    """`folders` are where its imports are looked for, after its own folder. `names` gives the
    globals that it starts with."""

    def __init__(
        self,
        path: Path,
        entry: str,
        settings: Settings,
        folders: Sequence[Path] = (),
        names: Callable[[], dict[str, Any]] = dict,
    ) -> None:
        self._path, self._entry, self._settings, self._folders = path, entry, settings, folders
        self._names = names
        self._extending = [it for it in self.sources() if "cpp_extension" in read_text(it)]
        self.build_seconds = EXTENSION_SECONDS * bool(self._extending)
        self.builds_late = any(map(_builds_in_a_function, self._extending))
        """Whether a build may wait for the first call, or for the making of a model."""

    def load(self) -> Function:
        # The current folder comes last, or its modules would stand in for a git revision's.
        here = [it for it in sys.path if os.path.abspath(it) == os.getcwd()]
        own = map(str, [self._path.parent, *self._folders])
        sys.path[:] = [*(it for it in sys.path if it not in here), *own, *here]
        if self._extending:
            _watch_builds(_own_folder(*self.sources()), self._extending[0])
        module = run_module(self._path, "kernel", self._settings, self._names())
        function: Function | None = getattr(module, self._entry, None)
        if not callable(function):
            raise BuildError(f"{self._path.name} defines nothing named {self._entry} to call")
        return function

    def sources(self) -> list[Path]:
        return with_imports(self._path, [self._path.parent])


class ExtensionFile(Program):
    """A .cu or .cpp file that exports `entry` through pybind."""

    build_seconds = EXTENSION_SECONDS

    def __init__(self, path: Path, entry: str) -> None:
        self._path, self._entry = path, entry

    def load(self) -> Function:
        folder = _own_folder(self._path)
        # A copy and a link under plain names, since ninja's files take few characters in a path.
        copy = folder / f"kernel{self._path.suffix}"
        beside = folder / "beside"
        with _building(folder, self._path):
            beside.unlink(missing_ok=True)
            beside.symlink_to(self._path.parent)
            if not copy.exists():
                name = str(self._path.name).replace("\\", "_").replace('"', "_")
                content = read_bytes(self._path).removeprefix(b"\xef\xbb\xbf")
                copy.with_suffix("").write_bytes(f'#line 1 "{name}"\n'.encode() + content)
                copy.with_suffix("").rename(copy)
        headers = [str(beside)] if self.sources()[1:] else []
        flags = {
            "extra_cflags": ["-O3"],
            "extra_cuda_cflags": ["-O3"],
            "extra_include_paths": headers,
        }
        return self._built(folder, [copy], flags)

    def load_with(self, sources: Sequence[Path], flags: Mapping[str, Any]) -> Function:
        """Of several files, this one among them. `flags` are keywords of `cpp_extension.load`."""
        return self._built(_own_folder(self._path, *sources), sources, flags)

    def _built(self, folder: Path, sources: Sequence[Path], flags: Mapping[str, Any]) -> Function:
        from torch.utils import cpp_extension

        named = re.search(
            r"PYBIND11_MODULE\(\s*(?!TORCH_EXT)(\w+)", "".join(map(read_text, sources))
        )
        with _building(folder, self._path):
            name = named[1] if named else "speedtrap_kernel"
            module = cpp_extension.load(name, [*map(str, sources)], **flags)
        if not hasattr(module, self._entry):
            raise BuildError(f"{self._path.name} exports no function named {self._entry}")
        function: Function = getattr(module, self._entry)
        return function

    def sources(self) -> list[Path]:
        return with_headers(self._path)

    def missing(self) -> str | None:
        needs_nvcc = self._path.suffix == ".cu" and not cuda.TOOLCHAIN.version()
        return cuda.TOOLCHAIN.remedy if needs_nvcc else None
