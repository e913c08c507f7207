"""The output in the README is that of published records."""

import re
from pathlib import Path

from speedtrap.records.store import read_records

ROOT = Path(__file__).parents[2]


def row_of(record):
    time = record.time_us
    speed = [f"{time.median:.1f}", f"{time.low:.1f}–{time.high:.1f}", f"{record.tflops:.1f}"]
    return [record.kernel + "*" * record.baseline, record.verdict, *speed]


def test_the_table_is_a_published_race():
    output = re.search("```text\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    title, _, _, *rows = output.splitlines()
    records = read_records(ROOT / "results/published/gemm-default.jsonl")
    race = [it for it in records if title.startswith(f"{it.op} {it.case} on {it.machine['card']}")]
    assert rows
    assert [row.split()[:5] for row in rows] == list(map(row_of, race))
