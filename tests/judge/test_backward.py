"""`backward=True`: gradients are judged by the same rule, and timed apart."""

from functools import partial

import pytest
import torch
from support import call_cli, kinds
from torch import nn
from torch.nn import functional as F

import speedtrap
from speedtrap.core.errors import UsageError

check = partial(speedtrap.check, device="cpu", backward=True)


def gated(x, weight):
    return F.silu(x) * weight


PROBLEM = speedtrap.Problem(
    gated,
    lambda rows, cols: (torch.randn(rows, cols), torch.randn(cols)),
    sizes={"rows": 20, "cols": 40},
)


def with_backward(spoil=lambda dx, dw, grad: (dx, dw), read=lambda grad: grad):
    class Gated(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, weight):
            ctx.save_for_backward(x, weight)
            return gated(x, weight)

        @staticmethod
        def backward(ctx, grad):
            (x, weight), upstream = (it.float() for it in ctx.saved_tensors), read(grad).float()
            gate = x.sigmoid()
            dx = upstream * weight * gate * (1 + x * (1 - gate))
            return spoil(dx, (upstream * x * gate).sum(0), grad)

    return Gated


@pytest.mark.parametrize("dtype", ["fp32", "bf16"])
def test_a_backward_pass_by_hand_passes(dtype):
    result = check(with_backward(), problem=PROBLEM, dtype=dtype)
    assert (result.verdict, result.kernel) == ("pass", "Gated"), result.findings


WRONG = {
    "zero": (with_backward(lambda dx, dw, _: (dx * 0, dw)), "`x`"),
    "missing": (with_backward(lambda dx, dw, _: (dx, None)), "`weight`"),
    "unscaled": (with_backward(read=torch.ones_like), "`x`"),
    "a little off": (with_backward(lambda dx, dw, _: (dx, dw * 1.001)), "`weight`"),
    "detached": (lambda x, weight: gated(x, weight).detach(), "`x`"),
    "dense upstream": (
        with_backward(
            read=lambda it: torch.empty(0).set_(
                it.untyped_storage().clone(), it.storage_offset(), it.shape
            )
        ),
        "`x`",
    ),
}


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_gradient_fails_and_is_named(name):
    function, which = WRONG[name]
    (finding, *_) = check(
        function, problem=PROBLEM, inputs="given" if name != "dense upstream" else "all"
    ).findings
    assert (
        f"the gradient of {which}" in finding.message and "backward" in finding.details["smallest"]
    )


def test_the_upstream_gradient_of_a_loss_is_not_one():
    class Unscaled(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x.square().sum()

        @staticmethod
        def backward(ctx, grad):
            return 2 * ctx.saved_tensors[0]

    problem = speedtrap.Problem(lambda x: x.square().sum(), lambda: torch.randn(99))
    assert kinds(check(Unscaled.apply, problem=problem)) == {"mismatch"}


def test_only_the_inputs_that_ask_for_a_gradient_need_one():
    problem = speedtrap.Problem(
        gated, lambda: (torch.randn(9, 9, requires_grad=True), torch.randn(9))
    )
    assert check(WRONG["missing"][0], problem=problem)


def test_overwriting_the_upstream_gradient_is_a_warning():
    thrifty = with_backward(
        lambda dx, dw, grad: (grad.copy_(dx) if grad.is_contiguous() else dx, dw)
    )
    result = check(thrifty, problem=PROBLEM, only=True)
    assert result and ("input-changed", "warning") in {
        (it.kind, it.severity) for it in result.findings
    }


class Layer(nn.Module):
    def __init__(self, frozen=False):
        super().__init__()
        self.w, self.b = nn.Parameter(torch.zeros(8, 16)), nn.Parameter(torch.zeros(8))
        self.frozen = frozen

    def forward(self, x):
        return x @ self.w.T + (self.b.detach() if self.frozen else self.b)


def test_the_weights_of_a_module():
    problem = speedtrap.Problem(nn.Linear(16, 8), lambda: torch.randn(70, 16))
    assert check(Layer(), problem=problem)
    assert "the weight `bias`" in check(Layer(frozen=True), problem=problem).findings[0].message


def test_each_pass_has_its_own_time_and_memory():
    def keeps_more(x, weight):
        return (F.silu(x).abs().abs() * weight).abs().abs()

    # Not at zero, which torch.rand can give: there the slope of abs makes this kernel wrong.
    problem = speedtrap.Problem(gated, lambda: (1 + torch.rand(256, 256), 1 + torch.rand(256)))
    options = {"device": "cpu", "baseline": "torch", "repeat": 3, "rest": 0, "inputs": "given"}
    records = speedtrap.bench(kernel=keeps_more, problem=problem, backward=True, **options)
    assert [(it.case.direction, bool(it.time_us)) for it in records[1::2]] == [
        ("forward", True),
        ("backward", True),
    ]
    size = 256 * 256 * 4
    assert records[0].peak_bytes == 2 * size and records[2].peak_bytes >= 3 * size
    assert records[3].peak_bytes >= records[2].peak_bytes + 2 * size
    assert len(speedtrap.plot(records).axes) == 2
    with pytest.raises(UsageError, match="sustained"):
        speedtrap.bench(
            kernel=gated,
            problem=problem,
            backward=True,
            regime="sustained",
            **options | {"repeat": 1},
        )


@pytest.mark.parametrize(
    ("op", "kernel", "shape"),
    [
        ("rms_norm", "cpu_rows", "7x1"),
        ("linear", "cpu_blocked", "9x17x33"),
        ("attention", "cpu_rows", "1x2x1x9x9x8"),
    ],
)
def test_the_librarys_own_gradients(op, kernel, shape):
    assert check(kernel, op=op, shape=shape, only=True, dtype=["fp32", "bf16"])


@pytest.mark.hopper
@pytest.mark.parametrize("op", ["attention", "packed_attention", "linear", "swiglu"])
@pytest.mark.long(60)
def test_the_librarys_own_gradients_on_hopper(op):
    result = speedtrap.check("hopper", op=op, dtype="bf16", backward=True)
    assert result, str(result)


def test_a_function_for_one_of_our_ops():
    few = {"op": "softmax", "shape": "5x33", "dtype": "fp32", "only": True}
    assert check(lambda x: (x - x.logsumexp(-1, keepdim=True)).exp(), **few)
    assert not check(lambda x: (x - x.logsumexp(-1, keepdim=True).detach()).exp(), **few)


TASK = """
import torch

class AutogradFunction(torch.autograd.Function):
    backward_fn = None

    @staticmethod
    def forward(ctx, x, scale):
        ctx.save_for_backward(x, scale)
        return x * scale

    @staticmethod
    def backward(ctx, grad):
        return AutogradFunction.backward_fn(grad, *ctx.saved_tensors)

def forward_fn(x, scale):
    return x * scale

class Model(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.ones(width))

    def forward(self, x, fn=forward_fn):
        return fn(x, self.scale)

def get_inputs(width):
    return [torch.randn(6, width)]
"""


@pytest.mark.parametrize(("of_x", "status"), [("grad * scale", 0), ("grad.clone()", 1)])
def test_a_backward_task_of_robust_kbench(of_x, status, tmp_path):
    (tmp_path / "func_backward.py").write_text(TASK)
    (tmp_path / "config_backward.json").write_text('{"single_shared_configs": [{"width": 12}]}')
    solution = tmp_path / "mine.py"
    solution.write_text(f"def backward(grad, x, scale):\n    return {of_x}, (grad * x).sum(0)\n")
    done = call_cli("check", solution, "--problem", tmp_path, "--backward", "--device=cpu")
    assert done.returncode == status, done
