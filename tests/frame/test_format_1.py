"""Records that release 0.1.0 wrote, on a CPU and on an H100. Never rewrite that file."""

import csv
import json
from pathlib import Path

import pytest
from support import call_cli, json_lines, run_cli

from speedtrap.core.errors import UsageError
from speedtrap.records.blobs import Blobs
from speedtrap.records.store import read_records
from speedtrap.workflows.compare import compare
from speedtrap.workflows.export import export

FILE = Path(__file__).with_name("format_1") / "records.jsonl"
STORED = json_lines(FILE.read_text())
TIMED = [it for it in STORED if it["time_us"]]


def saved(folder, *records):
    path = folder / "records.jsonl"
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return path


def upgraded(stored):
    """The same in format 2, where only the name of a GPU's regime differs."""
    text = json.dumps({**stored, "schema": 2})
    return json.loads(
        text.replace("burst", "chained") if stored["machine"]["device"] == "cuda" else text
    )


def test_a_gpu_burst_reads_as_chained_and_is_repeated_so():
    timed = [it for it in read_records(FILE) if it.time_us]
    regimes = {(it.machine["device"], it.method["regime"]) for it in timed}
    assert regimes == {("cpu", "burst"), ("cuda", "chained"), ("cuda", "sustained")}
    assert all(f"--regime {it.method['regime']} " in it.command for it in timed)


def test_a_gpu_burst_of_format_2_stays_one_and_is_not_compared_with_it(tmp_path):
    new = saved(tmp_path, *({**it, "schema": 2} for it in TIMED))
    assert {it.method["regime"] for it in read_records(new)} == {"burst", "sustained"}
    with pytest.raises(UsageError, match="different regimes: chained and burst"):
        compare(FILE, new)


def test_every_field_and_blob_comes_back():
    assert {it["verdict"] for it in STORED} == {"pass", "fail", "unjudged"}
    assert {it["machine"]["device"] for it in TIMED} == {"cpu", "cuda"}
    for stored, record in zip(STORED, read_records(FILE), strict=True):
        assert upgraded(stored).items() <= record.to_json().items()
        assert all(map(Blobs(FILE).get, [*record.source.values(), *record.problem.values()]))


def test_export_reads_it(tmp_path):
    assert run_cli("export", FILE, "--out", tmp_path / "table.csv").returncode == 0
    rows = csv.DictReader((tmp_path / "table.csv").read_text("utf-8-sig").splitlines())
    for stored, row in zip(STORED, rows, strict=True):
        assert (row["kernel"], row["name"]) == (stored["kernel"], stored["case"]["name"])
        time = (stored["time_us"] or {}).get("median", 0)
        assert float(row["median_us"] or 0) == pytest.approx(time, rel=1e-5)


def test_compare_reads_it():
    ratios = {it.b: it.ratio for it in compare(FILE, FILE) if it.ratio}
    assert ratios.keys() >= {it["kernel"] for it in TIMED if not it["baseline"]}
    assert set(ratios.values()) == {1}


def test_the_board_reads_it(tmp_path):
    done = run_cli("board", FILE, "--out", tmp_path / "site", "--json")
    assert (done.returncode, done.stderr) == (0, "")
    assert json_lines(done.stdout)[0]["records"] == len(STORED)


def test_fields_that_a_later_release_adds_are_passed_over(tmp_path):
    timed, failed = TIMED[1], next(it for it in STORED if it["verdict"] == "fail")
    later = [
        {**timed, "new": 1, "time_us": {**timed["time_us"], "new": 1}},
        {**failed, "findings": [{**it, "new": 1} for it in failed["findings"]]},
    ]
    expected = [*read_records(saved(tmp_path, timed, failed))]
    assert [*read_records(saved(tmp_path, *later))] == expected


@pytest.mark.parametrize("value", [None, "text", -1, [1], {}, {"median": 0, "low": 0, "high": 0}])
def test_a_damaged_field_is_named_or_harmless(tmp_path, value):
    refused = 0
    for field in TIMED[1]:
        path = saved(tmp_path, TIMED[0], {**TIMED[1], field: value})
        try:
            export([*read_records(path)], tmp_path / "table.md")
            compare(path, path)
        except UsageError as error:
            assert "line 2" in str(error)
            refused += 1
    assert refused


@pytest.mark.parametrize("command", ["export", "board", "compare"])
def test_every_reader_refuses_a_newer_format(tmp_path, command):
    path = saved(tmp_path, STORED[0], {"schema": 3})
    rest = [path] if command == "compare" else ["--out", tmp_path / "out.md"]
    done = call_cli(command, path, *rest)
    assert done.returncode == 2 and not (tmp_path / "out.md").exists()
    (line,) = done.stderr.splitlines()
    assert "line 2: record format 3 is newer" in line
