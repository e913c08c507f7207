"""Real judge processes, under both executors. Ray is a real instance, on loopback."""

import os
import socket
import subprocess
import sys
from collections import Counter

import pytest
from support import call_cli, json_lines, kinds, run_cli

from speedtrap.records.blobs import Blobs
from speedtrap.records.store import read_records

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")

PROBLEM = """
import torch
class Model(torch.nn.Module):
    def forward(self, a):
        return a * 3
def get_inputs():
    return [torch.randn(8, 8)]
def get_init_inputs():
    return []
"""
SOLUTION = """
import ctypes, os, time, torch
from helper import kill_above
class ModelNew(torch.nn.Module):
    def forward(self, a):
        {}
        return a * 3
"""
HELPER = """
import os, time
def kill_above(levels, unless=None):
    "Above a worker are its supervisor, the fork server, the judge, and the judge's owner."
    if unless and os.path.exists(unless):
        return
    if unless:
        open(unless, "w").close()
    pid = os.getpid()
    for _ in range(levels):
        pid = int(open(f"/proc/{pid}/stat").read().rpartition(")")[2].split()[1])
    os.kill(pid, 9)
    time.sleep(60)
"""
FAULTS = {
    "crash": "ctypes.string_at(0)",
    "exit": "os._exit(0)",
    "exception": "raise ValueError",
    "mismatch": "a = a + 1",
}
HANG = "time.sleep(600)"
HOG = "[bytearray(b'x') * (1 << 26) for _ in range(48)]"
COMMON = ["--problem", "problem.py", "--device", "cpu", "--out", "run.jsonl", "--json"]


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    """On a busy machine, a tiny op takes milliseconds if it waits for a second thread."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


@pytest.fixture(params=["local", "ray"])
def executor(request):
    if request.param == "ray":
        pytest.importorskip("ray")
    return request.param


@pytest.fixture(scope="module")
def cluster():
    """The address of an instance that some other process started, in some other folder."""
    pytest.importorskip("ray")
    code = (
        "from speedtrap.workflows.executors.cluster import start_local_ray\n"
        "print(start_local_ray().address_info['gcs_address'], flush=True)\ninput()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code], cwd="/", **pipes) as process:
        address = process.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        yield address
        process.communicate("\n")


def write(folder, bodies):
    (folder / "problem.py").write_text(PROBLEM)
    (folder / "helper.py").write_text(HELPER)
    for name, body in bodies.items():
        (folder / f"{name}.py").write_text(SOLUTION.format(body))
    return [f"{name}.py" for name in bodies]


def test_200_candidates_get_exactly_one_record_each(tmp_path, executor):
    plan = [(None, "pass")] * 200
    for index in range(0, 200, 2):
        plan[index] = list(FAULTS.items())[index // 2 % len(FAULTS)]
    plan[21] = plan[171] = ("timeout", HANG)
    plan[41] = plan[151] = ("memory", HOG)
    # Halfway, the judge process is killed; under Ray, the Ray worker that owns it is.
    plan[101] = (None, f"kill_above({3 + (executor == 'ray')}, {str(tmp_path / 'killed')!r})")
    files = write(tmp_path, {f"k{index}": body for index, (_, body) in enumerate(plan)})
    options = [*COMMON, "--timeout", 8, "--executor", executor]
    done = run_cli("check", *files, *options, cwd=tmp_path, SPEEDTRAP_MEMORY_GIB=1)
    assert done.returncode == 1 and (tmp_path / "killed").exists(), done.stderr

    records = list(read_records(tmp_path / "run.jsonl"))
    expected = {f"k{index}": {kind} - {None} for index, (kind, _) in enumerate(plan)}
    assert Counter(record.kernel for record in records) == dict.fromkeys(expected, 1)
    assert {record.kernel: kinds(record) for record in records} == expected
    assert sorted(it["kernel"] for it in json_lines(done.stdout)) == sorted(expected)


def test_many_kernels_race_in_groups_and_none_can_sink_the_rest(tmp_path):
    bodies = {f"k{index}": "pass" for index in range(16)} | {"killer": "kill_above(3)"}
    files = [*write(tmp_path, bodies), "unusable.py"]
    (tmp_path / "unusable.py").write_text("# speedtrap: nonsense=1")
    kernels = [word for file in files for word in ("--kernel", file)]
    quick = ["--baseline", "torch", "--repeat", 1, "--rest", 0]
    done = run_cli("bench", *kernels, *COMMON, *quick, cwd=tmp_path)
    assert done.returncode == 1, done.stderr
    own = [it for it in read_records(tmp_path / "run.jsonl") if not it.baseline]
    assert sorted(f"{it.kernel}.py" for it in own) == sorted(files)
    failed = {it.kernel: kinds(it) for it in own if "torch" not in it.speedup}
    assert failed == {"killer": {"crash"}, "unusable": {"build"}}

    before = (tmp_path / "run.jsonl").read_bytes()
    kernels[kernels.index("killer.py") - 1 : kernels.index("killer.py") + 1] = []
    resumed = run_cli("bench", *kernels, *COMMON, *quick, "--resume", cwd=tmp_path)
    assert len(json_lines(resumed.stdout)) == 18
    assert (tmp_path / "run.jsonl").read_bytes() == before


def test_files_travel_to_a_cluster_and_whole_races_come_back(tmp_path, cluster):
    (tmp_path / "helper.py").write_text("ONE = 1\n")
    source = (
        f"from helper import ONE\nassert not __file__.startswith({str(tmp_path)!r})\n"
        "def matmul(a, b):\n    return a @ b * ONE\n"
    )
    (tmp_path / "mine.py").write_text(source)
    (tmp_path / "shapes.csv").write_text("m,n,k\n8,8,8\n16,8,8\n")
    options = ["--shapes", "shapes.csv", "--baseline", "torch", "--repeat", 2, "--device", "cpu"]
    options += ["--executor", "ray", "--address", cluster, "--out", "run.jsonl"]
    done = run_cli("bench", "--kernel", tmp_path / "mine.py", *options, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    records = list(read_records(tmp_path / "run.jsonl"))
    races = {(it.case.shape["m"], it.run) for it in records}
    assert len(records) == 4 and sorted(m for m, _ in races) == [8, 16]
    mine = next(it for it in records if not it.baseline)
    assert Blobs(tmp_path / "run.jsonl").get(mine.source["mine.py"]).decode() == source
    assert f"--kernel {tmp_path / 'mine.py'} " in mine.command


def test_evolve_runs_on_a_cluster(tmp_path, cluster):
    write(tmp_path, {"start": "pass"})
    (tmp_path / "start.py").write_text(SOLUTION.replace("from helper", "# ").format("pass"))
    options = ["--start", "start.py", "--proposer", "true", "--attempts", 2, "--baseline", "torch"]
    options += ["--executor", "ray", "--address", cluster]
    done = run_cli("evolve", "problem.py", *COMMON[2:], *options, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert [it["verdict"] for it in json_lines(done.stdout)] == ["pass", "fail", "pass"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--executor", "slurm"], "unknown executor"),
        (["--address", "127.0.0.1:1"], "needs --executor ray"),
        (["missing.py"], "missing.py"),
    ],
)
def test_bad_usage_stops_a_batch_before_it_starts(tmp_path, arguments, cause):
    done = call_cli("check", *write(tmp_path, {"a": "pass"}), *COMMON, *arguments, cwd=tmp_path)
    assert done.returncode == 2 and cause in done.stderr
    assert not os.path.exists(tmp_path / "run.jsonl")


def test_a_folder_of_problems_runs_on_a_cluster(tmp_path, cluster):
    for name, body in {"1_right": "pass", "2_wrong": FAULTS["mismatch"]}.items():
        for folder, text in {"problems": PROBLEM, "solutions": SOLUTION.format(body)}.items():
            (tmp_path / folder).mkdir(exist_ok=True)
            (tmp_path / folder / f"{name}.py").write_text(text.replace("from helper", "# "))
    options = ["--problem", "problems", *COMMON[2:], "--executor", "ray", "--address", cluster]
    done = run_cli("check", "solutions", *options, cwd=tmp_path)
    assert json_lines(done.stdout)[-1]["fast_p"] == {"0": 0.5}, done.stderr
    verdicts = [(it.op, it.verdict) for it in read_records(tmp_path / "run.jsonl")]
    assert verdicts == [("1_right", "pass"), ("2_wrong", "fail")]


def test_a_cluster_that_is_down_is_named(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        done = run_cli("check", "torch", "--executor", "ray", "--address", address)
    assert done.returncode == 3 and f"cannot reach Ray at {address}" in done.stderr


ONLY_LOOPBACK = """
import os, sys
def hook(event, arguments):
    "Notes each address that a Python process turns to, and stops any but loopback."
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo"):
        address = arguments[:1] if event == "socket.getaddrinfo" else arguments[1]
        if isinstance(address, tuple):
            print(address[0], file=open(os.environ["CONTACTED"], "a"), flush=True)
            if address[0] not in ("127.0.0.1", "::1", "localhost"):
                raise PermissionError(address)
sys.addaudithook(hook)
print(*sys.orig_argv[:3], file=open(os.environ["STARTED"], "a"), flush=True)
"""


def test_a_local_ray_contacts_nothing_but_loopback(tmp_path):
    """Left to itself, its API server asks each cloud's metadata address where it runs."""
    pytest.importorskip("ray")
    (tmp_path / "sitecustomize.py").write_text(ONLY_LOOPBACK)
    contacted, started = tmp_path / "contacted", tmp_path / "started"
    contacted.touch()
    path = os.pathsep.join([str(tmp_path), *sys.path])
    watched = {"PYTHONPATH": path, "CONTACTED": contacted, "STARTED": started}
    files = write(tmp_path, {"right": "pass"})
    done = run_cli("check", *files, *COMMON, "--executor", "ray", cwd=tmp_path, **watched)
    assert done.returncode == 0, done.stderr
    assert set(contacted.read_text().split()) <= {"127.0.0.1", "::1", "localhost"}
    assert "worker.py" in started.read_text() and "dashboard.py" not in started.read_text()


ON_TWO_CARDS = """
import json, os, time
from pathlib import Path
from speedtrap.workflows.executors.job import Job, Reply

def meet(context, folder):
    "Returns only once a job has run on each card."
    card, started = os.environ["CUDA_VISIBLE_DEVICES"], time.time()
    Path(folder, f"card{card}").touch()
    while len([*Path(folder).glob("card*")]) < 2:
        time.sleep(0.05)
    return Reply(data={"card": card, "span": [started, time.time()]})

if __name__ == "__main__":
    from speedtrap.workflows.executors import open_pool
    with open_pool("ray", None, None) as pool:
        jobs = [pool.submit(Job("meeting:meet", {"folder": os.getcwd()})) for _ in range(6)]
        print(json.dumps([job.result(240).data for job in jobs]))
"""


def test_ray_gives_each_gpu_one_job_at_a_time(tmp_path, monkeypatch):
    """Ray is told that there are two GPUs. The jobs never open them."""
    pytest.importorskip("ray")
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"GPU": 2}')
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    (tmp_path / "meeting.py").write_text(ON_TWO_CARDS)
    done = subprocess.run([sys.executable, "meeting.py"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr
    (jobs,) = json_lines(done.stdout)
    assert {job["card"] for job in jobs} == {"0", "1"}
    for card in "01":
        times = [it for span in sorted(j["span"] for j in jobs if j["card"] == card) for it in span]
        assert times == sorted(times)
