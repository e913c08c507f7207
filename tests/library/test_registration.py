import subprocess
import sys

import pytest
import torch
from library.samples import PLAINEST, SAMPLES, assert_near, each, gradients

import speedtrap
from speedtrap.ops.namespace import OPS
from speedtrap.ops.registry import op_names


def test_every_op_is_public_and_sampled():
    assert op_names() == OPS
    assert {sample.op for sample in SAMPLES} == set(OPS) - {"scaled_matmul"}


@each(SAMPLES)
def test_opcheck(sample, device):
    op = getattr(torch.ops.speedtrap, sample.op)
    torch.library.opcheck(op, sample.inputs(device, grad=True), sample.options)


@each(PLAINEST)
def test_opcheck_on_transposed_inputs(sample):
    inputs = [x.mT.contiguous().mT if x.dim() > 1 else x for x in sample.inputs("cpu")]
    op = getattr(torch.ops.speedtrap, sample.op)
    torch.library.opcheck(op, inputs, test_utils="test_faketensor")


@pytest.mark.parametrize("imports", ["import torch, speedtrap", LATE := "import speedtrap, sys"])
def test_ops_are_there_in_either_order_of_imports(imports):
    script = f"""
{imports}
assert {imports != LATE} or "torch" not in sys.modules
import torch
a = torch.ones(2, 2)
print(torch.ops.speedtrap.matmul(a, a).sum().item(), hasattr(torch.ops.speedtrap, "absent"))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["8.0", "False"], done.stderr


@each(SAMPLES)
def test_autocast_gives_the_dtypes_that_pytorch_does(sample, device):
    for narrowed in (False, True):
        inputs = sample.inputs(device, grad=True)
        first = inputs[0].bfloat16() if narrowed and inputs[0].requires_grad else inputs[0]
        with torch.autocast(device, torch.bfloat16):
            got, expected = (it(first, *inputs[1:]) for it in (sample, sample.plain))
        torch.testing.assert_close(got, expected, atol=0.03, rtol=0.03)
    cast = torch.autocast(device, torch.bfloat16)(sample.__call__)
    pairs = zip(gradients(cast, inputs), gradients(sample.exact, inputs), strict=True)
    for got, exact in pairs:
        assert_near(got.bfloat16(), exact, torch.bfloat16)


@pytest.mark.parametrize("op", ["add", "mul"])
def test_mixed_dtypes_need_autocast(op, device):
    function, a = getattr(speedtrap, op), torch.full((4,), 2.0, device=device)
    function(a, a)
    with pytest.raises(ValueError, match="dtype"):
        function(a, a.bfloat16())
    with torch.autocast(device, torch.bfloat16):
        assert_near(function(a, a.bfloat16()), 2 * a)


@each(PLAINEST)
def test_a_subclass_sees_the_op(sample, device):
    seen = []

    class Watching(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            seen.append(str(function))
            return super().__torch_function__(function, types, args, kwargs)

    *inputs, last = sample.inputs(device)
    sample(*inputs, last)
    sample(*inputs, last.as_subclass(Watching))
    assert f"speedtrap.{sample.op}.default" in seen


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
def test_tracing_and_export_record_the_op():
    class Square(torch.nn.Module):
        def forward(self, a):
            return speedtrap.matmul(a, a)

    a, b = torch.randn(4, 4), torch.randn(4, 4)
    for recorded in (torch.jit.trace(Square(), a), torch.export.export(Square(), (a,)).module()):
        assert "speedtrap" in str(recorded.graph)
        assert_near(recorded(b), b @ b)


def test_a_plain_call_leaves_the_dispatcher_out():
    a = torch.nn.Parameter(torch.randn(4, 4))

    def dispatched():
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            speedtrap.matmul(a, a)
        return "speedtrap::matmul" in {event.name for event in profile.events()}

    assert not dispatched()
    with torch.device("cpu"):  # A mode, which must see the call.
        assert dispatched()
