"""The queue, with stand-ins for judge processes."""

import pickle
import threading
import time
from collections import Counter

import pytest

from speedtrap.core import VERSION
from speedtrap.core.errors import Unavailable, UsageError
from speedtrap.workflows.executors import local
from speedtrap.workflows.executors.files import needed_files
from speedtrap.workflows.executors.job import Job, Lost, Reply
from speedtrap.workflows.executors.mirror import Mirror
from speedtrap.workflows.executors.pool import Pool


class Card:
    def __init__(self, work=lambda job: None, version=VERSION):
        self.work, self.version = work, version
        self.starts, self.busy = 0, threading.Lock()

    def open(self):
        self.starts += 1
        return self

    def handshake(self):
        return {"version": self.version}

    def run(self, pickled):
        job = pickle.loads(pickled)
        assert self.busy.acquire(blocking=False), "two jobs on one card"
        try:
            self.work(job)
        finally:
            self.busy.release()
        return Reply(data={"number": job.arguments["number"], "card": id(self)}).to_json()

    def interrupt(self):
        pass

    close = interrupt


def pool_of(*cards):
    return Pool("cuda", [card.open for card in cards])


def submit(pool, count):
    return [pool.submit(Job("", {"number": number})) for number in range(count)]


def test_all_cards_work_at_once():
    together = threading.Barrier(4, timeout=30)
    with pool_of(*(Card(lambda job: together.wait()) for _ in range(4))) as pool:
        replies = [future.result().data for future in submit(pool, 40)]
    assert [reply["number"] for reply in replies] == list(range(40))
    assert sorted(Counter(reply["card"] for reply in replies).values()) == [10] * 4


def test_no_more_judges_start_than_there_is_work_for():
    cards = [Card() for _ in range(4)]
    with pool_of(*cards) as pool:
        for _ in range(20):
            submit(pool, 1)[0].result()
    assert sum(card.starts for card in cards) == 1


def test_a_lost_job_is_run_once_more():
    runs = Counter()

    def work(job):
        runs[number := job.arguments["number"]] += 1
        if number == 1 or (number == 2 and runs[2] == 1):
            raise Lost("gone")
        if number == 3:
            raise UsageError("bad")

    with pool_of(Card(work), Card(work)) as pool:
        errors = [type(future.exception(30)) for future in submit(pool, 5)]
    assert errors == [type(None), Lost, type(None), UsageError, type(None)]
    assert runs == {0: 1, 1: 2, 2: 2, 3: 1, 4: 1}


def test_a_card_that_cannot_start_is_left_out():
    slow = Card(lambda job: time.sleep(0.05))
    with pytest.warns(match="left out"), pool_of(Card(version="0.0"), slow) as pool:
        assert {future.result(30).data["card"] for future in submit(pool, 8)} == {id(slow)}
    with pool_of(Card(version="0.0")) as pool, pytest.raises(Unavailable, match=r"speedtrap 0\.0"):
        submit(pool, 1)[0].result(30)


@pytest.mark.parametrize(("named", "cards"), [("3, GPU-a", ["3", "GPU-a"]), (None, ["0", "1"])])
def test_each_visible_gpu_gets_a_judge(monkeypatch, named, cards):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", named or "")
    together, seen = threading.Barrier(2, timeout=30), []
    card = lambda name, _: seen.append(name) or Card(lambda job: together.wait())  # noqa: E731
    monkeypatch.setattr(local, "JudgeProcess", card)
    with local.local_pool(None, False) as pool:
        assert all(future.result(30) for future in submit(pool, 2))
    assert sorted(seen) == cards and local.local_pool("cpu", False).width == 1


def test_a_kernel_travels_with_what_it_needs_and_nothing_else(tmp_path, monkeypatch):
    needed = {
        "here/kernel.py": "import torch, helper\nfrom parts.tile import x\nopen('inner.cu')",
        "here/helper.py": "import kernel",
        "here/parts/tile.py": "",
        "here/inner.cu": '#include "../common/tile.h"\n#include "native/abi.h"',
        "common/tile.h": "",
    }
    for name, text in {**needed, "here/other.py": "", "here/.env": ""}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path / "here")
    files = needed_files(["kernel.py"])
    assert set(files) == {str(tmp_path / name) for name in needed}

    job = Job("", {"kernels": ["kernel.py", tmp_path / "here/kernel.py"], "op": "add"}, files)
    mirror = Mirror(str(tmp_path / "far"))
    relative, absolute = mirror.enter(job).arguments["kernels"]
    assert set(needed_files([relative])) == {f"{tmp_path}/far{name}" for name in files}
    assert absolute in needed_files([relative]) and mirror.as_sent(absolute) in files
