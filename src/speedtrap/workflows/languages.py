"""`bench --by language`: what each kernel costs to write and to build."""

import re
from collections.abc import Iterable
from pathlib import Path

from speedtrap.core.errors import SpeedtrapError
from speedtrap.core.kernel import Kernel
from speedtrap.core.record import Record
from speedtrap.runner.contender import Contender
from speedtrap.toolchains import cache

_PROSE = {
    "python": re.compile(r'(?s)""".*?"""|#[^\n]*'),
    "c": re.compile(r"(?s)/\*.*?\*/|//[^\n]*"),
}


def lines_of_code(path: Path, content: bytes) -> int:
    """Neither blank, nor comments, nor docstrings."""
    prose = _PROSE["python" if path.suffix in (".py", ".mojo") else "c"]
    return sum(
        bool(it.strip()) for it in prose.sub("", content.decode(errors="replace")).split("\n")
    )


def _build_seconds(kernel: Kernel) -> float | None:
    """Of its first binary, as the cache noted when it was built."""
    try:
        units: Iterable[float] = (
            cache.note_of(it.build())["seconds"] for it in kernel.program.units()
        )
        return next(iter(units), None)
    except SpeedtrapError:
        return None


def note_costs(contender: Contender, record: Record) -> None:
    if not record.baseline and contender.sources:
        own, *shared = (lines_of_code(*source) for source in contender.sources.items())
        record.extra |= {"lines": own, "shared_lines": sum(shared)}
        record.extra["compile_seconds"] = (
            _build_seconds(contender.kernel) if record.time_us else None
        )
