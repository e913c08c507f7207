import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from speedtrap.core.case import Case
from speedtrap.core.errors import UsageError
from speedtrap.core.record import Finding, Interval, Record
from speedtrap.records.blobs import digest
from speedtrap.records.store import Store, read_records


def record(name="k"):
    case = Case({"m": 1, "n": 2, "k": 3}, "bf16", "nt", options={"batch": 2})
    return Record(
        *("matmul", name, "cuda", False, case, "pass", "fp32"),
        findings=[Finding("synchronises", "é\n", "warning")],
        time_us=Interval(2.0, 1.0, 3.0),
        speedup={"torch": Interval(1.1, 1.0, 1.2)},
    )


def test_a_record_and_its_source_come_back_whole(tmp_path):
    store = Store(tmp_path / "new" / "r.jsonl")
    store.append(record(), b"source")
    assert list(read_records(store.path)) == [record()]
    assert store.blobs.get(digest(b"source")) == b"source"


@pytest.mark.parametrize(
    "rest", [b'{"schema": 1, "op": "mat', '{"op": "é'.encode()[:-1], b"{", bytes(500), b"\0"]
)
def test_a_cut_off_line_spoils_no_other(tmp_path, rest):
    path = tmp_path / "r.jsonl"
    Store(path).append(record("first"))
    with path.open("ab") as file:
        file.write(rest)
    Store(path).append(record("second"))
    with pytest.warns(UserWarning, match="line 2"):
        assert [it.kernel for it in read_records(path)] == ["first", "second"]


def test_a_line_without_end_is_refused():
    with pytest.raises(UsageError, match="limit of 64 MiB"):
        list(read_records(Path("/dev/zero")))


def test_runs_can_share_a_file(tmp_path):
    path, program = tmp_path / "r.jsonl", "from test_store import *; write_races(*sys.argv[1:])"
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), *sys.path]),
    }
    runs = [
        subprocess.Popen([sys.executable, "-c", program, path, name], env=environment)
        for name in "ab"
    ]
    assert [run.wait() for run in runs] == [0, 0]
    names = [it.kernel for it in read_records(path)]
    assert sorted(names[::2]) == sorted(f"{run}{race}" for run in "ab" for race in range(40))
    assert names[::2] == names[1::2]


def write_races(path, name):
    """Starts once the other writer is ready too."""
    store = Store(Path(path))
    store.blobs.put(name.encode())
    while not all(store.blobs.get(digest(it)) for it in (b"a", b"b")):
        time.sleep(0.001)
    for race in range(40):
        store.extend([record(f"{name}{race}")] * 2, [b"same"])


def test_a_value_that_json_lacks_is_named(tmp_path):
    endless = record()
    endless.case.options["eps"] = float("inf")
    with pytest.raises(UsageError, match="eps=inf"):
        Store(tmp_path / "r.jsonl").append(endless)


def test_a_newer_format_is_refused(tmp_path):
    path = tmp_path / "r.jsonl"
    path.write_text(json.dumps({**record().to_json(), "schema": 99}))
    with pytest.raises(UsageError, match="format 99 is newer"):
        list(read_records(path))


def test_another_kind_of_file_is_never_appended_to(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("dear diary\n")
    with pytest.raises(UsageError, match="line 1"):
        Store(path)
    assert path.read_text() == "dear diary\n"
