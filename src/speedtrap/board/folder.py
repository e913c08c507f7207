"""The folder that a site is written to. A build that fails leaves the site before it in place."""

import fcntl
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from speedtrap.core.errors import UsageError

_MARK = ".speedtrap-board"
_PARTIAL = ".speedtrap-board-partial"
_OF_PAGES = ("cases", "entries", "experiments", "kernels", "problems", "sources")
_FOLDERS = ("assets", "bundles", "files", "models", *_OF_PAGES)
_FIXED = {
    *("index.html", "problems/index.html", "experiments/index.html", "models/index.html"),
    *(f"assets/{it.name}" for it in Path(__file__).with_name("static").iterdir()),
}
_HASHED = re.compile(
    rf"({'|'.join(_OF_PAGES)})/[a-z0-9_-]+-[0-9a-f]{{12}}\.html"
    r"|(bundles|files)/[a-z0-9_-]+-[0-9a-f]{16}\.[a-z-]+"
)


def is_part_of_site(url: str) -> bool:
    """Whether a build gives a file this name. All others, wherever they lie, are the user's."""
    return url in _FIXED or bool(_HASHED.fullmatch(url))


def _site_files(folder: Path) -> list[str]:
    """The front page is last."""
    present = [name for name in _FOLDERS if (folder / name).is_dir()]
    urls = [f"{name}/{file}" for name in present for file in os.listdir(folder / name)]
    urls += ["index.html"] if os.path.lexists(folder / "index.html") else []
    return [*filter(is_part_of_site, urls)]


def _check(out: Path) -> None:
    if not (out / _MARK).exists() and (taken := _site_files(out)):
        raise UsageError(
            f"{out} is not a board, and a board would replace its {taken[0]}; choose another --out"
        )


def _publish(out: Path, partial: Path) -> None:
    """File by file, so that the user's own never move."""
    (out / _MARK).write_text(json.dumps({"format": 1}) + "\n")
    (out / ".nojekyll").touch()  # Or GitHub Pages leaves out files whose names start with _.
    for name in _FOLDERS:
        (out / name).mkdir(exist_ok=True)
    old, new = _site_files(out), _site_files(partial)
    for url in new:
        os.replace(f"{partial}/{url}", f"{out}/{url}")
    for url in set(old).difference(new):
        os.unlink(f"{out}/{url}")


@contextmanager
def site_folder(out: Path) -> Iterator[Callable[[str, bytes], None]]:
    """Yields a function that writes one file of the site, given its relative URL."""
    partial = out / _PARTIAL

    def write(url: str, content: bytes) -> None:
        with open(f"{partial}/{url}", "wb") as file:
            file.write(content)

    try:
        _check(out)
        out.mkdir(parents=True, exist_ok=True)
        lock = os.open(out, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            shutil.rmtree(partial, ignore_errors=True)  # That of a killed build.
            for name in _FOLDERS:
                (partial / name).mkdir(parents=True)
            yield write
            _publish(out, partial)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
            os.close(lock)
    except OSError as error:
        raise UsageError(f"cannot write the board to {out}: {error.strerror}") from error
