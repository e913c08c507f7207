"""Points an error at the line of the user's file that caused it."""

import re
import traceback
from pathlib import Path

from speedtrap.core.redaction import excerpt

_GENERATED = re.compile(r"(/[^\n:()]*?/(?:main\.cpp|cuda\.cu))(?::(\d+)(?::\d+)?|\((\d+)\))")
_COMPLAINT = re.compile(r"\berror\b|undefined reference")
_LINES_KEPT = 40


def _lines(path: Path) -> list[str]:
    try:
        return [line.strip() for line in path.read_text("utf-8-sig", "replace").splitlines()]
    except OSError:
        return []


def _find(passage: list[str], at: int, path: Path) -> int | None:
    """The line number in `path` of `passage[at]`; of several, the one with its neighbours."""
    lines = _lines(path)
    if not 0 <= at < len(passage) or not passage[at]:
        return None

    def agreement(index: int) -> int:
        steps = (s for s in range(-3, 4) if 0 <= at + s < len(passage) and index + s < len(lines))
        return sum(passage[at + step] == lines[index + step] for step in steps)

    found = [index for index, line in enumerate(lines) if passage[at] in line]
    return max(found, key=agreement) + 1 if found else None


def compiler_message(log: str, path: Path) -> str:
    """A build log from its first error on, with places in generated files moved to `path`."""

    def moved(match: re.Match[str]) -> str:
        number = _find(_lines(Path(match[1])), int(match[2] or match[3]) - 1, path)
        return f"{path}:{number}" if number else match[0]

    lines = _GENERATED.sub(moved, log).splitlines()
    complaints = (at for at, line in enumerate(lines) if _COMPLAINT.search(line))
    return "\n".join(lines[next(complaints, 0) :][:_LINES_KEPT])


def place_of(error: BaseException, path: Path) -> str:
    """`file:line: ` for the deepest part of `error` that lies in the file, or nothing."""
    if isinstance(error, SyntaxError) and error.filename == str(path):
        return f"{path.name}:{error.lineno}: "
    # Triton's errors carry the source of one function, and a line within that.
    source, line = getattr(error, "src", None), getattr(getattr(error, "node", 0), "lineno", 0)
    if isinstance(source, str) and line:
        number = _find([it.strip() for it in source.splitlines()], line - 1, path)
        if number:
            return f"{path.name}:{number}: "
    frames = [it for it in traceback.extract_tb(error.__traceback__) if it.filename == str(path)]
    return f"{path.name}:{frames[-1].lineno}: " if frames else ""


def describe(error: BaseException, path: Path) -> str:
    text = error.msg if isinstance(error, SyntaxError) else str(error).strip()
    return excerpt(f"{place_of(error, path)}{type(error).__name__}: {text}".removesuffix(": "))
