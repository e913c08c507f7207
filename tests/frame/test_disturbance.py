"""A race that other work got in the way of says so, and decides nothing."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch

from speedtrap.cli.race_table import show_race
from speedtrap.records.store import read_records
from speedtrap.timing import cpu_contention
from speedtrap.timing.disturbance import disturbance
from speedtrap.timing.gpu_contention import ContentionProbe
from speedtrap.timing.stopwatch import Turn
from speedtrap.workflows.compare import compare

SLOW = """
def matmul(a, b):
    for _ in range(300_000):
        pass
    return a @ b
"""


@contextmanager
def running(*programs):
    """Each program prints a line once it is at work."""
    command = [sys.executable, "-u", "-c"]
    processes = [subprocess.Popen([*command, it], stdout=subprocess.PIPE) for it in programs]
    try:
        assert all(process.stdout.readline() for process in processes)
        yield
    finally:
        for process in processes:
            process.kill()
            process.communicate()


def turns(times, contended=0):
    return [Turn(it, it, contention=0.5 * (at < contended)) for at, it in enumerate(times)]


@pytest.mark.parametrize(
    ("processes", "evidence"),
    [
        ([turns([1e-3] * 27 + [9e-3] * 3, contended=3)], None),
        ([turns([9e-3] * 30, contended=30)], "30 of its 30 turns"),
        ([turns([1e-3] * 6, contended=1)], "1 of its 6 turns"),
        ([turns([1e-3] * 5 + [9e-3] * 25)], "9.0 times as long"),
        ([turns([1e-7] * 5 + [4e-7] * 25)], None),
        ([turns([1e-3] * 8), turns([2e-3] * 8)], None),
        ([turns([1e-3])], None),
    ],
)
def test_what_counts_as_disturbed(processes, evidence):
    found = disturbance(processes)
    assert evidence in found if evidence else found is None


@pytest.mark.parametrize(
    ("threads", "used", "share"), [(2, 1.5, 0.5), (8, 2.0, 0.0), (8, 1.7, 0.3)]
)
def test_a_kernels_own_threads_do_not_disturb_it(monkeypatch, threads, used, share):
    """For one second on two cores, in half of which each thread waits."""
    counts = iter([{}, {str(thread): (0.5, 1) for thread in range(threads)}])
    monkeypatch.setattr(cpu_contention, "_scheduler_counts", counts.__next__)
    monkeypatch.setattr(cpu_contention, "perf_counter", iter([0, 1]).__next__)
    monkeypatch.setattr(cpu_contention, "process_time", iter([0, used]).__next__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    assert cpu_contention.CoreWait().share() == pytest.approx(share, abs=1e-3)


@pytest.mark.skipif(not Path("/proc/self/schedstat").exists(), reason="no scheduler statistics")
def test_on_a_busy_core_even_a_large_lead_decides_nothing(kernel_file, tmp_path, capsys):
    pin = f"import os; os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])\n"
    slow, out = kernel_file(pin + SLOW), tmp_path / "race.jsonl"
    with running(*[f"{pin}print()\nwhile True: pass"] * 3):
        (found,) = compare(slow, "torch", shape="32", device="cpu", repeat=6, rest=0, out=out)
    assert (found.outcome, found.verdicts) == ("inconclusive", ("pass", "pass"))
    assert "disturbed" in {it.kind for it in found.findings}
    assert [it.outcome for it in compare(out, out)] == ["inconclusive"]

    records = [*read_records(out)]
    assert records[0].disturbed and len(records[0].samples_us) == 6
    show_race(records)
    shown = capsys.readouterr().out
    assert f"?{records[0].speedup['torch'].median:.3f}×" in shown and "decides nothing" in shown


@pytest.mark.gpu
def test_another_process_on_the_gpu_is_seen():
    torch.cuda.synchronize()
    probe = ContentionProbe()
    load = "import torch\ntorch.cuda._sleep(10**10); print(); torch.cuda.synchronize()"
    with running(load):
        turn = Turn(1, 1, contention=max(probe.share() for _ in range(3)))
    assert turn.disturbed
