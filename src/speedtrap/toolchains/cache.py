"""The build cache. An entry is a folder named after the content of all that went into it."""

import errno
import fcntl
import hashlib
import json
import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from speedtrap.core.errors import Unavailable, Unsupported

PREBUILT = Path(__file__).resolve().parent.parent / "prebuilt"
"""A second cache, which is only read. It is in the wheels of `scripts/wheel --prebuilt`."""

_NOTE = "entry.json"
_UNFINISHED, _LOCK = ".building-", ".lock-"
_ABANDONED_AFTER_SECONDS = 6 * 3600  # Told by age, since the builder may be on another machine.


class _NotInTheWheel(Unavailable, Unsupported):
    """A prebuilt kernel needs a binary of another for these inputs, and so declines them."""


def root() -> Path:
    if chosen := os.environ.get("SPEEDTRAP_CACHE"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "speedtrap"


def jit_forbidden() -> bool:
    return os.environ.get("SPEEDTRAP_NO_JIT", "") not in ("", "0")


def note_of(binary: Path) -> dict[str, Any]:
    """What the entry of a binary noted: `compiler`, `seconds` and the compiler's `log`."""
    note: dict[str, Any] = json.loads((binary.parent / _NOTE).read_text())
    return note


def usable(binary: Path, compiler: str | None = None) -> bool:
    """Whether it is whole and, if there is a compiler here, was built by that one."""
    try:
        note = note_of(binary)
        whole = note["sha256"] == hashlib.sha256(binary.read_bytes()).hexdigest()
        return bool(whole and (compiler in (None, note["compiler"]) or jit_forbidden()))
    except (OSError, ValueError, KeyError, TypeError):
        return False


def _clear_abandoned() -> None:
    """Removes what killed builds have left."""
    for path in [*root().glob(f"{_UNFINISHED}*"), *root().glob(f"{_LOCK}*")]:
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                (shutil.rmtree if path.is_dir() else os.unlink)(path)


@contextmanager
def _one_builder(name: str) -> Iterator[None]:
    """Spares processes that start together from each building the same binary. The lock ends with
    its process. Nothing rests on it, so a file system without locks only costs time."""
    path = root() / f"{_LOCK}{name}"
    with path.open("a") as file:
        with suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            with suppress(OSError):
                fcntl.flock(file, fcntl.LOCK_UN)  # A forked child may still have the file open.
            with suppress(OSError):
                path.unlink()


class Entry:
    """The places of one binary. `inputs` holds no path, so that the cache can be moved."""

    def __init__(self, filename: str, inputs: Iterable[str | bytes]) -> None:
        key = hashlib.sha256()
        for part in inputs:
            key.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
        name = Path(f"{Path(filename).stem}-{key.hexdigest()[:24]}", filename)
        self.binary, self.prebuilt = root() / name, PREBUILT / name

    def find(self, compiler: str | None) -> Path | None:
        return next((it for it in (self.prebuilt, self.binary) if usable(it, compiler)), None)

    def get(self, compiler: str | None, build: Callable[[Path], str], remedy: str) -> Path:
        """The binary. If needed, `build` writes it to the path it is given and returns its log."""
        if found := self.find(compiler):
            return found
        if jit_forbidden():
            raise Unavailable(
                f"{self.binary.name} is not in the cache at {root()}, and SPEEDTRAP_NO_JIT "
                "forbids building it; fill the cache with `speedtrap build`"
            )
        if compiler is None:
            lack = _NotInTheWheel if PREBUILT.is_dir() else Unavailable
            raise lack(f"{self.binary.name} is not in the cache and needs a build: {remedy}")
        with ExitStack() as stack:
            try:
                root().mkdir(parents=True, exist_ok=True)
                stack.enter_context(_one_builder(self.binary.parent.name))
            except OSError as error:
                raise unwritable(error) from error
            return self.find(compiler) or self._build(compiler, build)

    def _build(self, compiler: str, build: Callable[[Path], str]) -> Path:
        try:
            _clear_abandoned()
            stage = Path(tempfile.mkdtemp(prefix=_UNFINISHED, dir=root()))
        except OSError as error:
            raise unwritable(error) from error
        try:
            target, started = stage / self.binary.name, time.monotonic()
            log = build(target)
            note = {
                "compiler": compiler,
                "seconds": round(time.monotonic() - started, 2),
                "sha256": hashlib.sha256(target.read_bytes()).hexdigest(),
                "log": log,
            }
            try:
                (stage / _NOTE).write_text(json.dumps(note))
                stage.chmod(0o755)
                self._publish(stage, compiler)
            except OSError as error:
                raise unwritable(error) from error
        finally:
            shutil.rmtree(stage, ignore_errors=True)
        return self.binary

    def _publish(self, stage: Path, compiler: str) -> None:
        """Rename into place. Of two builds that race, the first wins and serves both."""
        folder = self.binary.parent
        while not usable(self.binary, compiler):
            try:
                stage.rename(folder)
                return
            except OSError as error:
                if error.errno not in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOTDIR):
                    raise
            if not usable(self.binary, compiler):
                stale = folder.with_name(f"{_UNFINISHED}{uuid.uuid4().hex}")
                try:
                    folder.rename(stale)
                except FileNotFoundError:
                    continue
                shutil.rmtree(stale, ignore_errors=True)


def unwritable(error: OSError) -> Unavailable:
    return Unavailable(
        f"cannot write to the cache at {root()}: {error.strerror}; set SPEEDTRAP_CACHE"
    )
