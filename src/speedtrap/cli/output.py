"""Results go to standard output and progress to standard error. Users' text is never markup."""

import io
import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from speedtrap.core.record import Finding
from speedtrap.core.redaction import redact
from speedtrap.workflows.progress import Progress
from speedtrap.workflows.reports import DETAILS, finding_head

VERDICT_STYLES = {"pass": "green", "fail": "bold red", "unjudged": "yellow"}
_SEVERITY_STYLES = {"error": "red", "warning": "yellow", "note": "dim"}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_UNWRAPPED = 400

_bars: list[progress.Progress] = []


@cache
def _console(stderr: bool) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="replace")  # An ASCII locale has no µ.
    terminal = stream.isatty()
    width = None if terminal else _UNWRAPPED
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=width)


def plain(text: str, style: str = "") -> Text:
    """Text that cannot steer the terminal, and holds no secret."""
    return Text(_CONTROL.sub("\ufffd", redact(text)), style)


@contextmanager
def _bars_hidden() -> Iterator[None]:
    for bar in _bars:
        bar.stop()
    yield
    for bar in _bars:
        bar.start()


def show(item: str | Text | Table, stderr: bool = False) -> None:
    with _bars_hidden():
        item = plain(item) if isinstance(item, str) else item
        _console(stderr).print(item, soft_wrap=isinstance(item, Text))


def show_json(data: dict[str, Any]) -> None:
    with _bars_hidden():
        print(json.dumps(redact(data)), flush=True)


def show_table(
    headers: Sequence[str], rows: Iterable[Sequence[str | Text]], numbers: Sequence[str] = ()
) -> None:
    """The columns named in `numbers` are aligned right."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header in headers:
        table.add_column(
            plain(header), justify="right" if header in numbers else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(plain(cell) if isinstance(cell, str) else cell for cell in row))
    show(table)


def show_findings(findings: Iterable[Finding], prefix: str = "") -> None:
    for finding in findings:
        head = plain(f"  {prefix}{finding_head(finding)}: ", _SEVERITY_STYLES[finding.severity])
        show(head + plain(finding.message.replace("\n", "\n    ")))
        for key, label in DETAILS.items():
            if text := finding.details.get(key):
                show(plain(f"    {label}: ", "dim") + plain(str(text)))
        if finding.kind in ("crash", "exit", "timeout") and finding.details.get("output"):
            last = str(finding.details["output"]).partition("\nExtension modules:")[0].strip()
            show(plain("\n".join(f"    | {line}" for line in last.splitlines()[:6]), "dim"))


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on a terminal; nothing elsewhere."""
    console = _console(stderr=True)
    bar = progress.Progress(
        *(progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn()),
        progress.TextColumn("{task.description}", markup=False),
        console=console,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
        disable=not console.is_terminal,
    )
    task = bar.add_task("starting", total=1)
    _bars.append(bar)
    try:
        with bar:
            yield lambda doing, share: bar.update(task, description=doing, completed=share)
    finally:
        _bars.remove(bar)
