"""The script that measures the published records."""

import sys
from importlib import import_module
from pathlib import Path

import pytest
import typer

from speedtrap.cli import app
from speedtrap.formats.spec import named_kernel
from speedtrap.ops.registry import get_op
from speedtrap.records.blobs import FOLDER
from speedtrap.records.store import read_records
from speedtrap.workflows.cases import CaseOptions

ROOT = Path(__file__).parents[2]


@pytest.fixture
def script(monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.syspath_prepend(ROOT / "benchmarks/published")
    return import_module


def test_every_run_names_kernels_cases_and_scripts_that_exist(script, tmp_path):
    script("measure").write_random_shapes(tmp_path)
    bench, counts = typer.main.get_command(app).commands["bench"], {}
    for part in (part for parts in script("parts").GROUPS.values() for part in parts):
        for run in part.runs:
            command, *words = (it.format(out="out", scratch=tmp_path) for it in run.words)
            if command == "evolve":
                evolve = typer.main.get_command(app).commands[command]
                given = evolve.make_context(command, words).params
                assert Path(given["start"]).is_file() and Path(given["proposer"]).is_file()
                continue
            if command not in ("bench", "profile"):
                assert Path(command).is_file()
                continue
            given = bench.make_context("bench", words).params
            op = get_op(given["op"])
            for name in (*(given["kernel"] or ()), *given["baseline"]):
                assert name == "none" or Path(name).is_file() or named_kernel(op, name)
            names = ("shape", "shapes", "suite", "dtype", "option")
            dtype = op.default_dtype("cuda")
            cases = CaseOptions(**{it: given[it] or None for it in names})
            found = cases.cases(op, dtype, op.bench_cases(dtype, "cuda"))
            counts[part.name] = counts.get(part.name, 0) + len(found)
    assert all(counts.values())
    assert (counts["gemm-random"], counts["attention-backward"]) == (300, 18)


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


@pytest.mark.perf
def test_evolve_gets_the_card_although_its_judges_are_other_processes(
    script, tmp_path, monkeypatch
):
    parts = script("parts")
    monkeypatch.setenv("SPEEDTRAP_CARD_LOCK", str(tmp_path / "lock"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent))  # A sandbox would hide the lock.
    (start := tmp_path / "start.py").write_text("def add(a, b):\n    return a + b\n")
    words = f"evolve add --device cpu --shape 64 --attempts 1 --start {start} --out {{out}}"
    run = parts.Run(
        [*words.split(), "--baseline", "torch", "--proposer", "examples/evolve/mutate.py"]
    )
    assert script("measure").measure([[parts.Part("run.jsonl", 0, [run])]], tmp_path, 120) == 0
    assert {it.verdict for it in read_records(tmp_path / "run.jsonl")} == {"pass"}
