"""Who is ranked with whom, and which record counts."""

import pytest

from speedtrap.board import figures, front, lineage, progress, ranking
from speedtrap.core.case import Case
from speedtrap.core.record import Finding, Interval


def test_overlapping_intervals_share_a_rank(records):
    for name, time in {"d": 30, "b": 20, "a": 10, "c": 20.2}.items():
        records.add(name, time)
    assert records.ranks() == [[("a", 1), ("b", 2), ("c", 2), ("d", 4)]]


def test_a_chain_of_overlaps_does_not_tie_its_ends(records):
    for name, time in {"a": 100, "b": 101.5, "c": 103}.items():
        records.add(name, time)
    assert records.ranks() == [[("a", 1), ("b", 1), ("c", 3)]]


def test_a_wide_interval_does_not_carry_a_slow_kernel_past_faster_ones(records):
    records.add("a", 10)
    records.add("b", 20)
    records.add("noisy", Interval(90, 5, 200))
    assert records.ranks() == [[("a", 1), ("b", 2), ("noisy", 2)]]


@pytest.mark.parametrize(
    "difference",
    [
        {"card": "Card B"},
        {"machine": {"card": "Card A", "threads": 64}},
        {"size": 2048},
        {"dtype": "fp16"},
        {"regime": "sustained"},
        {"regime": "chained"},
        {"precision": "tf32"},
        {"case": Case(dict.fromkeys("mnk", 1024), "bf16", "nt")},
        {"case": Case(dict.fromkeys("mnk", 1024), "bf16", "nn", options={"batch": 2})},
        {"op": "linear"},
    ],
    ids=str,
)
def test_unlike_results_are_ranked_apart(records, difference):
    records.add("slow", 20)
    records.add("fast", 10, **difference)
    assert sorted(records.ranks()) == [[("fast", 1)], [("slow", 1)]]


def test_a_gpu_burst_of_format_1_is_not_ranked_with_one_of_today(records):
    records.add("old", 10)
    records.path.write_text(records.path.read_text().replace('"schema": 2', '"schema": 1'))
    records.add("new", 20)
    records.add("chained", 30, regime="chained")
    assert sorted(records.ranks()) == [[("new", 1)], [("old", 1), ("chained", 2)]]


def test_a_disturbed_race_earns_no_rank_and_displaces_no_other(records):
    disturbed = [Finding("disturbed", "other processes were in the way", "warning")]
    records.add("a", 10)
    records.add("b", 20)
    records.add("a", 9000, findings=disturbed)
    records.add("c", 1, findings=disturbed, speedup={"torch": Interval(9, 8, 10)})
    assert records.ranks() == [[("a", 1), ("b", 2)]]
    (unranked,) = records.contests()[0].unranked
    assert figures.versus(unranked.result, "torch").outcome == "inconclusive"
    records.build()
    assert "its race was disturbed" in records.page("problems", "matmul").text


def test_the_higher_precision_class_comes_first(records):
    records.add("fast", 10, precision="fp16-accumulate")
    records.add("slow", 20)
    assert records.ranks() == [[("slow", 1)], [("fast", 1)]]


def test_outside_problems_of_one_name_are_apart_if_their_files_differ(records):
    for name in ("one", "two"):
        records.add(name, 10, op="model", problem={"model.py": records.blob(name)})
    assert len({problem.variant for problem in records.problems()}) == 2


def test_the_newest_record_stands_and_not_the_fastest(records):
    records.add("lucky", 5)
    records.add("steady", 10)
    records.add("lucky", 15)
    records.add("lucky", verdict="unjudged")
    assert records.ranks() == [[("steady", 1), ("lucky", 2)]]


def test_a_pass_does_not_undo_a_wrong_answer_but_does_undo_a_timeout(records):
    for name, kind in {"racy": "mismatch", "delayed": "timeout"}.items():
        records.add(name, fails=kind)
        records.add(name, 10)
    assert records.ranks() == [[("delayed", 1)]]


def test_a_kernel_that_is_wrong_on_one_case_is_ranked_on_none_of_that_card_and_dtype(records):
    records.add("ragged", 10)
    records.add("ragged", fails="mismatch", size=17, method={})
    records.add("ragged", 10, card="Card B")
    records.add("ragged", 10, dtype="fp16")
    ranked = {(it.card, it.case.dtype) for it in records.contests() if it.rankings}
    assert ranked == {("Card B", "bf16"), ("Card A", "fp16")}


def test_a_failed_record_is_unranked_whatever_time_it_claims(records):
    records.add("cheat", 1, fails="timeout")
    assert records.ranks() == []


def test_files_of_one_name_are_different_kernels(records):
    records.add("kernel", 10, code="one")
    records.add("kernel", 20, code="two")
    assert records.ranks() == [[("kernel", 1), ("kernel", 2)]]
    assert len({it.variant for it in records.problems()[0].kernels}) == 2


def test_a_kernel_that_races_itself_takes_one_place(records):
    for name, time in {"twin": 10, "twin#2": 9, "twin#3": 9.5}.items():
        records.add(name, time, code="one source")
    records.add("other", 20)
    assert records.ranks() == [[("twin", 1), ("other", 2)]]
    assert records.contests()[0].ranked[0].time.median == 10
    records.add("twin#2", 30, code="one source", run="beside another file of its name")
    assert records.ranks() == [[("other", 1), ("twin", 2)]]
    records.add("twin", 10, code="one source", run="third")
    records.add("twin#2", fails="mismatch", code="one source", run="third")
    assert records.ranks() == [[("other", 1)]]


def test_a_mended_kernel_of_the_package_replaces_its_earlier_revision(records):
    records.add("ours", fails="mismatch", source={"ops/matmul/k.cu": records.blob("wrong")})
    records.add("ours", 10, source={"ops/matmul/k.cu": records.blob("right")})
    assert records.ranks() == [[("ours", 1)]]
    assert not records.contests()[0].unranked


def test_a_copied_record_counts_once(records):
    records.add("a", 10)
    records.path.write_text(records.path.read_text() * 2)
    assert records.build().records == 1


def test_drift_between_runs_is_measured_on_the_baseline(records):
    records.race({"a": 50}, native=100, run="first")
    assert ranking.drift(records.contests()[0]) is None
    records.race({"b": 50}, native=104, run="second")
    assert ranking.drift(records.contests()[0]) == (2, "torch", pytest.approx(0.04))


def test_the_front_page_counts_losses_and_leaves_out_baselines_and_lower_classes(records):
    records.race({"a": 50, "b": 60})
    records.race({"a": 800}, size=64)
    records.race({"sloppy": 1}, precision="tf32", size=32)
    records.race({"hot": 1}, regime="sustained")
    (row,) = front.rows(records.problems())
    view = row["views"][0][2]
    assert (view["best"], view["native"], view["marks"]) == ("a", (0.5, 2, "slower", []), [])


def test_the_front_page_claims_no_win_that_the_intervals_leave_open(records):
    records.add("a", 10, speedup={"torch": Interval(1.04, 0.99, 1.13)})
    (row,) = front.rows(records.problems())
    assert row["views"][0][2]["native"] == (1.04, 1, "inconclusive", [])


def test_the_ladder_follows_parents_past_a_rung_that_is_not_ranked(records):
    records.add("v2", 10, parent="v1")
    records.add("v1", fails="mismatch", parent="v0")
    records.add("v0", 40)
    records.add("stranger", 5)
    rungs = lineage.ladder(records.contests()[0])
    assert [(it.entry.kernel.name, it.share) for it in rungs] == [("v0", 0.25), ("v2", 1)]


def test_parents_in_a_circle_do_no_harm(records):
    for name, parent in ("ab", "bc", "ca", "dd"):
        records.add(name, 10, parent=parent)
    records.attempt(0, 1, 1.0)
    records.attempt(1, 0, 2.0)
    assert records.build().kernels == 6
    assert len(progress.progress(records.problems()[0].experiments[0]).tree) == 2


def test_the_winner_is_the_last_to_pass_a_second_judging(records):
    for number in range(3):
        records.attempt(number, None, 1.0 + number)
    records.attempt(0, None, 1.0, final=True)
    records.attempt(1, None, 2.0, final=True)
    records.attempt(2, None, fails="mismatch", final=True, method={})
    (experiment,) = records.problems()[0].experiments
    assert experiment.final.number == 1
    assert progress.progress(experiment).records == [0, 1]


def test_an_attempt_is_not_set_beside_the_baseline_of_another_race(records):
    records.attempt(0, None, 2.0, command="the search")
    records.add("torch", 777, baseline=True, command="the final race")
    against = figures.versus(records.problems()[0].experiments[0].attempts[0].result, "torch")
    assert (against.baseline_us, against.derived) == (100, True)


def test_an_experiments_best_so_far_leaves_out_failures_and_the_final_timing(records):
    records.attempt(0, None, 1.0)
    records.attempt(1, 0, 9.0, fails="mismatch")
    records.attempt(2, 0, 2.0)
    records.attempt(3, 0, 1.5)
    records.attempt(2, 0, 1.8, final=True)
    (experiment,) = records.problems()[0].experiments
    made = progress.progress(experiment)
    assert (made.records, made.speeds[2], made.line) == ([0, 2], 2.0, {0, 2})
    assert made.failures == [("mismatch", 1)]
    assert experiment.attempts[2].entry.result is experiment.final.result


def test_the_lowest_median_is_no_win_if_it_lost_most_rounds(records):
    records.add("torch", 101, baseline=True)
    records.add("mine", 100, speedup={"torch": Interval(0.96, 0.86, 1.18)})
    (row,) = front.rows(records.problems())
    assert (row["views"][0][-1]["wins"], row["views"][0][-1]["cases"]) == (0, 1)
