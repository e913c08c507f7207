"""What the docs' generated tables make of invented records."""

import sys
from importlib import import_module
from pathlib import Path

import pytest
from leaderboard.made_up import Records, around

from speedtrap.core.case import Case
from speedtrap.core.record import Finding

TOOLS = Path(__file__).parents[2] / "docs/tools"
MACHINE = {"card": "NVIDIA H100 80GB HBM3", "versions": {"torch": "2"}}


@pytest.fixture
def records(tmp_path):
    (folder := tmp_path / "results/published").mkdir(parents=True)
    return Records(folder)


@pytest.fixture
def generated(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(TOOLS), *sys.path])

    def rows(kind):
        (page := tmp_path / "README.md").write_text(f"<!-- generated: {kind} -->\n<!-- end -->")
        return import_module("generate").wanted(tmp_path)[page].splitlines()[4:-2]

    return rows


def add(records, part, kernel, time, leads, dtype="bf16", **fields):
    records.path = records.path.with_name(f"gemm-{part}.jsonl")
    case = Case(dict.fromkeys("mnk", 64), dtype, "nn", suite="some")
    speedup = {name: around(it) for name, it in leads.items()}
    method = {"regime": "burst", "repeat": 6}
    records.add(kernel, time, case=case, speedup=speedup, machine=MACHINE, method=method, **fields)


def test_the_headline_begins_with_the_models_and_shows_losses(records, generated):
    add(records, "short", "hopper", 10, {"torch": 1.2, "torch_compile": 0.9, "deep_gemm": 0.5})
    add(records, "precisions", "hopper", 30, {"torch": 2.0, "torch_tf32": 0.3}, "fp32")
    leads = {"torch": 7.0, "torch_tf32": 1.05}
    add(records, "precisions", "hopper_tf32", 10, leads, "fp32", precision="tf32")
    records.model_race("A", {"eager": 300, "compile": 80, "accelerate": 100}, machine=MACHINE)
    records.model_race("B", {"eager": 300}, failed={"accelerate": "it broke"}, machine=MACHINE)
    assert [row.split(" | ")[1:3] for row in generated("headline")] == [
        ["eager, torch.compile", "**0.80×**"],
        ["eager", "failed"],
        ["cuBLAS, torch.compile", "**0.90×**"],
        ["cuBLAS", "**2.00×**"],
        ["cuBLAS with TF32", "**1.05×**"],
    ]


def test_failed_and_disturbed_races_are_counted_and_not_shown(records, generated):
    add(records, "grouped", "hopper", 10, {"torch_grouped_mm": 1.5})
    add(records, "grouped", "hopper", None, {}, fails="mismatch")
    disturbed = [Finding("disturbed", "by others", "warning")]
    add(records, "grouped", "hopper", 10, {"torch_grouped_mm": 9.0}, findings=disturbed)
    row, _, setting = generated("suites grouped")
    assert "1.500" in row and setting.endswith("Left out, as failed or disturbed: 2 of 3.")


def test_the_cost_of_batch_invariance(records, generated):
    add(records, "invariant", "hopper", 9, {})
    add(records, "invariant", "batch_invariant", 10, {})
    assert generated("invariant")[0] == "| some | **0.90×** |  |"


def test_the_tables_of_models(records, generated):
    records.model_race("A", {"eager": 3000, "compile": 2000, "liger": 4000, "accelerate": 1000})
    records.fidelity("small")
    assert "| 3.00 | 2.00 | 4.00 | 1.00 |  | 2.000 (" in generated("model_times")[0]
    assert generated("model_memory")[0].endswith("| 1.00 | 3.00 | 3.00 | 3.00 | 3.00 |")
    assert generated("fidelity")[1].endswith("| 1.00% | 2.00% | 8.125 → 1.125 | 0.1250 | 0.3750 |")
