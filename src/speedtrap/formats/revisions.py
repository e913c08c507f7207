"""`REV:path`: a file as it was in a git revision, with the sources that lay beside it."""

import os
import subprocess
from pathlib import Path

from speedtrap.core.errors import Unavailable, UsageError
from speedtrap.formats.copies import Files, cached_copy

_SOURCES = (".py", ".cu", ".cuh", ".cpp", ".cc", ".h", ".hpp", ".inc", ".mojo")
_MOST_NEIGHBOURS = 200


def split_revision(name: str) -> tuple[str, str] | None:
    """The revision and the path, unless the name is that of a file."""
    revision, colon, path = name.partition(":")
    return (revision, path) if colon and revision and path and not os.path.exists(name) else None


def _git(folder: Path, *arguments: str) -> bytes:
    try:
        done = subprocess.run(["git", "-C", str(folder), *arguments], capture_output=True)
    except FileNotFoundError:
        raise Unavailable("REV:path needs git, which is not installed") from None
    if done.returncode:
        raise UsageError(done.stderr.decode(errors="replace").strip().partition("\n")[0])
    return done.stdout


def _object(folder: Path, name: str) -> str:
    return _git(folder, "rev-parse", "--verify", "--end-of-options", name).decode().strip()


def _locate(revision: str, path: Path) -> tuple[Path, str]:
    """The repository, and the tree of the file's folder. The path is taken from here if it can
    be, as any file name is, and else from the top of the repository, as git takes it."""
    inside = next(folder for folder in path.absolute().parents if folder.is_dir())
    top = Path(os.fsdecode(_git(inside, "rev-parse", "--show-toplevel")).strip())
    for relative in (Path(os.path.relpath(path.parent.resolve(), top)), path.parent):
        try:
            _object(top, f"{revision}:{relative / path.name}")
        except UsageError:
            continue
        return top, _object(top, f"{revision}:{'/'.join(relative.parts)}")
    raise UsageError("there is no such file in that revision")


def check_out(revision: str, name: str) -> Path:
    """Writes it into the cache. The working tree is not touched."""
    path = Path(name)
    try:
        top, tree = _locate(revision, path)
    except UsageError as error:
        raise UsageError(f"cannot read {revision}:{name} from git: {error}") from None
    listing = _git(top, "ls-tree", "-r", "-z", "--name-only", tree).split(b"\0")
    files = [it for it in map(os.fsdecode, listing) if it.endswith(_SOURCES) and ".." not in it]
    files.sort(key=lambda file: file.count("/"))

    def contents() -> Files:
        wanted = {path.name, *files[:_MOST_NEIGHBOURS]}
        return {file: _git(top, "cat-file", "blob", f"{tree}:{file}") for file in wanted}

    return cached_copy(f"revisions/{tree}-{path.stem}", contents) / path.name
