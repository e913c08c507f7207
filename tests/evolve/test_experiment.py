import random
import resource
import shutil
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from speedtrap.core.case import Case
from speedtrap.core.errors import UsageError
from speedtrap.core.record import Interval, Record
from speedtrap.workflows.evolve.experiment import Attempt, Experiment
from speedtrap.workflows.evolve.population import choose_parent, ranking


@pytest.fixture
def experiment(tmp_path):
    with closing(Experiment(tmp_path / "run.jsonl")) as opened:
        opened.begin(None, {"case": "small"})
        yield opened


def reopen(experiment):
    experiment.close()
    return closing(Experiment(experiment.store.path))


def add(experiment, source, speedup, parent=None):
    attempt = Attempt(len(experiment.attempts), parent, "test", source=experiment.keep(source))
    experiment.add(attempt)
    record = Record("op", "k", "python", False, Case({}, "fp32"), "fail", "fp32")
    if speedup:
        record.verdict, record.speedup = "pass", {"torch": Interval(speedup, speedup, speedup)}
    experiment.label(attempt, record, final=False)
    experiment.store.append(record)
    experiment.attach(record)


def parents(experiment):
    chosen = (choose_parent(experiment, random.Random(seed)) for seed in range(200))
    return Counter(parent and parent.number for parent in chosen)


def test_lines_that_a_crash_cut_off_are_done_again(experiment):
    for source in "abc":
        add(experiment, source, 1.0)
    journal, records = experiment.path, experiment.store.path
    journal.write_bytes(journal.read_bytes() + b'{"attempt": {"numb')
    records.write_bytes(records.read_bytes()[:-40])
    with reopen(experiment) as second:
        assert [bool(it.record) for it in second.attempts.values()] == [True, True, False]
        add(second, "d", 1.0)
        with reopen(second) as third:
            assert [third.source_of(it) for it in third.judged()] == ["a", "b", "d"]


def test_a_line_that_fits_on_the_disk_only_in_part_is_an_error(experiment):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (experiment.path.stat().st_size + 20, limits[1]))
    try:
        with pytest.raises(UsageError, match="cannot write"):
            experiment.add(Attempt(0, None, "test"))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    with reopen(experiment) as second:
        assert second.header and not second.attempts


def test_one_that_never_began_leaves_no_file(tmp_path):
    Experiment(tmp_path / "run.jsonl").close()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("out", [".", "run.experiment"])
def test_out_must_be_a_file_for_records(out, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match="must name a file"):
        Experiment(Path(out))


@pytest.mark.parametrize(
    ("text", "cause"),
    [('{"format": 3}\n', "newer speedtrap"), ("notes\nmore", "not an"), ("notes", "not an")],
)
def test_another_file_is_refused_and_left_alone(tmp_path, text, cause):
    (journal := tmp_path / "run.experiment").write_text(text)
    with pytest.raises(UsageError, match=cause):
        Experiment(tmp_path / "run.jsonl")
    assert journal.read_text() == text


@pytest.mark.parametrize(
    ("file", "regime"),
    [("tests/evolve/format_1/chained", "chained"), ("tests/evolve/format_1/run", "burst")],
)
def test_an_experiment_of_format_1_keeps_the_regime_of_its_attempts(tmp_path, file, regime):
    for suffix in (".jsonl", ".experiment"):
        shutil.copy(Path(__file__).parents[2] / (file + suffix), tmp_path / f"run{suffix}")
    with closing(Experiment(tmp_path / "run.jsonl")) as experiment:
        timed = [it.record for it in experiment.judged() if it.record.time_us]
        assert experiment.header["regime"] == regime
        assert {record.method["regime"] for record in timed} == {regime}
        with pytest.raises(UsageError, match="another regime"):
            experiment.begin(None, {"regime": "sustained"})


def test_two_runs_cannot_share_an_experiment(experiment):
    with pytest.raises(UsageError, match="another run"):
        Experiment(experiment.store.path)


def test_other_terms_are_refused(experiment):
    with reopen(experiment) as second, pytest.raises(UsageError, match="another case"):
        second.begin(None, {"case": "large"})


def test_parents_are_the_best_and_the_most_varied(experiment):
    for index in range(6):
        add(experiment, f"for i in range(n): out[i] = x[i] * {index}", 2 + index)
    add(experiment, "return quite.another(way)", 1.5)
    counts = parents(experiment)
    assert counts.most_common(1)[0][0] == 5
    assert counts[6] > 20 and counts[0] == counts[1] == 0


def test_a_failure_is_repaired_twice_and_then_given_up(experiment):
    for number, expected in enumerate([0, 1, None]):
        add(experiment, f"broken {number}", None, parent=number - 1 if number else None)
        assert set(parents(experiment)) == {expected}


def test_a_repeated_source_cannot_win_by_luck(experiment):
    for source, speedup in [("a", 1.0), ("b", 1.1), ("a", 1.2)]:
        add(experiment, source, speedup)
    assert [attempt.number for attempt in ranking(experiment.judged())] == [1, 0]
