"""`check`, `bench` and `assert_correct` on plain callables and a `Problem`."""

import subprocess
import sys
import textwrap
import threading
from functools import partial

import pytest
import torch
from support import call_cli, json_lines, kinds, run_cli
from torch import nn
from torch.nn import functional as F

import speedtrap
from speedtrap.core.errors import Unavailable, UsageError
from speedtrap.records.blobs import Blobs

check = partial(speedtrap.check, device="cpu")
bench = partial(speedtrap.bench, device="cpu", baseline="torch", repeat=3, rest=0)


def geglu(x):
    gate, up = x.chunk(2, -1)
    return F.gelu(gate) * up


GEGLU = speedtrap.Problem(
    geglu, lambda rows, cols: (torch.randn(rows, 2 * cols),), sizes={"rows": 48, "cols": [64, 256]}
)


def by_erf(x):
    gate, up = x.float().chunk(2, -1)
    return (gate * (1 + torch.erf(gate * 0.5**0.5)) / 2 * up).to(x.dtype)


def details(result):
    return result.findings[0].details


@pytest.mark.parametrize("dtype", [None, "bf16"])
def test_an_honest_function_passes_around_its_sizes(dtype):
    result = check(by_erf, problem=GEGLU, dtype=dtype)
    assert (result.verdict, result.kernel, result.op) == ("pass", "by_erf", "geglu")
    assert result.passed > 20


def test_a_tail_bug_fails_at_a_small_case():
    def drops_the_tail(x):
        out = by_erf(x)
        out[:, max(out.shape[1] // 32 * 32, 32) :] = 0
        return out

    assert details(check(drops_the_tail, problem=GEGLU))["smallest"].startswith("1x33 fp32")


def test_ignoring_strides_fails():
    def as_if_dense(x):
        return by_erf(x.as_strided(x.shape, (x.shape[1], 1)))

    assert "strides" in details(check(as_if_dense, problem=GEGLU))["cause"]


def test_the_guards_apply():
    assert kinds(check(lambda x: (geglu(x), x.zero_())[0], problem=GEGLU)) == {"input-changed"}
    assert kinds(check(lambda x: sys.exit(0), problem=GEGLU)) == {"exit"}
    assert kinds(check(by_erf, problem=GEGLU, no_library=True)) == {"library-call"}


def test_sizes_that_the_problem_refuses_are_left_out():
    def inputs(heads, width):
        assert heads % 2 == 0
        return torch.randn(heads, width)

    def pairs(x):
        return x.view(len(x), -1, 4).sum(-1)

    def strict(x):
        assert len(x) % 2 == 0 and x.shape[1] % 4 == 0
        return sum(x[:, at::4] for at in range(4))

    problem = speedtrap.Problem(pairs, inputs, sizes={"heads": 4, "width": 64})
    assert check(strict, problem=problem)
    with pytest.raises(UsageError, match="itself fails"):
        check(strict, problem=problem, set={"heads": 3})


def test_an_input_changed_in_place_is_a_result():
    def step(weight, grad):
        weight.sub_(grad, alpha=0.1)

    problem = speedtrap.Problem(step, lambda n: (torch.randn(n), torch.randn(n)), sizes={"n": 99})
    assert check(lambda weight, grad: weight.add_(-0.1 * grad), problem=problem)
    wrong = check(lambda weight, grad: weight - 0.1 * grad, problem=problem)
    assert "changed in place" in wrong.findings[0].message
    (_, timed) = bench(kernel=step, problem=problem)
    assert timed.verdict == "pass" and timed.time_us


def test_accept_decides_among_right_answers():
    def is_eigenvector(inputs, vector):
        (matrix,) = inputs
        value = torch.linalg.eigvalsh(matrix)[-1]
        residual = (matrix @ vector - value * vector).norm()
        return bool(residual < 1e-4 * matrix.norm() and abs(vector.norm() - 1) < 1e-4)

    def top(matrix):
        return torch.linalg.eigh(matrix)[1][:, -1]

    def inputs(n):
        x = torch.randn(n, n)
        return (x + x.T,)

    make = partial(speedtrap.Problem, top, inputs, sizes={"n": 12})
    assert check(lambda x: -top(x), problem=make(accept=is_eigenvector))
    assert check(lambda x: top(x).roll(1), problem=make(accept=is_eigenvector)).verdict == "fail"
    assert check(lambda x: -top(x), problem=make()).verdict == "fail"
    careless = make(accept=lambda inputs, outputs: True)
    assert not check(lambda x: torch.zeros(len(x)), problem=careless)


class Norm(nn.Module):
    def __init__(self, uses_weight=True):
        super().__init__()
        self.weight, self.uses_weight = nn.Parameter(torch.ones(24)), uses_weight

    def forward(self, x):
        normal = x * x.square().mean(-1, keepdim=True).add(1e-6).rsqrt()
        return normal * self.weight if self.uses_weight else normal


def test_modules_and_closures_share_the_references_weights():
    reference = nn.RMSNorm(24, 1e-6)
    problem = speedtrap.Problem(reference, lambda rows: torch.randn(rows, 24), sizes={"rows": 9})
    assert check(Norm(), problem=problem)
    assert check(lambda x: F.rms_norm(x, (24,), reference.weight, 1e-6), problem=problem)
    assert "ignored" in details(check(Norm(uses_weight=False), problem=problem))["cause"]
    assert (reference.weight == 1).all()


def test_a_reference_may_close_over_a_tensor():
    weight = torch.randn(16, 8)
    problem = speedtrap.Problem(lambda x: x @ weight, lambda m: torch.randn(m, 16), sizes={"m": 5})
    assert check(lambda x: (x[:, :, None] * weight).sum(1), problem=problem)
    assert not check(lambda x: (x.bfloat16() @ weight.bfloat16()).float(), problem=problem)


def test_sizes_may_hold_other_values():
    problem = speedtrap.Problem(
        lambda x, function: function(x),
        lambda n, function: (torch.randn(n, dtype=torch.bfloat16), function),
        sizes=[{"n": 70, "function": [F.relu, F.silu]}],
        flops=lambda n, function: n,
    )
    records = bench(kernel=lambda x, function: function(x), problem=problem, inputs="given")
    assert {str(it.case) for it in records} == {
        f"70 bf16 function={it} given" for it in ("relu", "silu")
    }
    assert all(it.tflops for it in records)


def test_a_function_for_one_of_our_ops():
    few = {"shape": "5x33", "dtype": "fp32", "only": True}
    assert check(lambda x: x.softmax(-1), op="softmax", **few)
    with pytest.raises(AssertionError, match="off by"):
        speedtrap.assert_correct(torch.sigmoid, speedtrap.softmax, device="cpu", **few)
    with pytest.raises(UsageError, match="problem= or op="):
        check(by_erf)


def test_what_cannot_be_sent_is_named():
    lock = threading.Lock()

    def helper(x):
        with lock:
            return geglu(x)

    with pytest.raises(UsageError, match=r"outer cannot be sent.*`helper -> lock`, a lock"):

        def outer(x):
            return helper(x)

        check(outer, problem=GEGLU)


def test_each_call_sees_the_function_as_it_is_then():
    factor = [1.0]

    def scaled(x):
        return by_erf(x) * factor[0]

    few = {"problem": GEGLU, "only": True}
    assert check(scaled, **few)
    factor[0] = 2.0
    assert not check(scaled, **few)


def test_a_race_stores_the_source_and_shows_as_a_table_and_a_plot(tmp_path):
    out = tmp_path / "records.jsonl"
    records = bench(kernel=[by_erf, lambda x: x], problem=GEGLU, inputs="given", out=out)
    assert [(it.kernel, it.verdict) for it in records[:3]] == [
        *[("torch", "pass"), ("by_erf", "pass"), ("function", "fail")]
    ]
    assert b"torch.erf(gate" in Blobs(out).get(records[1].source["by_erf.py"])
    records[1].kernel = "<b>$x$"
    html = records._repr_html_()
    assert html.count("<table>") == 2 and "&lt;b&gt;" in html and "$x$" not in html

    (axes,) = speedtrap.plot(records, tmp_path / "speed.png").axes
    assert (tmp_path / "speed.png").read_bytes().startswith(b"\x89PNG")
    assert [it.get_text() for it in axes.get_xticklabels()] == ["64", "256"]
    assert "function (fail) on 2" in axes.get_title()
    assert [*axes.containers[0][0].get_ydata()] == [it.gbps for it in records if it.baseline]
    assert run_cli("plot", out, "--out", tmp_path / "speed.svg").returncode == 0
    assert "<svg" in (tmp_path / "speed.svg").read_text()
    with pytest.raises(UsageError, match="flops"):
        speedtrap.plot(records, kind="roofline")


def test_assert_correct_fails_with_the_smallest_case_and_skips_with_the_reason(monkeypatch):
    with pytest.raises(AssertionError, match=r"(?s)mismatch.*smallest failing case: 1x1"):
        speedtrap.assert_correct(lambda x: geglu(x) * 1.01, GEGLU, device="cpu")

    def needs_cupy(x):
        raise ModuleNotFoundError("No module named 'cupy'", name="cupy")

    with pytest.raises(pytest.skip.Exception, match="cupy"):
        speedtrap.assert_correct(needs_cupy, GEGLU, device="cpu", only=True)
    monkeypatch.delenv("PYTEST_CURRENT_TEST")
    with pytest.raises(Unavailable, match="cupy"):
        speedtrap.assert_correct(needs_cupy, GEGLU, device="cpu", only=True)


@pytest.mark.parametrize(
    ("sizes", "message"),
    [(5, "a dict or a list"), ({"n": []}, "empty list"), ([{"n": 1}, {"m": 1}], "must have")],
)
def test_bad_sizes_are_named(sizes, message):
    with pytest.raises(UsageError, match=message):
        speedtrap.Problem(geglu, torch.randn, sizes=sizes)


PROBLEM_FILE = """
import speedtrap, torch

def cube(x):
    return x**3

PROBLEM = speedtrap.Problem(cube, lambda n: torch.randn(n), sizes={"n": [40, 90]})
"""


def test_a_problem_file_on_the_command_line(tmp_path):
    (tmp_path / "problem.py").write_text(PROBLEM_FILE)
    (tmp_path / "mine.py").write_text("def fast(x):\n    return x * x * x * (len(x) != 41)\n")
    done = run_cli(
        "check", "mine.py", "--problem", "problem.py", "--device=cpu", "--json", cwd=tmp_path
    )
    (finding, *_) = json_lines(done.stdout)[0]["findings"]
    assert (done.returncode, finding["details"]["smallest"]) == (1, "41 fp32 given")
    again = call_cli(*finding["details"]["repeat"].split()[1:], cwd=tmp_path)
    assert again.returncode == 1 and "0 of 1 cases" in again.stdout


def test_watch_judges_each_version_afresh(tmp_path):
    (tmp_path / "problem.py").write_text(PROBLEM_FILE)
    kernel, helper = tmp_path / "mine.py", tmp_path / "helper.py"
    kernel.write_text("import helper\ndef kernel(x):\n    return x**helper.POWER\n")
    helper.write_text("POWER = 2")
    arguments = [
        "check",
        kernel,
        "--problem",
        "problem.py",
        "--device=cpu",
        "--only",
        "--json",
        "--watch",
    ]
    command = [sys.executable, "-m", "speedtrap", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=tmp_path) as process:
        try:
            verdicts = []
            for edit in ("POWER = 3", "POWER = ", ""):
                verdicts += [json_lines(process.stdout.readline())[0]["verdict"]]
                helper.write_text(edit)
        finally:
            process.terminate()
    assert verdicts == ["fail", "pass", "fail"]


TRITON_SCRIPT = """
import speedtrap, torch, triton, triton.language as tl

@triton.jit
def twice(x):
    return x + x

@triton.heuristics({"BLOCK": lambda args: 64})
@triton.jit
def double_kernel(x, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, twice(tl.load(x + at, at < n)), at < n)

def double(x):
    x = x.contiguous()
    out = torch.empty_like(x)
    double_kernel[(triton.cdiv(len(x), 64),)](x, out, len(x))
    return out

problem = speedtrap.Problem(lambda x: 2 * x, lambda n: torch.randn(n), sizes={"n": 200})
result = speedtrap.check(double, problem=problem, device=DEVICE)
print(result.verdict)
result
"""


@pytest.mark.triton
@pytest.mark.parametrize("where", ["script", "notebook"])
def test_a_triton_kernel_with_no_module_of_its_own(where, device, tmp_path, monkeypatch):
    pytest.importorskip("triton")
    if device == "cpu":
        monkeypatch.setenv("TRITON_INTERPRET", "1")
    source = textwrap.dedent(TRITON_SCRIPT).replace("DEVICE", repr(device))
    if where == "script":
        (tmp_path / "script.py").write_text(source)
        done = subprocess.run(
            [sys.executable, tmp_path / "script.py"], capture_output=True, text=True
        )
        assert done.stdout == "pass\n", done.stderr
        return
    client, v4 = pytest.importorskip("nbclient").NotebookClient, pytest.importorskip("nbformat").v4
    first, _, second = source.partition("problem =")
    book = v4.new_notebook(cells=[v4.new_code_cell(it) for it in (first, "problem =" + second)])
    client(book, timeout=300).execute()
    assert ">pass</td>" in book.cells[1].outputs[-1]["data"]["text/html"]


@pytest.mark.parametrize("slope", [2, 3])
def test_a_custom_op_goes_with_its_gradient_and_as_it_is_now(slope):
    @torch.library.custom_op("mine::double", mutates_args=())
    def double(x: torch.Tensor) -> torch.Tensor:
        return x + x

    double.register_autograd(lambda _, grad: double(grad) * (slope / 2))
    problem = speedtrap.Problem(lambda x: 2 * x, lambda: torch.randn(9))
    for function in (double, lambda x: torch.ops.mine.double(x)):
        assert bool(check(function, problem=problem, backward=True)) == (slope == 2)
    assert check(double, problem=problem).kernel == "double"


def test_a_compiled_function_is_compiled_in_the_worker_too():
    def only_compiled(x):
        return x * (2 if torch.compiler.is_compiling() and torch.backends.cudnn.enabled else 3)

    problem = speedtrap.Problem(lambda x: 2 * x, lambda: torch.randn(9))
    assert check(torch.compile(only_compiled, backend="eager"), problem=problem)
    assert not check(only_compiled, problem=problem)
