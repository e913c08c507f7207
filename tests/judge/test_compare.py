import copy
import json
import subprocess

import pytest
from support import json_lines, run_cli

import speedtrap
from speedtrap.core.errors import UsageError
from speedtrap.core.record import Interval, Record
from speedtrap.workflows.compare import compare, exit_status, parse_tolerance
from speedtrap.workflows.executors.job import Reply

QUICK = {"shape": "32x32x32", "device": "cpu", "repeat": 8, "rest": 0}


@pytest.fixture(scope="module")
def race():
    records = speedtrap.bench(kernel="cpu_blocked", baseline="torch", **QUICK)
    # Other tests may have disturbed it, but its times are replaced.
    return [{**record.to_json(), "findings": []} for record in records]


@pytest.fixture
def record_file(race, tmp_path):
    """A race of made-up times: the baseline's and the kernel's, each within `spread`."""

    def write(name, baseline, kernel, spread=0.001, card="H100", regime="burst"):
        records = copy.deepcopy(race)
        for record, time in zip(records, (baseline, kernel), strict=True):
            record["time_us"] = {
                "median": time,
                "low": time * (1 - spread),
                "high": time * (1 + spread),
            }
            record["machine"] |= {"device": "cuda", "card": card}
            record["run"], record["method"]["regime"] = name, regime
        path = tmp_path / f"{name}.jsonl"
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        return path

    return write


@pytest.mark.parametrize(
    ("after", "outcome", "status"),
    [
        ((100, 80), "faster", 0),
        ((100, 110), "slower", 1),
        ((100, 103), "slower", 0),  # But not surely by more than 2%.
        ((100, 101), "inconclusive", 0),  # Runs drift by that much.
        ((100, 80, 0.3), "inconclusive", 0),
        ((120, 120), "inconclusive", 0),  # The baseline moved with it.
    ],
)
def test_record_files(record_file, after, outcome, status):
    (found,) = compare(record_file("a", 100, 100), record_file("b", *after))
    assert (found.outcome, found.ratio) == (outcome, pytest.approx(100 / after[1]))
    assert exit_status([found], 0.02) == status
    assert exit_status([found], None) == 0


def test_different_cards_are_not_compared_silently(record_file):
    files = record_file("a", 100, 100), record_file("b", 100, 50, card="H200")
    with pytest.raises(UsageError, match="H100 and H200"):
        compare(*files)
    (found,) = compare(*files, across_cards=True)
    assert "different-cards" in {it.kind for it in found.findings}


def test_a_file_of_two_regimes_is_compared_regime_by_regime(record_file):
    both, chained = record_file("a", 100, 100), record_file("b", 100, 50, regime="chained")
    both.write_text(both.read_text() + chained.read_text())
    (found,) = compare(both, record_file("c", 100, 100))
    assert (found.a_us, found.b_us) == (100, 100)


def test_a_wrong_kernel_is_never_faster(kernel_file):
    (found,) = compare("torch", kernel_file("def matmul(a, b): return a.clone()"), **QUICK)
    assert (found.outcome, found.ratio, found.verdicts) == ("inconclusive", None, ("pass", "fail"))
    assert exit_status([found], None) == 1


@pytest.mark.parametrize(("here", "name"), [(".", "kernels/mine.py"), ("kernels", "mine.py")])
def test_a_revision_comes_with_its_neighbours(tmp_path, here, name):
    (tmp_path / "kernels").mkdir()
    (tmp_path / "kernels/mine.py").write_text("from helper import product as matmul")
    (tmp_path / "kernels/helper.py").write_text("def product(a, b): return a @ b")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init"], ["add", "."], ["commit", "-m", "Add a kernel"]):
        subprocess.run([*git, *words], cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "kernels/helper.py").write_text("def product(a, b): return a + b")
    names = f"HEAD:{name}", name
    done = run_cli("compare", *names, "--shape", 32, "--repeat", 2, "--json", cwd=tmp_path / here)
    (found,) = json_lines(done.stdout)
    assert (done.returncode, found["a"], found["verdicts"]) == (1, "mine@HEAD", ["pass", "fail"])


def test_the_tolerance_is_a_percentage():
    assert [*map(parse_tolerance, ["2%", "2", "0.5%", "0"])] == [0.02, 0.02, 0.005, 0]
    for text in ("0.02", "-1%", "much"):
        with pytest.raises(UsageError):
            parse_tolerance(text)


@pytest.mark.parametrize(
    ("races", "outcome"),
    [
        ([(4.43, 4.24)], "inconclusive"),  # One kernel in two processes, on an H100.
        ([(1000, 970), (1000, 970)], "inconclusive"),  # The second worker leads, whoever it runs.
        ([(400, 408), (408, 400)], "slower"),
        ([(400, 200)], "faster"),
    ],
)
def test_a_workers_own_lead_is_not_its_kernels(race, monkeypatch, races, outcome):
    waiting = list(races)

    def stored_race(*_):
        records = [Record.from_json(copy.deepcopy(it)) for it in race]
        for record, time in zip(records, waiting.pop(0), strict=True):
            record.time_us, record.samples_us = Interval(time, time, time), [time] * 8
            record.machine["device"] = "cuda"
        return Reply(records)

    monkeypatch.setattr("speedtrap.workflows.jobs.race.RaceSession.race", stored_race)
    found = compare("torch", "torch", shape="8", device="cpu")
    assert ([it.outcome for it in found], waiting) == ([outcome], [])
