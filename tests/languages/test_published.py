"""docs/languages.md shows what the committed records hold."""

import re
from pathlib import Path

from speedtrap.records.store import read_records

ROOT = Path(__file__).parents[2]


def row_of(record):
    ratio, extra = record.speedup["torch"].median, record.extra
    lines = f"{extra['lines']}" + f" + {extra['shared_lines']}" * bool(extra["shared_lines"])
    speed = f"{record.time_us.median:.1f} | {record.tflops:.1f} | {ratio:.3f}"
    return f"| `{record.kernel}` | {speed} | {lines} | {extra['compile_seconds']:.1f} |"


def test_the_tables_are_those_of_the_records():
    files = (ROOT / "results" / "published").glob("languages*.jsonl")
    rows = [row_of(it) for file in files for it in read_records(file) if not it.baseline]
    page = (ROOT / "docs" / "languages.md").read_text()
    assert rows
    assert sorted(re.findall(r"(?m)^\| `\w+` \| \d+\.\d \|.*", page)) == sorted(rows)
