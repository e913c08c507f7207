"""Runs that are cut short: by a signal, a full disk, a closed pipe or a lack of memory."""

import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from support import call_cli

import speedtrap
from speedtrap.core.errors import StorageError
from speedtrap.records.store import read_records
from speedtrap.workflows.request import Request
from speedtrap.workflows.sweep import sweep

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")

STALLS = """
import os, time
def matmul(a, b):
    if len(a) == 9 and not os.path.exists("stalled"):
        open("stalled", "w").close()
        time.sleep(600)
    return a @ b
"""
RACE = ["--kernel", "stalls.py", "--shape", "8", "--shape", "9", "--repeat", "2", "--rest", "0"]
BENCH = ["bench", *RACE, "--baseline", "none", "--device", "cpu", "--out", "run.jsonl"]
CHECK = ["check", "torch", "stalls.py", "--shape", "9", "--dtype", "fp32", "--only"]
CHECK += ["--device", "cpu", "--out", "run.jsonl"]
TABLE = Path(__file__).with_name("format_1") / "records.jsonl"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, kernel_file):
    (tmp_path / "tmp").mkdir()
    kernel_file(STALLS, "stalls")
    monkeypatch.chdir(tmp_path)


def start(arguments, largest_file=None, stdout=subprocess.DEVNULL, **environment):
    def prepare():
        for number in (signal.SIGINT, signal.SIGHUP):  # A shell's background jobs ignore these.
            signal.signal(number, signal.SIG_DFL)
        if largest_file:
            resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))

    environment |= {
        "TMPDIR": os.path.abspath("tmp"),
        "OMP_NUM_THREADS": "1",
        "PYTHONUNBUFFERED": "",
    }
    if largest_file:  # Python would keep a .pyc file that the limit had cut short.
        environment["PYTHONDONTWRITEBYTECODE"] = "1"
    return subprocess.Popen(
        [sys.executable, "-m", "speedtrap", *map(str, arguments)],
        env=os.environ | environment,
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=prepare,
    )


def survivors():
    """A command's processes are told from others by their TMPDIR."""
    mark, found = f"TMPDIR={os.path.abspath('tmp')}\0".encode(), []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            found += [process.name] if mark in (process / "environ").read_bytes() else []
    return found


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def ending(process):
    """The status and the lines of standard error, once all that it started has gone too."""
    errors = process.communicate(timeout=180)[1]
    wait_until(lambda: not survivors(), 30)
    return process.returncode, errors.splitlines()


def stored():
    return [(it.kernel, it.case.shape["m"]) for it in read_records(Path("run.jsonl"))]


@pytest.mark.parametrize(
    ("arguments", "number", "status", "said"),
    [
        (BENCH, signal.SIGINT, 130, "stopped by Ctrl-C; finished races are in run.jsonl"),
        (CHECK, signal.SIGTERM, 143, "stopped by SIGTERM"),
        (CHECK, signal.SIGKILL, -9, None),
    ],
    ids=["bench-ctrl-c", "batch-kill", "batch-kill-9"],
)
def test_a_signal_keeps_the_records_and_leaves_nothing_else(arguments, number, status, said):
    process = start(arguments)
    wait_until(lambda: os.path.exists("stalled") and stored())
    assert len(survivors()) > 3
    os.killpg(process.pid, number)
    ended, lines = ending(process)
    assert ended == status and [said in line for line in lines] == [True] * bool(said)
    assert len(stored()) == 1 and not os.listdir("tmp")


def test_a_killed_run_resumes_past_a_cut_off_line():
    process = start(BENCH)
    wait_until(lambda: os.path.exists("stalled"))
    process.kill()
    ending(process)
    with open("run.jsonl", "ab") as file:
        file.write('{"schema": 1, "op": "é'.encode()[:-1])
    warning = "warning: run.jsonl, line 2: cut off, and ignored"
    assert ending(start([*BENCH, "--resume"])) == (0, [warning, "2 records are in run.jsonl"])
    with pytest.warns(match="cut off"):
        assert stored() == [("stalls", 8), ("stalls", 9)]


def test_a_signal_ends_the_compiler_too(tmp_path):
    compiler = tmp_path / "c++"
    compiler.write_text(
        '#!/bin/sh\n[ "$1" = --version ] && echo slow 1.0 && exit\ntouch stalled; sleep 600\n'
    )
    compiler.chmod(0o755)
    places = {"CXX": str(compiler), "SPEEDTRAP_CACHE": str(tmp_path / "cache")}
    process = start(["build", "matmul", "--kernel", "cpu_blocked"], **places)
    wait_until(lambda: os.path.exists("stalled"))
    process.terminate()
    assert ending(process) == (143, ["speedtrap: stopped by SIGTERM"])


def test_ctrl_c_in_the_middle_of_an_import(tmp_path):
    (tmp_path / "torch.py").write_text(
        "import time\nopen('stalled', 'w').close()\n"
        "try:\n    time.sleep(600)\nexcept BaseException:\n    time.sleep(600)\n"
    )
    process = start(["list"])  # Finds the file above in its folder.
    wait_until(lambda: os.path.exists("stalled"))
    process.send_signal(signal.SIGINT)
    assert ending(process) == (130, ["speedtrap: stopped by Ctrl-C"])


def test_a_full_disk_keeps_whole_records_and_says_so():
    Path("stalled").touch()
    shapes = [word for size in range(10, 16) for word in ("--shape", size)]
    status, (line,) = ending(start([*BENCH, *shapes], largest_file=5000))
    assert status == 2 and "cannot write records to run.jsonl: File too large" in line
    assert 0 < len(stored()) < 8 and Path("run.jsonl").read_text().endswith("}\n")


def test_a_full_disk_ends_a_sweep(tmp_path):
    (tmp_path / "problems").mkdir()
    (tmp_path / "problems" / "1_triple.py").write_text(
        "import torch\nclass Model(torch.nn.Module):\n    def forward(self, a): return a * 3\n"
        "def get_inputs(): return [torch.randn(8, 8)]\ndef get_init_inputs(): return []\n"
    )
    options = {"problem": "problems", "device": "cpu", "out": "/dev/full"}
    with pytest.raises(StorageError, match="No space left"):
        sweep(Request.from_keywords("torch", **options), False, print)


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_output_that_cannot_be_written(form):
    arguments = ["board", TABLE, "--out", "site", *form]
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as closed, open("/dev/full", "w") as full:
        assert ending(start(arguments, stdout=closed)) == (141, [])
        assert ending(start(arguments, stdout=full)) == (2, ["speedtrap: No space left on device"])


def failing_on(statement):
    program = f"from speedtrap.cli.errors import *\nwith reporting_errors():\n    {statement}"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    return done.returncode, done.stderr.splitlines()


def test_a_judge_that_runs_out_of_memory_says_so():
    status, (line,) = failing_on("import torch; torch.empty(1 << 60, dtype=torch.uint8)")
    assert status == 2 and "out of memory" in line


def test_a_bug_is_not_taken_for_a_wrong_kernel():
    status, lines = failing_on("1 / 0")
    assert status == 3 and lines[-1].startswith("ZeroDivisionError")


def test_a_full_disk_leaves_no_half_starter():
    process = start(["new", "add"], largest_file=10)
    assert ending(process)[0] == 2 and not os.path.exists("my_add.py")


def test_a_judge_process_that_cannot_write_blames_no_kernel():
    Path("stalled").touch()
    status, (line,) = ending(start(CHECK, largest_file=1000))
    assert status == 2 and "File too large" in line and not stored()


def test_each_worker_on_a_cpu_counts_against_the_memory(monkeypatch):
    monkeypatch.setattr("speedtrap.workflows.cases.memory_bytes", lambda _: 5 * 3 * 8 * 8 * 4)
    options = {"kernel": "stalls.py", "shape": "8", "device": "cpu", "repeat": 1}
    assert speedtrap.bench(baseline="none", **options)[0].verdict == "pass"
    with pytest.raises(speedtrap.SpeedtrapError, match="too large"):
        speedtrap.bench(baseline="torch", **options)


def test_an_export_never_replaces_its_records():
    Path("run.csv").write_bytes(TABLE.read_bytes())
    assert call_cli("export", "run.csv", "--out", "./run.csv").returncode == 2
    assert Path("run.csv").read_bytes() == TABLE.read_bytes()
