"""The build cache. An entry is a folder named after the content of all that went into it."""

import hashlib
import json
import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from speedtrap.core.errors import Unavailable

_NOTE = "entry.json"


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


class Entry:
    """The place of one binary. `inputs` holds no path, so that the cache can be moved."""

    def __init__(self, filename: str, inputs: Iterable[str | bytes]) -> None:
        key = hashlib.sha256()
        for part in inputs:
            key.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
        self.binary = root() / f"{Path(filename).stem}-{key.hexdigest()[:24]}" / filename

    def usable(self, compiler: str | None) -> bool:
        """Whether it is whole and, if there is a compiler here, was built by that one."""
        try:
            note = note_of(self.binary)
            whole = note["sha256"] == hashlib.sha256(self.binary.read_bytes()).hexdigest()
            return bool(whole and (compiler in (None, note["compiler"]) or jit_forbidden()))
        except (OSError, ValueError, KeyError, TypeError):
            return False

    def get(self, compiler: str | None, build: Callable[[Path], str], remedy: str) -> Path:
        """The binary. If needed, `build` writes it to the path it is given and returns its log."""
        if self.usable(compiler):
            return self.binary
        if jit_forbidden():
            raise Unavailable(
                f"{self.binary.name} is not in the cache at {root()}, and SPEEDTRAP_NO_JIT "
                "forbids building it; fill the cache with `speedtrap build`"
            )
        if compiler is None:
            raise Unavailable(f"{self.binary.name} is not in the cache and needs a build: {remedy}")
        try:
            root().mkdir(parents=True, exist_ok=True)
            stage = Path(tempfile.mkdtemp(prefix=".building-", dir=root()))
        except OSError as error:
            raise Unavailable(
                f"cannot write to the cache at {root()}: {error.strerror}; set SPEEDTRAP_CACHE"
            ) from error
        try:
            target, started = stage / self.binary.name, time.monotonic()
            log = build(target)
            note = {
                "compiler": compiler,
                "seconds": round(time.monotonic() - started, 2),
                "sha256": hashlib.sha256(target.read_bytes()).hexdigest(),
                "log": log,
            }
            (stage / _NOTE).write_text(json.dumps(note))
            stage.chmod(0o755)
            self._publish(stage, compiler)
        finally:
            shutil.rmtree(stage, ignore_errors=True)
        return self.binary

    def _publish(self, stage: Path, compiler: str) -> None:
        """Rename into place. Of two builds that race, the first wins and serves both."""
        folder = self.binary.parent
        while not self.usable(compiler):
            try:
                stage.rename(folder)
                return
            except OSError:
                if not folder.exists():
                    raise
            if not self.usable(compiler):
                stale = folder.with_name(f".stale-{uuid.uuid4().hex}")
                try:
                    folder.rename(stale)
                except FileNotFoundError:
                    continue
                shutil.rmtree(stale, ignore_errors=True)
