"""The script that measures the published records."""

from importlib import import_module
from pathlib import Path

import pytest

from speedtrap.records.blobs import FOLDER
from speedtrap.records.store import read_records

ROOT = Path(__file__).parents[2]


@pytest.fixture
def script(monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.syspath_prepend(ROOT / "benchmarks/published")
    return import_module


@pytest.mark.perf
def test_parts_are_measured_and_published(script, tmp_path, monkeypatch):
    parts, measure = script("parts"), script("measure")
    monkeypatch.setenv("SPEEDTRAP_CARD_LOCK", str(tmp_path / "lock"))
    run = parts.profile("add", "cpu_vector", "torch", "--shape 64 --repeat 1")
    good = parts.Part("profiles.jsonl", 0, [run])
    bad = parts.Part("ops-add.jsonl", 0, [parts.bench("add", "absent", "", "")])
    assert measure.measure([[bad], [good]], tmp_path, None) == 1
    assert "absent" in (tmp_path / "ops-add.log").read_text()

    published = tmp_path / "published"
    (published / FOLDER).mkdir(parents=True)
    (unused := published / FOLDER / f"{'0' * 64}.gz").touch()
    script("publish").publish(tmp_path, published)
    records = [*read_records(published / "profiles.jsonl")]
    assert len(records) == 2 and not unused.exists()
    for record in records:
        assert record.time_us and (published / FOLDER / f"{record.profile['trace']}.gz").exists()
