"""Loose files, their starters, and how a failure explains itself."""

import shlex

import pytest
import torch
from judge.corpus import write
from judge.corpus.wrong import WRONG
from support import call_cli, json_lines, kinds, run_cli

import speedtrap
from speedtrap.core.errors import UsageError
from speedtrap.formats.loose import loose_kernel
from speedtrap.formats.spec import choose_problem
from speedtrap.formats.starters import languages, starter
from speedtrap.judge.diagnosis import locate
from speedtrap.ops.registry import get_op, op_names
from speedtrap.toolchains import mojo
from speedtrap.workflows.sanitize import read_report

ONE_CASE = {"shape": "17x33x65", "dtype": "fp32", "only": True, "device": "cpu"}
MARKS = {
    "python": [],
    "cpp": [pytest.mark.cpp],
    "cuda": [pytest.mark.gpu],
    "triton": [pytest.mark.gpu],
}


@pytest.mark.parametrize(
    ("op", "language"),
    [
        pytest.param(op, language, marks=marks)
        for op in op_names()
        for language, marks in MARKS.items()
        if language in languages(op)
    ],
)
@pytest.mark.long(25)
def test_a_starter_passes(op, language, tmp_path):
    suffix, text = starter(op, language)
    path = tmp_path / f"mine{suffix}"
    path.write_text(text)
    ragged = {"attention": [2, 4, 2, 17, 33, 24], "rope": [2, 3, 1, 17, 10]}.get(op)
    ragged = ragged or [17, 33, 65, 9][: len(get_op(op).dims)]
    few = {} if language in ("cuda", "triton") else {"shape": ragged, "only": True}
    result = speedtrap.check(path, huge=False, no_library=language != "python", **few)
    assert (result.op, result.verdict, result.declined) == (op, "pass", 0), result.findings


def test_new_writes_a_file_and_overwrites_none(tmp_path):
    assert run_cli("new", "softmax", "--language", "cuda", cwd=tmp_path).returncode == 0
    (tmp_path / "my_softmax.cu").write_text("mine")
    again = call_cli("new", "softmax", "--language", "cuda", cwd=tmp_path)
    assert (again.returncode, (tmp_path / "my_softmax.cu").read_text()) == (2, "mine")


@pytest.mark.parametrize(
    "language",
    [
        "python",
        *(pytest.param(it, marks=getattr(pytest.mark, it)) for it in ("cpp", "triton", "mojo")),
    ],
)
def test_a_file_may_come_from_windows(language, tmp_path, monkeypatch):
    if language == "mojo" and not mojo.TOOLCHAIN.version():
        pytest.skip("needs Mojo")
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    suffix, text = starter("matmul", language)
    path = tmp_path / "mes noyaux" / f"café à l'eau{suffix}"
    path.parent.mkdir()
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    result = speedtrap.check(path, **ONE_CASE | {"dtype": None if language == "triton" else "fp32"})
    assert result.verdict == "pass", result.findings
    assert path in loose_kernel(path, get_op("matmul")).program.sources()


def test_a_path_that_nvcc_would_expand_is_refused(tmp_path):
    with pytest.raises(UsageError, match="nvcc cannot take a path with"):
        speedtrap.check(write(tmp_path, "$HOME", ("cuda", {})))


def test_a_kernel_keeps_its_threads_and_the_caller_gets_its_own_back(kernel_file):
    before = torch.get_num_threads()
    path = kernel_file(f"""
        torch.set_num_threads(torch.get_num_threads() + 1)
        def matmul(a, b):
            assert torch.get_num_threads() == {before + 1}
            return a @ b
    """)
    assert speedtrap.check(path, **ONE_CASE)
    assert torch.get_num_threads() == before


def test_a_helper_may_have_another_ops_name(kernel_file):
    path = kernel_file("def add(a, b): return a + b\ndef matmul(a, b): return add(a @ b, 0)")
    assert choose_problem(None, None, None, [path]).op == "matmul"


def test_a_misspelt_declaration_is_refused(kernel_file):
    with pytest.raises(UsageError, match="did you mean 'tf32'"):
        speedtrap.check(kernel_file("# speedtrap: precision=tf23\nmatmul = torch.mm"))


@pytest.mark.parametrize(
    ("source", "kind", "place"),
    [
        ("def matmul(a, b):\n    return a @@ b", "build", "wrong.py:11"),
        ("def matmul(a, b):\n    return a.mm(b, b)", "exception", "wrong.py:11"),
        pytest.param(("cpp", {"T(sum)": "T(smu)"}), "build", "wrong.cpp:25", marks=pytest.mark.cpp),
    ],
)
def test_an_error_points_into_the_file(source, kind, place, tmp_path):
    result = speedtrap.check(write(tmp_path, "wrong", source), **ONE_CASE)
    assert kinds(result) == {kind}
    assert place in result.findings[0].message


def test_the_command_of_a_failure_repeats_its_smallest_case(tmp_path):
    path = write(tmp_path, "tail", WRONG["drops_the_last_tile"].source)
    details = speedtrap.check(path, **ONE_CASE).findings[0].details
    assert details["smallest"].startswith("1x")
    done = call_cli(*shlex.split(details["repeat"])[1:], "--json")
    (result,) = json_lines(done.stdout)
    assert (done.returncode, result["cases"]) == (1, 1)
    assert result["findings"][0]["case"] == details["smallest"]


@pytest.mark.parametrize(
    ("part", "words"),
    [
        ((slice(None), slice(None)), "everywhere"),
        ((7, slice(None)), "in row 7"),
        (
            (slice(None), slice(64, None)),
            "the last 6 columns (the last tile, if that is 8 or wider)",
        ),
        (
            (slice(96, None), slice(64, None)),
            "or wider) and the last 6 columns",
        ),
        ((3, 5), "one element, at [3, 5]"),
    ],
)
def test_wrong_elements_are_located(part, words):
    wrong = torch.zeros(100, 70, dtype=torch.bool)
    wrong[part] = True
    assert words in locate(wrong)


def test_a_sanitizer_that_cannot_run_is_no_pass(kernel_file):
    result = speedtrap.check(kernel_file("matmul = torch.mm"), **ONE_CASE, sanitize=True)
    assert result.verdict == "unjudged"
    with pytest.raises(speedtrap.SpeedtrapError, match="cannot run here"):
        read_report("memcheck", "========= Error: Device not supported\n")


def test_a_failed_baseline_is_noted_on_the_other_records(kernel_file, monkeypatch, tmp_path):
    monkeypatch.setenv("CXX", str(tmp_path / "no-compiler"))
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "inductor"))
    quick = {"shape": "64", "device": "cpu", "repeat": 2, "rest": 0, "baseline": "torch_compile"}
    baseline, own = speedtrap.bench(kernel=kernel_file("add = torch.add"), **quick)
    assert (baseline.verdict, own.verdict) == ("fail", "pass")
    assert "baseline-failed" in {it.kind for it in own.findings}
