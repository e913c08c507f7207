"""The formats of SOL-ExecBench and FlashInfer-Bench, and starters for outside problems."""

import json
from functools import partial
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from support import call_cli, kinds, run_cli

import speedtrap
from speedtrap.core.errors import Unavailable, UsageError
from speedtrap.formats.outside.detect import load_problem
from speedtrap.formats.spec import ProblemSpec
from speedtrap.formats.starters import starter
from speedtrap.workflows.executors.files import needed_files

EXAMPLES = Path(__file__).parents[2] / "examples"
FOLDER = EXAMPLES / "sol_execbench"
check = partial(speedtrap.check, device="cpu")

GATHER = {
    "name": "gather",
    "axes": {
        "picks": {"type": "var"},
        "half": {"type": "const", "value": 8},
        "width": {"type": "expr", "expression": "2 * half"},
    },
    "inputs": {
        "table": {"shape": ["width", "width"], "dtype": "float32"},
        "ids": {"shape": ["picks"], "dtype": "int64"},
    },
    "outputs": {
        "rows": {"shape": ["picks", "width"], "dtype": "float32"},
        "total": {"shape": [], "dtype": "float32"},
    },
    "reference": "def run(table, ids):\n    return {'total': table.sum(), 'rows': table[ids]}\n",
}


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(data))
    return path


def solution(path, files, entry="main.py::run", **spec):
    sources = [{"path": name, "content": text} for name, text in files.items()]
    spec = {"language": "python", "entry_point": entry, **spec}
    return write(path, {"name": path.stem, "spec": spec, "sources": sources})


@pytest.fixture
def definition(tmp_path):
    """Laid out as a FlashInfer trace is."""
    (tmp_path / "blob").mkdir()
    save_file({"ids": torch.tensor([3, 0, 15])}, tmp_path / "blob/ids.safetensors")
    ids = {"type": "safetensors", "path": "./blob/ids.safetensors", "tensor_key": "ids"}
    workload = {"axes": {"picks": 3}, "inputs": {"table": {"type": "random"}, "ids": ids}}
    write(tmp_path / "workloads/misc/gather.jsonl", {"definition": "gather", "workload": workload})
    return write(tmp_path / "definitions/misc/gather.json", GATHER)


def test_the_example_on_the_command_line():
    done = run_cli(
        "check", FOLDER / "solution.json", "--problem", FOLDER / "definition.json", "--device=cpu"
    )
    assert (done.returncode, done.stdout.split()[:2]) == (0, ["pass", "in_place_pytorch"]), done


def test_both_calling_styles(definition, tmp_path):
    files = {
        "main.py": "from .parts import both\ndef run(table, ids):\n    return both(table, ids)\n",
        "parts.py": "def both(table, ids):\n    return table.index_select(0, ids), table.sum()\n",
    }
    returning = solution(tmp_path / "returning.json", files, destination_passing_style=False)
    assert check(returning, problem=definition)
    body = "def run(table, ids, rows, total):\n    rows.copy_(table[ids])\n"
    assert kinds(
        check(solution(tmp_path / "half.json", {"main.py": body}), problem=definition)
    ) == {"mismatch"}
    whole = solution(tmp_path / "whole.json", {"main.py": body + "    total += table.sum()\n"})
    (record,) = speedtrap.bench(
        kernel=whole, problem=definition, device="cpu", baseline="none", repeat=2
    )
    assert (record.verdict, record.case.shape) == ("pass", {"picks": 3})


def test_a_source_with_no_content_lies_beside_the_solution(definition, tmp_path):
    (tmp_path / "main.py").write_text(GATHER["reference"])
    path = solution(tmp_path / "mine.json", {"main.py": ""}, destination_passing_style=False)
    assert check(path, problem=definition)
    assert str(tmp_path / "main.py") in needed_files([path])


def test_workloads_from_elsewhere_travel_with_a_job(definition, tmp_path):
    moved = (tmp_path / "workloads/misc/gather.jsonl").rename(tmp_path / "other.jsonl")
    files = needed_files([], ProblemSpec(str(definition), workloads=str(moved)))
    assert {str(moved), str(tmp_path / "blob/ids.safetensors")} <= files.keys()


def test_workloads_of_one_size_stay_apart(tmp_path):
    lines = [
        {"axes": {"tokens": 5}, "inputs": {"slope": {"type": "scalar", "value": it}}}
        for it in (0.1, 0.5)
    ]
    (workloads := tmp_path / "mine.jsonl").write_text(
        "\r\n\r\n".join(map(json.dumps, lines)), "utf-8-sig"
    )

    def fixed_slope(x, bias, slope):
        return torch.nn.functional.leaky_relu(x.float() + bias, 0.1).to(x.dtype)

    result = check(fixed_slope, problem=FOLDER / "definition.json", workloads=workloads)
    assert result.verdict == "fail" and "workload=1" in result.findings[0].case


def test_bad_files_are_named(definition, tmp_path):
    escaping = solution(tmp_path / "escaping.json", {"main.py": "", "../other.py": ""})
    with pytest.raises(UsageError, match="does not lie within"):
        check(escaping, problem=definition)
    with pytest.raises(UsageError, match="it has no 'outputs'"):
        load_problem(
            write(tmp_path / "part.json", {it: GATHER[it] for it in ("name", "axes", "inputs")}), {}
        )
    with pytest.raises(UsageError, match="no workload gives picks"):
        check(lambda *_: None, problem=write(tmp_path / "alone.json", GATHER))
    (tmp_path / "blob/ids.safetensors").unlink()
    with pytest.raises(Unavailable, match=r"ids\.safetensors"):
        check(lambda *_: None, problem=definition)


PROBLEMS = {
    "definition": (FOLDER / "definition.json", {}),
    "Problem": (EXAMPLES / "geglu/problem.py", {"rows": 3, "cols": 20}),
    "kernelbench": (min((EXAMPLES / "kernelbench/problems").rglob("*.py")), {}),
    "robust-kbench": (EXAMPLES / "robust_kbench/scaled_linear", {}),
    "gpu-mode": (EXAMPLES / "gpu_mode/saxpy", {}),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_starters(name, tmp_path):
    """That in Python passes. A skeleton is called as a solution is, and declines."""
    problem, sizes = PROBLEMS[name]
    options = {"problem": problem, "set": sizes, "only": True}
    for language, verdict in (("python", set()), ("cute", {"declined"})):
        suffix, text = starter(load_problem(problem, {}), language)
        text = text.replace("import cutlass\nfrom cutlass import cute", "").replace(
            "@cute.kernel", ""
        )
        (path := tmp_path / f"{language}{suffix}").write_text(text)
        assert kinds(check(path, **options)) == verdict
    assert "PYBIND11_MODULE" in starter(load_problem(problem, {}), "cuda")[1]


def test_a_skeleton_in_cpp_has_the_types_of_the_inputs(tmp_path):
    assert call_cli("new", "--problem", FOLDER, "--language", "cpp", cwd=tmp_path).returncode == 0
    text = (tmp_path / "my_bias_leaky_relu_h512.cpp").read_text()
    assert "(torch::Tensor x, torch::Tensor bias, double slope)" in text
