"""Runs that name one lock check side by side, and time alone."""

import fcntl
import os
import subprocess
import sys
import time

import pytest

import speedtrap
from speedtrap.core.errors import UsageError
from speedtrap.runner.harness import Harness
from speedtrap.timing import card_lock

RUN = """
import sys
from speedtrap.timing import card_lock

def note(what):
    with open(sys.argv[1], "a") as log:
        print(what, file=log)

with card_lock.shared():
    print(flush=True)
    input()
    for _ in range(2):
        with card_lock.alone():
            note("start")
            note("end")
        note("check")
"""


@pytest.fixture
def lock(tmp_path, monkeypatch):
    monkeypatch.setenv(card_lock.VARIABLE, str(tmp_path / "card"))
    return tmp_path / "card"


def state_of(lock):
    with lock.open("a") as file:
        for how, state in ((fcntl.LOCK_EX, "free"), (fcntl.LOCK_SH, "shared")):
            try:
                fcntl.flock(file, how | fcntl.LOCK_NB)
                return state
            except BlockingIOError:
                pass
    return "taken"


def test_all_that_wait_are_timed_in_turn_before_any_checks_again(lock, tmp_path):
    command = [sys.executable, "-c", RUN, log := tmp_path / "log"]
    with card_lock.shared():
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        runs = [subprocess.Popen(command, **pipes) for _ in range(3)]
        assert all(it.stdout.readline() for it in runs)
        for it in runs:
            os.write(it.stdin.fileno(), b"\n")
        time.sleep(0.3)
        assert not log.exists()
    assert [it.communicate() and it.returncode for it in runs] == [0] * 3
    notes = log.read_text().split()
    assert notes[:7] == ["start", "end"] * 3 + ["check"]
    assert " ".join(notes).count("start end") == 6


def test_a_race_has_the_card_alone_and_its_checks_share_it(lock, monkeypatch):
    seen = {}

    def watch(name, step):
        def watched(*arguments):
            seen[name] = state_of(lock)
            return step(*arguments)

        monkeypatch.setattr(Harness, name, watched)

    for name in ("examine_probes", "plan", "race", "judge_timed_calls"):
        watch(name, getattr(Harness, name))
    options = {"shape": 64, "device": "cpu", "repeat": 1, "rest": 0}
    (record,) = speedtrap.bench("add", kernel="torch", baseline="none", **options)
    assert record.time_us
    assert [*seen.values(), state_of(lock)] == ["shared", "taken", "taken", "shared", "free"]


def test_a_lock_that_cannot_be_made_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv(card_lock.VARIABLE, str(tmp_path / "absent/card"))
    with pytest.raises(UsageError, match="absent/card, for SPEEDTRAP_CARD_LOCK"):
        speedtrap.bench("add", shape=64, device="cpu")
