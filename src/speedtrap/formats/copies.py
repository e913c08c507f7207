"""Copies of users' sources in the cache, for those that cannot be used where they lie."""

import hashlib
import shutil
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

from speedtrap.toolchains import cache

Files = Mapping[str, bytes]
"""Contents, by relative path."""


def digest_of(files: Files) -> str:
    return hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()[:24]


def cached_copy(name: str, files: Callable[[], Files]) -> Path:
    """The cache's folder of that name, which appears whole or not at all."""
    folder = cache.root() / name
    if folder.exists():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        stage = Path(tempfile.mkdtemp(prefix=".writing-", dir=folder.parent))
        try:
            for file, content in files().items():
                (stage / file).parent.mkdir(parents=True, exist_ok=True)
                (stage / file).write_bytes(content)
            stage.rename(folder)
        finally:
            shutil.rmtree(stage, ignore_errors=True)
    except OSError as error:
        if not folder.exists():  # Else another run was first.
            raise cache.unwritable(error) from error
    return folder
