"""`new --rung`: every exercise starts as a right kernel, and holds no part of its answer."""

import pytest
from support import call_cli, json_lines

import speedtrap
from speedtrap.core.errors import UsageError
from speedtrap.formats.loose import loose_kernel
from speedtrap.formats.spec import choose_problem
from speedtrap.formats.starters.exercises import exercise_file
from speedtrap.ops.exercise import ladder_of
from speedtrap.ops.registry import get_op, kernels_of

EXERCISES = [(op, it) for op in ("matmul", "attention") for it in ladder_of(op).exercises]
RAGGED = {"matmul": "300x270x200", "attention": "1x2x1x150x300x64"}


def each(in_cuda):
    own = [it for it in EXERCISES if (it[1].language == "cuda") == in_cuda]
    ids = [f"{op}-{it.rung}" for op, it in own]
    return pytest.mark.parametrize(("op", "exercise"), own, ids=ids)


def written(op, exercise, folder):
    suffix, text = exercise_file(op, exercise)
    assert text.count("TODO") == len(exercise.hints) > 0
    assert not any(it in text for it in ("OVERLAP", "TMA_STORES", "CLUSTER", "8<"))
    (path := folder / f"mine{suffix}").write_text(text)
    return path


@pytest.mark.parametrize("op", ["matmul", "attention"])
def test_every_rung_has_one(op):
    rungs = {name for name in kernels_of(op) if name[:-1] == "hopper_v"}
    assert rungs == {it.goal for it in ladder_of(op).exercises if it.language == "cuda"}


@each(in_cuda=False)
def test_an_opening_exercise_passes_with_no_gpu(op, exercise, tmp_path):
    options = {"causal": True, "window": 40, "softcap": 3.0} if op == "attention" else None
    path = written(op, exercise, tmp_path)
    assert speedtrap.check(path, device="cpu", shape=RAGGED[op], option=options, only=True)


@each(in_cuda=True)
def test_it_compiles(op, exercise, tmp_path):
    program = loose_kernel(written(op, exercise, tmp_path), get_op(op)).program
    if reason := program.missing():
        pytest.skip(reason)
    assert program.units()[0].build().stat().st_size


@pytest.mark.hopper
@each(in_cuda=True)
def test_it_passes_on_hopper(op, exercise, tmp_path):
    path = written(op, exercise, tmp_path)
    result = speedtrap.check(path, shape=RAGGED[op], dtype="fp16", only=True)
    assert result, str(result)


def test_compare_says_whether_it_is_right_and_how_near(tmp_path):
    done = call_cli("new", "attention", "--rung", "v1", "--language", "python", cwd=tmp_path)
    assert "speedtrap compare cpu_rows my_attention_v1.py" in done.stdout
    command = ["compare", "cpu_rows", path := tmp_path / "my_attention_v1.py", "--json"]
    command += ["--shape", "1x1x1x64x64x16", "--device", "cpu", "--repeat", "2", "--rest", "0"]
    assert json_lines(call_cli(*command).stdout)[0]["ratio"] > 0
    path.write_text(path.read_text().replace(".softmax(-1)", ".exp()"))
    assert json_lines(call_cli(*command).stdout)[0]["verdicts"] == ["pass", "fail"]


def test_a_name_that_two_ops_share_is_of_the_files_op(tmp_path):
    path = written("attention", ladder_of("attention").exercise("v2", None, True), tmp_path)
    assert choose_problem(None, None, None, ["hopper_v2", path]).op == "attention"


def test_the_language_is_one_that_runs_here():
    choose = ladder_of("matmul").exercise
    assert [choose("hopper_v0", None, it).language for it in (False, True)] == ["cpp", "cuda"]
    assert choose("v3", None, False).language == "cuda"
    with pytest.raises(UsageError, match="is in cuda, not python"):
        choose("v3", "python", False)
    with pytest.raises(UsageError, match="add has no ladder"):
        ladder_of("add")
