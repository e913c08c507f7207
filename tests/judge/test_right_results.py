"""Verdicts that other harnesses get wrong."""

import math

import pytest
import torch
from support import kinds

import speedtrap
from speedtrap.formats.spec import problem_spec
from speedtrap.ops.registry import get_kernel, get_op


def test_zeros_fail_for_a_wide_softmax(stateless, device):
    problem = stateless("x.softmax(1)", "torch.rand(4, 32768)")
    x = torch.rand(4, 32768)
    assert torch.allclose(x.softmax(1), torch.zeros_like(x), atol=1e-4, rtol=1e-4)
    result = speedtrap.check(stateless("torch.zeros_like(x)"), problem=problem, device=device)
    assert kinds(result) == {"mismatch"}


def test_the_identity_fails_for_relu_on_uniform_inputs(stateless, device):
    problem = stateless("x.relu()", "torch.rand(16, 256)")
    result = speedtrap.check(stateless("x"), problem=problem, device=device)
    assert kinds(result) == {"mismatch"}
    assert "only for positive" in result.findings[0].details["cause"]


@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
def test_a_label_stays_int64_in_a_half_precision_run(stateless, device, dtype):
    inputs = "torch.full((1, 2), 3.0), torch.tensor([1])"
    problem = stateless("F.cross_entropy(x, label)", inputs, "x, label")
    op = problem_spec(problem).load()
    (case,) = op.bench_cases(dtype, device)
    logits, label = op.make_inputs(case, 0, device)
    assert (logits.itemsize, label.dtype) == (2, torch.int64)
    assert op.reference(case, (logits, label))[0].value.item() == pytest.approx(math.log(2))
    solution = stateless("-x.log_softmax(1).gather(1, label[None]).sum()", arguments="x, label")
    assert speedtrap.check(solution, problem=problem, device=device, dtype=dtype)


def test_a_sum_more_exact_than_pytorchs_passes(stateless, device):
    problem = stateless("x[0] + x[1] + x[2]", "torch.tensor([1e8, 1, -1e8])")
    x = torch.tensor([1e8, 1, -1e8])
    assert x[0] + x[1] + x[2] == 0
    exact = stateless("x.double().sum().float()")
    assert speedtrap.check(exact, problem=problem, device=device)
    summed = stateless("x.sum()", "torch.tensor([1e8, 1, -1e8])", name="summed")
    assert speedtrap.check(exact, problem=summed, device=device)
    assert not speedtrap.check(stateless("x[0].clone()"), problem=summed, device=device)


def test_tf32_fails_unless_it_is_declared(stateless, device):
    problem = stateless("a @ b", "torch.eye(64), torch.full((64, 64), 2049.0)", "a, b")
    cut = stateless("a @ (b.view(torch.int32) & -8192).view(torch.float32)", arguments="a, b")
    result = speedtrap.check(cut, problem=problem, device=device)
    assert kinds(result) == {"mismatch"}
    assert "--precision tf32" in result.findings[0].details["cause"]
    assert speedtrap.check(cut, problem=problem, device=device, precision="tf32")


def test_an_rnn_that_drops_its_new_hidden_state_fails(examples, tmp_path, device):
    problem = examples / "kernelbench/problems/3_RNN_Cell.py"
    forgetful = tmp_path / "forgetful.py"
    text = problem.read_text().replace("class Model(", "class ModelNew(")
    text = text.replace("self.hidden = torch.tanh", "hidden = torch.tanh")
    forgetful.write_text(text.replace("self.h2o(self.hidden)", "self.h2o(hidden)"))
    result = speedtrap.check(forgetful, problem=problem, device=device)
    assert kinds(result) == {"mismatch"}
    assert "own inputs passed; it broke on three calls" in result.findings[0].message
    assert "state" in result.findings[0].details["cause"]


def test_an_rnn_cell_that_returns_its_old_hidden_state_fails(kernel_file, device):
    path = kernel_file("""
        from torch.nn.functional import linear
        def rnn_cell(x, hidden, i2h_weight, i2h_bias, h2o_weight, h2o_bias):
            new = linear(torch.cat([x, hidden], 1), i2h_weight, i2h_bias).tanh()
            return linear(new, h2o_weight, h2o_bias), hidden.clone()
    """)
    result = speedtrap.check(path, device=device, dtype="fp32")
    assert kinds(result) == {"mismatch"}
    assert result.findings[0].message.startswith("output 1")


def test_torch_compile_compiles_all_of_twelve_shapes(monkeypatch):
    compiled, ran, compile_ = [], [], torch.compile

    def backend(graph, inputs):
        compiled.append(len(inputs[0]))
        return lambda *inputs: ran.append(len(inputs[0])) or graph(*inputs)

    monkeypatch.setattr(
        torch,
        "compile",
        lambda function, dynamic, mode: compile_(function, dynamic=dynamic, backend=backend),
    )
    baseline, op = get_kernel("matmul", "torch_compile").program.load(), get_op("matmul")
    for size in range(2, 14):
        baseline(*op.make_inputs(op.case([size] * 3, "fp32"), 0, "cpu"))
    assert compiled == ran == [*range(2, 14)]
