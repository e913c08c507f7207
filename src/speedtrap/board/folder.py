"""The folder that a site is written to. A build that fails leaves the site before it in place."""

import fcntl
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from speedtrap.core.errors import UsageError

_MARK = ".speedtrap-board"
_PARTIAL = ".speedtrap-board-partial"
_FOLDERS = ("assets", "cases", "experiments", "files", "kernels", "problems", "sources")
_OWN = (*_FOLDERS, "index.html")
"""All that a build replaces. Anything else, such as .git or CNAME, is left alone."""


def is_part_of_site(url: str) -> bool:
    found = re.fullmatch(r"(\w+)/[\w-]+\.[\w-]+", url)
    return found[1] in _FOLDERS if found else url == "index.html"


def _check(out: Path, inputs: Sequence[Path]) -> None:
    taken = [name for name in _OWN if os.path.lexists(out / name)]
    if taken and not (out / _MARK).exists():
        raise UsageError(
            f"{out} is not a board, and a board would replace its {taken[0]}; choose another --out"
        )
    for path in inputs:
        if any(path.resolve().is_relative_to(out.resolve() / name) for name in taken):
            raise UsageError(f"{path} would be replaced by the board; move it, or change --out")


def _swap(out: Path, partial: Path) -> None:
    (out / _MARK).write_text(json.dumps({"format": 1}) + "\n")
    (out / ".nojekyll").touch()  # Or GitHub Pages leaves out files whose names start with _.
    for name in _OWN:
        if os.path.lexists(out / name):
            os.rename(out / name, partial / f"old-{name}")
        os.rename(partial / name, out / name)


@contextmanager
def site_folder(out: Path, inputs: Sequence[Path]) -> Iterator[Callable[[str, bytes], None]]:
    """Yields a function that writes one file of the site, given its relative URL."""
    partial = out / _PARTIAL

    def write(url: str, content: bytes) -> None:
        with open(f"{partial}/{url}", "wb") as file:
            file.write(content)

    try:
        _check(out, inputs)
        out.mkdir(parents=True, exist_ok=True)
        lock = os.open(out, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            shutil.rmtree(partial, ignore_errors=True)  # That of a killed build.
            for name in _FOLDERS:
                (partial / name).mkdir(parents=True)
            yield write
            _swap(out, partial)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
            os.close(lock)
    except OSError as error:
        raise UsageError(f"cannot write the board to {out}: {error.strerror}") from error
