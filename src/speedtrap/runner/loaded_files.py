"""Notes which of the user's files a kernel really loads, however it finds them.

The worker watches Python's audit events, and appends a line to a file that the judge reads. So the
list holds what was loaded in a function or before a crash too.
"""

import base64
import importlib.util
import json
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from speedtrap.formats.source import LARGEST_FILE
from speedtrap.records.blobs import digest
from speedtrap.runner.sandbox import CACHE_VARIABLES
from speedtrap.toolchains import cache
from speedtrap.toolchains.native import PACKAGE, with_headers

_NATIVE = (".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".cu", ".cuh")
_CODE = (".py", ".ptx", ".mojo", *_NATIVE)
_SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/usr", "/lib", "/lib64")
_NOT_THE_USERS = re.compile(r"\..*|(site|dist)-packages|__pycache__|torchinductor_.*")
"""Names of folders. The hidden ones hold caches and credentials."""
_EVENTS = frozenset({"open", "import", "ctypes.dlopen", "subprocess.Popen"})


def fingerprint(path: Path) -> str:
    """Of a file that is no source. Reading one as large as a model's weights would take long."""
    status = path.stat()
    if status.st_size > LARGEST_FILE:
        return digest(f"{status.st_size} {status.st_mtime_ns}".encode())
    return digest(path.read_bytes())


def _installed_and_cached() -> list[Path]:
    folders: list[Any] = [*_SYSTEM, PACKAGE, cache.root(), sys.prefix, sys.base_prefix]
    folders.append(os.environ.get("CUDA_HOME"))
    folders += [value for name, value in os.environ.items() if CACHE_VARIABLES.fullmatch(name)]
    return [Path(os.path.abspath(it)) for it in folders if it]


class Watcher:
    """Code counts wherever it lies. Any other file counts in or below a folder of that code, and
    only its fingerprint is noted, since it may be large or private."""

    def __init__(self, main: Path, descriptor: int) -> None:
        self._main, self._descriptor = Path(os.path.abspath(main)), descriptor
        self._folders = {self._main.parent}
        self._excluded = _installed_and_cached()
        self._seen = {self._main}
        self._inside = threading.local()

    def start(self) -> None:
        """For the rest of the process's life."""

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event in _EVENTS and not getattr(self._inside, "hook", False):
                self._inside.hook = True  # Noting a file opens it too.
                try:
                    self._on_event(event, arguments)
                finally:
                    self._inside.hook = False

        sys.addaudithook(hook)

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "subprocess.Popen":  # A compiler, given the user's source.
            paths = [it for it in _paths(*arguments[1]) if it.suffix in _CODE]
        else:
            paths = [*_paths(arguments[event == "import"])]
        for path in paths:
            if event == "open" and arguments[2] & (os.O_WRONLY | os.O_CREAT):
                self._seen.add(path)  # The kernel's own product.
            elif path.parent.name == "__pycache__":
                self._refuse_bytecode(path)
            else:
                with suppress(OSError, ValueError):
                    self._note(path)

    def _refuse_bytecode(self, path: Path) -> None:
        """Python then reads the source. Its bytecode can miss an edit made within a second."""
        with suppress(ValueError):
            if self._is_the_users(Path(importlib.util.source_from_cache(str(path)))):
                raise FileNotFoundError(path)

    def _is_the_users(self, path: Path) -> bool:
        """The kernel itself may lie in an excluded folder, as a git revision does in the cache."""
        shared = Path(os.path.commonpath([path, self._main]))
        if any(path.is_relative_to(it) and it not in shared.parents for it in self._excluded):
            return False
        return not any(map(_NOT_THE_USERS.fullmatch, path.relative_to(shared).parts))

    def _note(self, path: Path) -> None:
        if path in self._seen or not (self._is_the_users(path) and path.is_file()):
            return
        self._seen.add(path)
        if path.suffix in _CODE and path.stat().st_size <= LARGEST_FILE:
            self._folders.add(path.parent)
            self._write(path, "source", base64.b64encode(path.read_bytes()).decode())
            for header in with_headers(path)[1:] if path.suffix in _NATIVE else ():
                self._note(header)
        elif path.suffix in (*_CODE, ".so") or self._folders.intersection(path.parents):
            self._write(path, "data", fingerprint(path))

    def _write(self, path: Path, kind: str, value: str) -> None:
        os.write(self._descriptor, f"{json.dumps([str(path), kind, value])}\n".encode())


def _paths(*names: Any) -> Iterator[Path]:
    for name in names:
        if isinstance(name, str | bytes | os.PathLike):
            yield Path(os.path.abspath(os.fsdecode(name)))


def parse_notes(notes: bytes) -> tuple[dict[Path, bytes], dict[Path, str]]:
    """The content of each source, and the fingerprint of each other file."""
    sources, data = {}, {}
    for line in notes.splitlines():
        with suppress(ValueError, TypeError):  # A worker can die in the middle of a line.
            path, kind, value = json.loads(line)
            if kind == "source":
                sources[Path(path)] = base64.b64decode(value)
            else:
                data[Path(path)] = str(value)
    return sources, data
