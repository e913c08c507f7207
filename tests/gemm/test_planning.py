"""The choice of plan, which needs no GPU."""

import json
from pathlib import Path

import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from support import run_cli

import speedtrap
from speedtrap.ops.matmul.cuda import builds, table
from speedtrap.ops.matmul.cuda.native_planner import can_run, estimate, plans, workspace_bytes
from speedtrap.ops.matmul.cuda.planner import choose_plan, ranked
from speedtrap.ops.matmul.cuda.problem import SKINNY, Card, Plan, Problem, Tiling
from speedtrap.ops.registry import get_kernel

H100 = Card("NVIDIA H100 80GB HBM3", 132, 3.35e6, (132, 132, 117, 120, 110, 102, 105, 120))
SQUARE = Problem(4096, 4096, 4096, 1, "bf16", "bf16", "row", "col")

sizes = st.one_of(st.integers(1, 300), st.integers(1, 70000))


@st.composite
def problems(draw):
    fusion = draw(st.sampled_from(list(builds.ORDERS)))
    out = draw(st.sampled_from(["bf16", "fp16", "fp32"]))
    orders = draw(st.sampled_from(builds.ORDERS[fusion]))
    return Problem(
        *(draw(sizes), draw(sizes), draw(sizes), draw(st.sampled_from([1, 1, 7]))),
        *("fp8" if fusion == "scaled" else out, out, *orders),
        *(fusion, draw(st.booleans()), draw(st.booleans()), draw(st.booleans())),
    )


@pytest.fixture
def own_table(tmp_path, monkeypatch):
    monkeypatch.setenv("SPEEDTRAP_TUNING", str(tmp_path / "tuning.jsonl"))
    table.tuned_plans.cache_clear()
    yield tmp_path / "tuning.jsonl"
    table.tuned_plans.cache_clear()


@given(problems())
@example(Problem(256, 4224, 4096, 1, "bf16", "bf16", "row", "col", "gated"))  # One whole wave.
def test_every_plan_is_among_the_builds_and_within_the_workspace(problem):
    built = set(builds.all_builds(problem.fusion))
    candidates = ranked(problem, H100)
    assert candidates and all(0 < time < 1e9 for time, _ in candidates)
    for plan in plans(problem, H100):
        assert builds.cubin_for(problem, plan) in built
        assert can_run(problem, plan)
        if plan.tiling.stream_k:
            assert workspace_bytes(plan.tiling, H100) <= 64 << 20
        elif plan.splits > 1 and plan.tiling.schedule != SKINNY:
            assert 4 * problem.m * problem.columns * problem.batch * plan.splits <= 64 << 20


def test_each_kind_of_shape_gets_its_kind_of_plan(own_table):
    def plan(m, n, k):
        return choose_plan(SQUARE._replace(m=m, n=n, k=k), H100)[0]

    assert plan(4096, 4096, 4096).tiling[1:3] == (128, 256)
    assert plan(1, 1024, 8192).tiling.schedule == SKINNY  # Too few columns to fill the card.
    assert plan(256, 256, 65536).splits >= 8
    assert plan(640, 896, 12288).tiling.stream_k  # Too few tiles, each with a long K.


def test_a_plan_suits_the_clusters_that_its_card_can_hold():
    problem = SQUARE._replace(m=1011, n=2216, k=11992, b_order="row")
    problem = problem._replace(straddling_a=True, straddling_b=True)
    scattered = H100._replace(filled=(132, 132, 66, 64, 60, 60, 56, 64))
    clusters = [choose_plan(problem, it)[0].tiling for it in (H100, scattered)]
    assert [it.cluster_m * it.cluster_n > 2 for it in clusters] == [True, False]


@pytest.mark.parametrize("dtype", ["bf16", "fp16", "fp32"])
def test_a_large_rnn_cell_needs_only_the_builds_that_it_lists(dtype):
    listed = set(get_kernel("rnn_cell", "hopper").program.units())
    for m, out, fusion in [(512, "fp32", "none"), (40, "fp32", "none"), (512, dtype, "linear")]:
        problem = Problem(m, 8192, 8192, 1, dtype, out, "row", "col", fusion)
        assert {builds.cubin_for(problem, it) for it in plans(problem, H100)} <= listed


def test_a_tuned_plan_is_used_though_the_planner_never_offers_it(own_table):
    problem, tuned = SQUARE._replace(b_order="row"), Plan(Tiling("deferred", 128, 160))
    assert tuned.tiling not in {it.tiling for it in plans(problem, H100)}
    table.store_plan(own_table, H100, problem, tuned)
    assert choose_plan(problem, H100)[0] == tuned
    table.store_plan(own_table, H100, problem, Plan(Tiling("deferred", 128, 130)))
    with pytest.warns(UserWarning, match="cannot run"):
        assert "cost model" in choose_plan(problem, H100)[1]


def test_a_tuned_plan_is_used_on_its_own_card_only(own_table):
    untuned, _ = choose_plan(SQUARE, H100)
    tuned = Plan(Tiling("pingpong", 128, 128), band=4)
    table.store_plan(own_table, H100, SQUARE, tuned)
    plan, reason = choose_plan(SQUARE, H100)
    assert plan == tuned != untuned and "tune" in reason
    assert choose_plan(SQUARE, H100._replace(name="NVIDIA H200"))[0] == untuned


@pytest.mark.parametrize("tiling", [Tiling("x" * 40, 128, 128), Tiling("deferred", "128", None)])
def test_a_stored_plan_that_makes_no_sense_cannot_run(tiling):
    assert not can_run(SQUARE, Plan(tiling))


def test_the_planner_refuses_what_it_cannot_divide():
    with pytest.raises(ValueError, match="size below 1"):
        plans(SQUARE._replace(n=0), H100)
    with pytest.raises(ValueError, match="does not suit"):
        estimate(SQUARE, Plan(Tiling("deferred", 128, 128, 4, 4)), H100)


def test_listing_the_kernels_builds_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("SPEEDTRAP_CACHE", str(tmp_path))
    assert run_cli("list").returncode == 0
    assert not [*tmp_path.iterdir()]


def test_a_table_of_format_1_opens():
    entries = table.read_table(Path(__file__).with_name("tuning-format-1.jsonl"))
    assert entries and all(can_run(problem, plan) for (_, problem), plan in entries.items())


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


@pytest.mark.cuda
def test_stored_plans_build_though_the_planner_no_longer_offers_them():
    stored = table.read_table(Path(__file__).with_name("tuning-format-1.jsonl"))
    tuned = [(problem, plan) for (_, problem), plan in stored.items()]
    dropped = {it.tiling: it for it in plans(SQUARE, H100, every_tiling=True)}
    for plan in plans(SQUARE, H100):
        dropped.pop(plan.tiling, None)
    assert dropped
    for problem, plan in [*tuned, *((SQUARE, it) for it in [*dropped.values()][::4])]:
        cubin = builds.cubin_for(problem, plan)
        if reason := cubin.missing():
            pytest.skip(reason)
        assert can_run(problem, plan) and cubin.build().stat().st_size
