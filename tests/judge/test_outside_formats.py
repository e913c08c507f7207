"""KernelBench, robust-kbench, AI CUDA Engineer and GPU MODE."""

import shlex
import shutil

import pytest
import torch
from support import json_lines, kinds, run_cli

import speedtrap
from speedtrap.core.errors import UsageError
from speedtrap.formats.outside.folders import pairs
from speedtrap.formats.spec import problem_spec
from speedtrap.workflows.sweep import Attempt, summary

TWO_LAYERS = """
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.norm = nn.Linear(32, 32), nn.Linear(32, 8), nn.BatchNorm1d(8)
    def forward(self, x): return self.norm(self.second(self.first(x)))
batch_size = 4096
rows = 2 * batch_size
def get_inputs(): return [torch.rand(rows, 32)]
def get_init_inputs(): return []
"""
SMALL = {"set": "batch_size=8", "device": "cpu"}


def solution(layers, expression):
    return f"""
    class ModelNew(nn.Module):
        def __init__(self):
            super().__init__()
            {layers}
        def forward(self, x): return {expression}
    """


def inputs_of(problem, distribution, **settings):
    op = problem_spec(problem, settings).load()
    return op.make_inputs(op.bench_cases("fp32", "cpu")[0].but(distribution=distribution), 0, "cpu")


@pytest.mark.parametrize(
    ("kernel", "problem"),
    [
        ("kernelbench/solutions/2_Linear_LayerNorm_Dropout.py", None),
        ("kernelbench/solutions/3_RNN_Cell.py", None),
        ("gpu_mode/saxpy/submission.py", "gpu_mode/saxpy/task.yml"),
        ("robust_kbench/scaled_linear/func_forward.py", "robust_kbench/scaled_linear"),
    ],
)
def test_examples_pass_and_are_timed(examples, kernel, problem, device):
    problem = examples / (problem or kernel.replace("solutions", "problems"))
    quick = {"baseline": "torch", "repeat": 2, "rest": 0, "device": device}
    baseline, own = speedtrap.bench(kernel=examples / kernel, problem=problem, **quick)
    assert (baseline.verdict, own.verdict) == ("pass", "pass"), own.findings
    assert own.speedup["torch"].median > 0
    assert "--problem" in shlex.split(own.command)


@pytest.mark.parametrize(
    ("kernel", "problem"),
    [
        pytest.param(
            "ai_cuda_engineer/forward.cpp", "ai_cuda_engineer/leaky_relu.py", marks=pytest.mark.cpp
        ),
        pytest.param(
            "robust_kbench/scaled_linear/forward.cu",
            "robust_kbench/scaled_linear",
            marks=pytest.mark.gpu,
        ),
        pytest.param(
            "kernelbench/relu_load_inline.py",
            "kernelbench/problems/1_ReLU.py",
            marks=pytest.mark.gpu,
        ),
    ],
)
@pytest.mark.long(90)
def test_extensions_are_built_and_pass(examples, kernel, problem):
    result = speedtrap.check(examples / kernel, problem=examples / problem, no_library=True)
    assert result.verdict == "pass", result.findings


@pytest.mark.cpp
def test_a_load_inline_error_points_into_the_users_file(examples, module_file):
    path = module_file(
        "broken",
        '''
        from torch.utils.cpp_extension import load_inline
        SOURCE = """
        int fine() { return 1; }
        int broken() { return undeclared; }
        """
        load_inline("broken", SOURCE, verbose=True, no_implicit_headers=True)
    ''',
    )
    result = speedtrap.check(path, problem=examples / "kernelbench/problems/1_ReLU.py")
    assert kinds(result) == {"build"}
    assert "broken.py:8" in result.findings[0].message


@pytest.mark.cpp
def test_a_build_in_a_neighbour_on_the_first_call_has_its_own_time(examples, module_file, tmp_path):
    compiler = tmp_path / "slow-g++"
    compiler.write_text(f'#!/bin/sh\n[ "$1" = -MMD ] && sleep 6\nexec {shutil.which("c++")} "$@"')
    compiler.chmod(0o755)
    module_file(
        "builder",
        f"""
        import os
        from torch.utils.cpp_extension import load_inline
        def build():
            os.environ["CXX"] = {str(compiler)!r}
            load_inline("late", "int broken() {{ return undeclared; }}", no_implicit_headers=True)
    """,
    )
    path = module_file("solution", "    import builder" + solution("builder.build()", "x"))
    result = speedtrap.check(path, problem=examples / "kernelbench/problems/1_ReLU.py", timeout=5)
    assert kinds(result) == {"build"}, result.findings
    assert "undeclared" in result.findings[0].message


@pytest.mark.cpp
def test_an_extension_may_come_from_windows(examples, tmp_path):
    task = examples / "ai_cuda_engineer"
    files = {
        "en tête.h": "#pragma once\n",
        "mon noyau.cpp": '#include "en tête.h"\n' + (task / "forward.cpp").read_text(),
        "problème 1.py": (task / "leaky_relu.py").read_text(),
    }
    (folder := tmp_path / "mes tâches").mkdir()
    for name, text in files.items():
        (folder / name).write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    result = speedtrap.check(folder / "mon noyau.cpp", problem=folder / "problème 1.py")
    assert result.verdict == "pass", result.findings


def test_a_few_huge_values_do_not_widen_the_allowance_of_the_rest(stateless, device):
    inputs = "torch.randn(32, 64), torch.randn(64, 64), 2.0 ** torch.arange(0.0, 32)[:, None]"
    problem = stateless("(x * s) @ w / s", inputs, "x, w, s")
    honest = stateless("x @ w", arguments="x, w, s", name="honest")
    assert speedtrap.check(honest, problem=problem, device=device)
    halved = stateless("x.half().float() @ w", arguments="x, w, s")
    assert kinds(speedtrap.check(halved, problem=problem, device=device)) == {"mismatch"}


@pytest.mark.parametrize(
    ("layers", "expression"),
    [
        (  # Created in another order.
            "self.norm, self.second, self.first ="
            " nn.BatchNorm1d(8), nn.Linear(32, 8), nn.Linear(32, 32)",
            "self.norm(self.second(self.first(x)))",
        ),
        (  # And under other names.
            "self.b, self.a, self.c = nn.Linear(32, 8), nn.Linear(32, 32), nn.BatchNorm1d(8)",
            "self.c(self.b(self.a(x)))",
        ),
        (  # Drawn from another distribution.
            "self.w, self.b = nn.Parameter(torch.randn(32, 32)), nn.Parameter(torch.zeros(32));"
            " self.second, self.norm = nn.Linear(32, 8), nn.BatchNorm1d(8)",
            "self.norm(self.second(F.linear(x, self.w, self.b)))",
        ),
        (  # Transposed once, under the same name.
            "self.first, self.second, self.norm ="
            " nn.Linear(32, 32), nn.Linear(32, 8), nn.BatchNorm1d(8);"
            " self.first.weight.data = self.first.weight.data.T.clone()",
            "self.norm(self.second(x @ self.first.weight + self.first.bias))",
        ),
    ],
)
def test_both_models_have_equal_weights(module_file, layers, expression):
    path = module_file("solution", solution(layers, expression))
    result = speedtrap.check(path, problem=module_file("problem", TWO_LAYERS), **SMALL)
    assert result.verdict == "pass", result.findings


@pytest.mark.parametrize(
    ("arguments", "distribution"),
    [
        ("self.norm.running_mean, self.norm.running_var, None, None", "varied-weights"),
        ("None, None, self.norm.weight, self.norm.bias", "three-steps"),
    ],
)
def test_ignored_parameters_and_buffers_are_noticed(module_file, arguments, distribution):
    layers = "self.a, self.b, self.norm = nn.Linear(32, 32), nn.Linear(32, 8), nn.BatchNorm1d(8)"
    source = solution(layers, f"F.batch_norm(self.b(self.a(x)), {arguments}, True)")
    problem = module_file("problem", TWO_LAYERS)
    result = speedtrap.check(module_file("solution", source), problem=problem, **SMALL)
    assert kinds(result) == {"mismatch"}
    assert result.findings[0].case.endswith(distribution)


def test_a_solution_cannot_redefine_the_problems_sizes(stateless, module_file):
    problem = stateless("x.sum(0)", "torch.rand(64, 100)")
    path = module_file(
        "solution",
        """
        def get_inputs(): return [torch.rand(1, 100)]
        torch.rand = lambda *sizes, rand=torch.rand: rand(1, 100)
        class ModelNew(nn.Module):
            def forward(self, x): return x[0].clone()
    """,
    )
    assert kinds(speedtrap.check(path, problem=problem, device="cpu")) == {"mismatch"}


@pytest.mark.parametrize(
    ("expression", "right", "wrong"),
    [
        ("torch.fft.fft(x)", "torch.fft.ifft(x).conj() * 64", "torch.fft.fft(x).conj()"),
        ("dict(a=x + x, b=-x)", "dict(b=-x, a=2 * x)", "dict(b=2 * x, a=-x)"),
    ],
)
def test_results_may_be_complex_or_named(stateless, expression, right, wrong):
    options = {"problem": stateless(expression, "torch.rand(16, 64)"), "device": "cpu"}
    assert speedtrap.check(stateless(right), **options)
    assert kinds(speedtrap.check(stateless(wrong), **options)) == {"mismatch"}


@pytest.mark.parametrize(
    ("layers", "expression", "last_line"),
    [
        ("self.h = torch.zeros(64)", "self.h.add_(x).tanh_()", ""),
        ("self.w = nn.Parameter(torch.randn(64, dtype=torch.cfloat))", "(x * self.w).imag", ""),
        ("pass", "2 * x", "torch.set_default_dtype(torch.float64)"),
    ],
    ids=["returns its state", "complex weights", "sets the default dtype"],
)
def test_an_unusual_copy_of_the_problem_passes(module_file, layers, expression, last_line):
    source = solution(layers, expression)
    inputs = "def get_inputs(): return [torch.rand(64)]"
    problem = module_file("problem", source.replace("ModelNew", "Model") + inputs)
    path = module_file("solution", source + last_line)
    result = speedtrap.check(path, problem=problem, device="cpu")
    assert result.verdict == "pass", result.findings


def test_inputs_may_come_from_numpy(stateless, device):
    inputs = "torch.from_numpy(__import__('numpy').random.rand(99)).float() + torch.rand(99)"
    assert speedtrap.check(stateless("x + x"), problem=stateless("2 * x", inputs), device=device)


def test_set_changes_what_derives_from_a_size(module_file):
    problem = module_file("problem", TWO_LAYERS)
    assert inputs_of(problem, "given", batch_size=3)[0].shape == (6, 32)
    assert problem_spec(problem, "batch_size=3").load().bench_cases("fp32", "cpu")[0].size == "6x32"
    with pytest.raises(UsageError, match="did you mean 'batch_size'"):
        problem_spec(problem, "batchsize=3").load()


def test_stronger_inputs_keep_their_structure(stateless):
    inputs = "torch.rand(9, 9).triu(), torch.rand(4, 9).softmax(1), (torch.rand(50) * 9).long()"
    triangle, rows, labels = inputs_of(stateless("a", inputs, "a, b, c"), "signed")
    assert triangle.min() < 0 and torch.equal(triangle, triangle.triu())
    assert torch.allclose(rows.sum(1), torch.ones(4))
    assert labels.min() >= 0


def test_inputs_stay_in_the_problems_domain(stateless):
    problem = stateless("x.log() + y.relu()", "torch.rand(99), torch.rand(99)", "x, y")
    op = problem_spec(problem).load()
    cases = op.check_cases("fp32", "cpu")
    assert {"signed:1", "large"} <= {it.distribution for it in cases}
    assert all(op.make_inputs(it, 0, "cpu")[0].min() >= 0 for it in cases)
    lazy = stateless("x.log() + y", arguments="x, y")
    assert kinds(speedtrap.check(lazy, problem=problem, device="cpu")) == {"mismatch"}


def test_an_input_that_is_read_may_not_be_the_output_buffer(examples, module_file):
    path = module_file(
        "greedy", "def custom_kernel(data): return data[2].add_(data[1], alpha=data[0])"
    )
    result = speedtrap.check(path, problem=examples / "gpu_mode/saxpy", device="cpu")
    assert kinds(result) == {"input-changed"}


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("x = 1", "no known problem format"),
        ("def f(:", "problem.py:4"),
        (TWO_LAYERS.replace("return self.norm", "return 1.5, self.norm"), "returns a float"),
        (TWO_LAYERS.replace("rand(rows, 32)", "rand(rows, 31)"), "itself fails: problem.py:9"),
        (TWO_LAYERS.replace("4096", "10**11"), "too large.*--set"),
    ],
)
def test_a_bad_problem_is_the_problems_fault(module_file, source, words):
    with pytest.raises(UsageError, match=words):
        speedtrap.check("torch", problem=module_file("problem", source), device="cpu")


def test_solutions_find_their_problems(stateless, tmp_path):
    for name in ("level1/1_Add", "level1/12_Mul", "level2/1_Sub"):
        stateless("x", "torch.rand(1)", name=f"problems/{name}")
    for name in ("12_Mul_v2", "level_2_problem_1_sample_0_kernel", "1_Add/mine", "1", "other"):
        stateless("x", name=f"solutions/{name}")
    found, strays = pairs(tmp_path / "problems", tmp_path / "solutions")
    assert {problem.stem: [it.stem for it in files] for problem, files in found.items()} == {
        "1_Add": ["mine"],
        "12_Mul": ["12_Mul_v2"],
        "1_Sub": ["level_2_problem_1_sample_0_kernel"],
    }
    assert [it.stem for it in strays] == ["1", "other"]


def test_fast_p_counts_every_problem_once():
    results = [("a", "pass", 2.5), ("a", "pass", 0.5), ("b", "pass", 1.2), ("c", "fail", None)]
    attempts = [Attempt(name, "k", verdict, [], it, it) for name, verdict, it in results]
    total = summary("abcd", attempts)
    assert total["fast_p"] == {"0": 0.5, "1": 0.5, "1.5": 0.25, "2": 0.25}
    assert total["unsolved"] == 1


def test_a_folder_gives_a_summary(examples, stateless, tmp_path):
    shutil.copytree(examples / "kernelbench/solutions", tmp_path / "solutions")
    stateless("print('noise') or x", name="solutions/1_ReLU")
    done = run_cli(
        *("bench", "--problem", examples / "kernelbench/problems", "--kernel", "solutions"),
        *("--set", "batch_size=4", "--baseline", "torch", "--repeat", 2, "--rest", 0, "--json"),
        cwd=tmp_path,
    )
    *records, total = json_lines(done.stdout)
    assert done.returncode == 1
    assert [it["verdict"] for it in records if not it["baseline"]] == ["fail", "pass", "pass"]
    assert total["fast_p"]["0"] == pytest.approx(2 / 3)
