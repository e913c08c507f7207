"""The choice of plan, which needs no GPU."""

import json
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import run_cli

import speedtrap
from speedtrap.ops.matmul.cuda import builds, menu, table
from speedtrap.ops.matmul.cuda.planner import choose_plan, ranked
from speedtrap.ops.matmul.cuda.problem import SKINNY, Card, Plan, Problem, Tiling

H100 = Card("NVIDIA H100 80GB HBM3", 132, 3.35e6)
SQUARE = Problem(4096, 4096, 4096, 1, "bf16", "bf16", "row", "col")

sizes = st.one_of(st.integers(1, 300), st.integers(1, 70000))


@st.composite
def problems(draw):
    fusion = draw(st.sampled_from(list(menu.ORDERS)))
    out = draw(st.sampled_from(["bf16", "fp16", "fp32"]))
    return Problem(
        *(draw(sizes), draw(sizes), draw(sizes), draw(st.sampled_from([1, 1, 7]))),
        *("fp8" if fusion == "scaled" else out, out, *draw(st.sampled_from(menu.ORDERS[fusion]))),
        *(fusion, draw(st.booleans()), draw(st.booleans()), draw(st.booleans())),
    )


@pytest.fixture
def own_table(tmp_path, monkeypatch):
    monkeypatch.setenv("SPEEDTRAP_TUNING", str(tmp_path / "tuning.jsonl"))
    table.tuned_plans.cache_clear()
    yield tmp_path / "tuning.jsonl"
    table.tuned_plans.cache_clear()


@given(problems())
def test_every_plan_is_among_the_builds_and_within_the_workspace(problem):
    built = set(builds.all_builds(problem.fusion))
    candidates = ranked(problem, H100)
    assert candidates
    for estimate, plan in candidates:
        assert 0 < estimate < 1e9
        assert builds.library_for(problem, plan) in built
        if plan.splits > 1 and plan.tiling.schedule != SKINNY:
            columns = problem.n * (2 if problem.fusion == "gated" else 1)
            assert 4 * problem.m * columns * problem.batch * plan.splits <= 64 << 20


def test_each_kind_of_shape_gets_its_kind_of_plan(own_table):
    def plan(m, n, k):
        return choose_plan(SQUARE._replace(m=m, n=n, k=k), H100)[0]

    assert plan(4096, 4096, 4096).tiling[1:3] == (128, 256)
    assert plan(1, 1024, 8192).tiling.schedule == SKINNY  # Too few columns to fill the card.
    assert plan(256, 256, 65536).splits >= 8


def test_a_tuned_plan_is_used_on_its_own_card_only(own_table):
    untuned, _ = choose_plan(SQUARE, H100)
    tuned = Plan(Tiling("pingpong", 128, 128), band=4)
    table.store_plan(own_table, H100, SQUARE, tuned)
    plan, reason = choose_plan(SQUARE, H100)
    assert plan == tuned != untuned and "tune" in reason
    assert choose_plan(SQUARE, H100._replace(name="NVIDIA H200"))[0] == untuned


def test_a_table_of_format_1_opens():
    entries = table.read_table(Path(__file__).with_name("tuning-format-1.jsonl"))
    assert entries and all(
        plan.tiling in {it.tiling for it in menu.plans(problem, H100)}
        for (_, problem), plan in entries.items()
    )


def test_a_newer_table_is_named_and_ignored(own_table):
    own_table.write_text(json.dumps({"tuning_format": 2}))
    with pytest.warns(UserWarning, match="format 2 is newer"):
        assert "cost model" in choose_plan(SQUARE, H100)[1]


def test_tune_leaves_another_kind_of_file_alone(tmp_path):
    path = tmp_path / "records.jsonl"
    path.write_text('{"schema": 1}\n')
    done = run_cli("tune", "matmul", "--shape", 64, "--out", path)
    assert done.returncode == 2 and "not tuning data" in done.stderr
    assert path.read_text() == '{"schema": 1}\n'


def test_explain_names_the_cpu_kernel():
    explanation = speedtrap.explain("matmul", torch.ones(2, 3), torch.ones(3, 4))
    assert explanation.kernel == "cpu_blocked" and "fp32 on cpu" in str(explanation)
