"""The main job, end to end."""

import shlex
import subprocess
import sys

import pytest
from support import call_cli, json_lines, kinds, run_cli

import speedtrap
from speedtrap.records.blobs import Blobs
from speedtrap.records.store import read_records

QUICK = {"shape": "48x40x32", "baseline": "torch", "repeat": 6, "rest": 0}
QUICK_FLAGS = [word for name, value in QUICK.items() for word in (f"--{name}", value)]

FAULTS = {
    "wrong": ("def matmul(a, b): return a @ b + 1", "mismatch"),
    "unbuilt": ("def matmul(a, b) return", "build"),
    "crashes": ("import ctypes\ndef matmul(a, b): ctypes.string_at(0)", "crash"),
    "hangs": ("import time\ndef matmul(a, b): time.sleep(1000)", "timeout"),
    "leaves": ("import os\ndef matmul(a, b): os._exit(0)", "exit"),
}


@pytest.mark.long(40)
def test_a_bad_kernel_costs_only_its_own_row(kernel_file, device):
    files = [kernel_file(source, name) for name, (source, _) in FAULTS.items()]
    files.append(kernel_file("def matmul(a, b): return a @ b", "right"))
    records = speedtrap.bench(kernel=files, device=device, timeout=20, **QUICK)
    records = {record.kernel: record for record in records}
    for name, (_, kind) in FAULTS.items():
        assert records[name].verdict == "fail" and kind in kinds(records[name])
        assert records[name].time_us is None and not records[name].speedup
    for name in ("right", "torch"):
        time = records[name].time_us
        assert records[name].verdict == "pass" and 0 < time.low <= time.median <= time.high


def test_records_hold_what_repeats_them(tmp_path):
    done = run_cli("bench", "--device", "cpu", "--seed", 5, "--json", *QUICK_FLAGS, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    (path,) = (tmp_path / "results").glob("*.jsonl")
    assert json_lines(path.read_text()) == json_lines(done.stdout)
    baseline, ours = read_records(path)
    assert (baseline.baseline, ours.baseline, ours.kernel) == (True, False, "cpu_blocked")
    assert ours.seed == 5 and ours.machine["card"] and ours.machine["versions"]["torch"]
    assert len(ours.samples_us) == 6 and list(ours.speedup) == ["torch"]
    assert b"SPEEDTRAP_KERNEL" in Blobs(path).get(ours.source["ops/matmul/cpu/blocked.cpp"])

    again = call_cli(*shlex.split(ours.command)[1:], cwd=tmp_path)
    assert again.returncode == 0, again.stderr
    assert all(word in again.stdout for word in ("cpu_blocked", "TFLOPS", "vs torch", "interval"))


def test_processes_pool_their_rounds_and_a_twin_gets_its_own_row(device):
    first, twin = speedtrap.bench(kernel=["torch", "torch"], device=device, processes=2, **QUICK)
    assert (first.kernel, twin.kernel) == ("torch", "torch#2")
    assert len(first.samples_us) == len(twin.samples_us) == 12


def test_the_sustained_regime(device):
    (record,) = speedtrap.bench(
        kernel="torch", device=device, regime="sustained", **{**QUICK, "repeat": 1}
    )
    assert record.verdict == "pass" and record.method["regime"] == "sustained"
    assert record.method["rest"] == 0 and not record.method["gated"]
    assert device == "cpu" or record.telemetry["energy_j"] > 0


@pytest.mark.gpu
def test_a_kernel_that_synchronises_is_timed_with_no_blocking_kernel(kernel_file):
    file = kernel_file("def matmul(a, b):\n    torch.cuda.synchronize()\n    return a @ b")
    baseline, record = speedtrap.bench(kernel=file, device="cuda", **QUICK)
    assert baseline.method["gated"] and not record.method["gated"]
    assert record.verdict == "pass" and "synchronises" in [it.kind for it in record.findings]


def test_the_suites_hold_the_models_shapes():
    from speedtrap.ops.registry import get_op
    from speedtrap.workflows.cases import CaseOptions

    cases = CaseOptions(suite="prefill").cases(get_op("matmul"), "bf16")
    assert str(cases[1]) == "4096x28672x4096 bf16 nt" and len(cases) == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["bench", "--shape", "4x4"], "MxNxK"),
        (["bench", "--shape", "4x-4x4"], "-4"),
        (["bench", "--shape", "9000000"], "too large"),
        (["bench", "--shape", "0x0x900000000000000"], "too large"),
        (["bench", "--repeat", "1000000000"], "limit of 100,000"),
        (["bench", "--suite", "prefil"], "did you mean 'prefill'"),
        (["bench", "--dtype", "int8"], "unknown dtype"),
        (["check", "cpu_blockd"], "did you mean 'cpu_blocked'"),
    ],
)
def test_bad_usage_gets_one_line(tmp_path, arguments, message):
    done = call_cli(*arguments, "--device", "cpu", cwd=tmp_path)
    assert done.returncode == 2
    assert message in done.stderr and len(done.stderr.splitlines()) == 1
    assert list(tmp_path.iterdir()) == []


def test_a_gpu_kernel_is_unjudged_without_a_gpu():
    done = run_cli("check", "hopper", "--json", CUDA_VISIBLE_DEVICES="")
    assert (done.returncode, json_lines(done.stdout)[0]["verdict"]) == (3, "unjudged")


def test_list_says_what_can_run():
    done = run_cli("list", "matmul", "--json", CUDA_VISIBLE_DEVICES="")
    available = {row["kernel"]: row["available"] for row in json_lines(done.stdout)}
    assert available["cpu_blocked"] and available["torch"] and not available["hopper"]


def test_doctor_says_how_to_get_what_is_missing():
    done = run_cli("doctor", "--json", CXX="no-such-compiler")
    (row,) = (row for row in json_lines(done.stdout) if row["part"] == "cpp")
    assert row["found"] is None and "g++" in row["remedy"]


def test_build_fills_a_cache_that_serves_without_a_compiler(tmp_path):
    cache = {"SPEEDTRAP_CACHE": tmp_path / "cache"}
    check = ("check", "cpu_vector", "--op", "add", "--dtype", "fp32")
    assert run_cli(*check, **cache, CXX="no-such-compiler").returncode == 3
    assert run_cli("build", "add", "--kernel", "cpu_vector", **cache).returncode == 0
    assert run_cli(*check, **cache, CXX="no-such-compiler").returncode == 0


def test_the_command_line_starts_without_heavy_imports():
    program = "import sys, speedtrap.cli; print({'torch', 'numpy', 'rich'} & set(sys.modules))"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.strip() == "set()", done.stderr
