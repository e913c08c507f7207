"""A downloaded evaluation repeats its verdict in an empty folder, on records of real runs."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from leaderboard.made_up import find_page
from support import call_cli, run_cli

import speedtrap
from speedtrap.board.repeat import recipe
from speedtrap.board.site import build
from speedtrap.core.case import Case
from speedtrap.core.record import Record

EXAMPLES = Path(__file__).parents[2] / "examples"
QUICK = ("--device", "cpu", "--baseline", "torch", "--repeat", "6", "--rest", "0")
FILES = {
    "right.py": "def matmul(a, b):\n    '''Quotes, a \\\\ and an é.'''\n    return a @ b\n",
    "importing.py": "from parts import product\ndef matmul(a, b): return product(a, b)\n",
    "parts/__init__.py": "from right import matmul as product\n",
    "wrong.py": "def matmul(a, b):\n    return a[:, 1:] @ b[1:]\n",
    "identity.py": "import torch\nclass ModelNew(torch.nn.Module):\n"
    "    def forward(self, x):\n        return x.clone()\n",
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The folder that the records were made in is gone by the time that the tests run."""
    work, out = tmp_path_factory.mktemp("work"), tmp_path_factory.mktemp("site")
    for name, text in FILES.items():
        (work / "my files" / name).parent.mkdir(parents=True, exist_ok=True)
        (work / "my files" / name).write_text(text)
    shutil.copytree(EXAMPLES / "gpu_mode/saxpy", work / "tasks/saxpy")
    relu = shutil.copy(EXAMPLES / "kernelbench/problems/1_ReLU.py", work / "tasks")
    kernels = ["--kernel", "cpu_blocked", "--kernel", work / "my files/importing.py"]
    saxpy = ["--kernel", "tasks/saxpy/submission.py", "--problem", "tasks/saxpy"]
    identity = ["my files/identity.py", "--problem", relu, "--set", "features=64"]
    for command, status in [
        (["bench", "matmul", *kernels, "--shape", "24x16x8", *QUICK], 0),
        (["check", "my files/wrong.py", "--device", "cpu", "--dtype", "fp32"], 1),
        (["bench", *saxpy, "--set", "size=1000", *QUICK], 0),
        (["check", *identity, "--device", "cpu"], 1),
        (["profile", "cpu_blocked", "--device", "cpu", "--shape", "24x16x8"], 0),
    ]:
        cli = run_cli if command[0] == "profile" else call_cli
        done = cli(*command, "--out", "records.jsonl", cwd=work)
        assert done.returncode == status, done.stdout + done.stderr
    build([work], out, "Real runs")
    shutil.rmtree(work)
    return out


def download(site, kernel, folder):
    return shutil.copy(
        find_page(site, "kernels", kernel).downloads()[f"evaluate_{kernel}.py"], folder
    )


def run(script, folder, *options):
    command = [sys.executable, script, *options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("kernel", "verdict", "status"),
    [
        ("cpu_blocked", "pass", 0),
        ("importing", "pass", 0),
        ("wrong", "fail", 1),
        ("submission", "pass", 0),
        ("identity", "fail", 1),
    ],
)
def test_it_repeats_its_verdict(site, tmp_path, kernel, verdict, status):
    done = run(download(site, kernel, tmp_path), tmp_path)
    assert done.stdout.endswith(f"verdict: {verdict}, as recorded\n"), done.stdout + done.stderr
    assert done.returncode == status
    assert "not the recorded one" not in done.stderr
    assert len(list(tmp_path.iterdir())) == 1


def test_it_explains_itself_and_writes_files_where_the_user_is(site, tmp_path):
    script = download(site, "importing", tmp_path)
    assert "It runs: speedtrap bench matmul" in run(script, tmp_path, "--help").stdout
    done = run(script, tmp_path, "--out=mine.jsonl", "--export", "mine.csv")
    assert done.returncode == 0, done.stderr
    assert all("importing" in (tmp_path / it).read_text() for it in ("mine.jsonl", "mine.csv"))


def test_it_exposes_a_false_record(site, tmp_path):
    script = tmp_path / download(site, "importing", tmp_path)
    text = script.read_text().replace("return a @ b", "return a @ b + 1")
    script.write_text(text.replace("INSTALLED = {", "INSTALLED = {'cli/output.py': '0',"))
    done = run(script, tmp_path)
    assert done.stdout.endswith("verdict: fail, NOT as recorded\n")
    assert done.returncode == 4
    assert "the installed 'cli/output.py' is not the recorded one" in done.stderr


def test_a_profile_is_shown_with_the_race_that_came_before_it(site):
    page = find_page(site, "kernels", "cpu_blocked")
    assert "speedup" in page.text.partition("PyTorch native")[2].partition("PyTorch compiled")[0]
    assert "traceEvents" in json.loads(page.downloads()["trace.json"].read_text())


def record_of(command, **fields):
    fields.setdefault("problem", {"ops/matmul/op.py": "p"})
    case = Case({"m": 1}, "fp32")
    return Record("matmul", "k", "python", False, case, "pass", "fp32", command=command, **fields)


def test_a_recipe_drops_the_other_contenders_and_keeps_the_settings():
    command = "speedtrap bench matmul --kernel /a/k.py --kernel '/b c/k.py' --seed 7 --out /x"
    steps = recipe(record_of(command, source={"k.py": "h"}))
    assert steps.command == "speedtrap bench matmul --kernel k.py --seed 7"


def test_a_recipe_never_leaves_its_folder_or_runs_another_program():
    steps = recipe(record_of("rm -rf x", source={"../../k.py": "h", "/etc/x": "i"}))
    assert list(steps.files) == ["k.py", "etc/x"]
    assert steps.arguments[:2] == ["check", "k.py"]


def test_a_kernel_and_a_problem_may_share_a_file_name():
    command = "speedtrap check mine/model.py --problem theirs/model.py"
    steps = recipe(record_of(command, source={"model.py": "k"}, problem={"model.py": "p"}))
    assert steps.files == {"model.py": "k", "matmul/model.py": "p"}
    assert steps.command == "speedtrap check model.py --problem matmul/model.py"


def test_a_recipe_names_the_workloads_where_it_writes_them():
    command = "speedtrap check s.json --problem d/matmul.json --workloads /far/w.jsonl"
    problem = {"matmul.json": "p", "../../far/w.jsonl": "w"}
    steps = recipe(record_of(command, source={"s.json": "k"}, problem=problem))
    assert steps.command == "speedtrap check s.json --problem matmul.json --workloads far/w.jsonl"
    assert steps.files["far/w.jsonl"] == "w"


def test_what_was_given_in_python_has_no_evaluation_and_no_pickle_on_its_record():
    problem = speedtrap.Problem(torch.square, lambda: torch.randn(64))
    quick = {"device": "cpu", "baseline": "torch", "repeat": 1, "rest": 0}
    records = speedtrap.bench(kernel=lambda x: x * x, problem=problem, **quick)
    assert [recipe(it) for it in records] == [None, None]
    assert [[*it.source] for it in records] == [["square.py"], ["function.py"]]
