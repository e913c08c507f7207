"""What counts as evidence for a verdict, and what a verdict says of itself."""

import pytest
from support import call_cli, findings_of, json_lines, kinds, run_cli

import speedtrap
from speedtrap.core.errors import UsageError
from speedtrap.ops.registry import get_op

QUICK = {"baseline": "none", "repeat": 2, "rest": 0, "device": "cpu"}
DECLINES_NEGATIVES = """
class ModelNew(nn.Module):
    def forward(self, x):
        if x.min() < 0: raise NotImplementedError("negative")
        return x + 0
"""


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("x.softmax(1).sum(1)", "constant-reference"),
        ("x.clamp(max=0).relu()", "constant-reference"),
        ("(x - x.mean(0)).sum(0)", "constant-reference"),
        ("x.sin() + 2.0**25 - 2.0**25", "ill-conditioned"),
    ],
)
def test_a_problem_that_cannot_tell_right_from_wrong_gives_no_pass(stateless, expression, reason):
    problem, solution = stateless(expression, "torch.rand(64, 64)"), stateless(expression)
    result = speedtrap.check(solution, problem=problem, device="cpu")
    assert (result.verdict, result.passed) == ("unjudged", 0)
    assert reason in {it.kind for it in result.findings}
    (record,) = speedtrap.bench(kernel=solution, problem=problem, **QUICK)
    assert (record.verdict, record.time_us) == ("unjudged", None)


def test_a_constant_case_is_dropped_and_the_others_decide(stateless):
    problem = stateless("x.clamp(max=0)", "torch.rand(64, 64)")
    result = speedtrap.check(stateless("-(-x).relu()"), problem=problem, device="cpu")
    assert result.verdict == "pass" and result.dropped
    assert not speedtrap.check(stateless("0 * x"), problem=problem, device="cpu")


def test_a_solution_may_not_decline_values(stateless, module_file):
    problem = stateless("x.abs()", "torch.rand(8, 64)")
    solution = module_file("solution", DECLINES_NEGATIVES)
    assert kinds(speedtrap.check(solution, problem=problem, device="cpu")) == {"declined-by-value"}
    (record,) = speedtrap.bench(kernel=solution, problem=problem, **QUICK)
    assert (kinds(record), record.time_us) == ({"declined-by-value"}, None)


def test_a_kernel_of_one_of_our_ops_may_not_decline_values(kernel_file):
    path = kernel_file("""
        def softmax(x):
            if not (x.abs() < 20).all(): raise NotImplementedError("large")
            return x.exp() / x.exp().sum(-1, keepdim=True)
    """)
    assert kinds(speedtrap.check(path, device="cpu", dtype="fp32")) == {"declined-by-value"}


@pytest.mark.parametrize(
    "source",
    [
        "def rms_norm(x, weight, eps): return x * (x * x).mean(-1, keepdim=True).rsqrt() * weight",
        """
        def softmax(x):
            if not x.numel(): return x.clone()
            e = (x - x.amax(-1, keepdim=True).clamp(min=-5e4)).exp()
            return e / e.sum(-1, keepdim=True)
        """,
    ],
    ids=["no epsilon", "finite start"],
)
def test_our_ops_have_extreme_values_too(kernel_file, source):
    result = speedtrap.check(kernel_file(source), device="cpu", dtype="fp32")
    assert kinds(result) and kinds(result) <= {"mismatch", "non-finite"}, result


def test_given_inputs_narrow_a_check_and_show_everywhere(stateless, tmp_path):
    problem, identity = stateless("x.abs()", "torch.rand(8, 64)"), stateless("x + 0")
    out = tmp_path / "records.jsonl"
    done = call_cli("check", identity, "--problem", problem, "--inputs", "given", "--out", out)
    assert done.returncode == 0 and "given inputs only" in " ".join(done.stdout.split())
    (record,) = speedtrap.bench(kernel=identity, problem=problem, inputs="given", out=out, **QUICK)
    assert record.time_us and "--inputs given" in record.command
    assert [it["inputs"] for it in json_lines(out.read_text())] == ["given", "given"]

    assert run_cli("board", out, "--out", tmp_path / "site").returncode == 0
    pages = [it for it in (tmp_path / "site").rglob("*.html") if ">solution<" in it.read_text()]
    assert pages and all("given inputs only" in it.read_text() for it in pages)

    (record,) = speedtrap.bench(kernel=identity, problem=problem, out=out, resume=True, **QUICK)
    assert (record.verdict, record.inputs) == ("fail", "all")
    assert "the problem's own inputs passed" in record.findings[-1].message


def test_other_choices_of_inputs_are_refused():
    with pytest.raises(UsageError, match="did you mean 'given'"):
        speedtrap.check("torch", inputs="givn")


@pytest.mark.parametrize(
    ("operand", "hint"),
    [
        ("(a.view(torch.int32) & -8192).view(torch.float32)", None),
        ("torch.cat([a[:, :-1], a[:, -1:] * 0.99], 1)", None),
        ("a.bfloat16().float()", "bf16"),
    ],
    ids=["one operand in tf32", "a slightly wrong term", "bf16"],
)
def test_a_lower_class_is_suggested_only_if_it_gives_the_errors(stateless, operand, hint):
    problem = stateless("a @ b", "torch.randn(32, 256), torch.randn(256, 32)", "a, b")
    solution = stateless(f"{operand} @ b{'.bfloat16().float()' * bool(hint)}", arguments="a, b")
    result = speedtrap.check(solution, problem=problem, device="cpu")
    assert kinds(result) == {"mismatch"}
    cause = result.findings[0].details["cause"]
    assert cause.partition("--precision ")[2] == (hint or "")
    if hint:
        assert speedtrap.check(solution, problem=problem, device="cpu", precision=hint)


def test_a_class_that_changes_nothing_is_not_suggested(monkeypatch):
    op = get_op("add")
    monkeypatch.setattr(op, "eager", lambda a, b: (a + b) / 3 * 3)
    case = op.case([999], "fp32")
    (finding,) = findings_of(op.eager, "add", case, "cpu")
    assert finding.kind == "inexact" and "--precision" not in finding.details.get("cause", "")


def test_a_padding_bug_is_not_blamed_on_precision(kernel_file):
    path = kernel_file("""
        def matmul(a, b):
            a, b = (torch.nn.functional.pad(x, (0, 1, 0, 1), value=0.01) for x in (a, b))
            return (a @ b)[:-1, :-1].contiguous()
    """)
    result = speedtrap.check(path, device="cpu", dtype="fp32", shape="33x33x250", only=True)
    assert kinds(result) == {"mismatch"}
    assert "--precision" not in result.findings[0].details["cause"]
