"""What is not supported raises an error that says so, by either way into a kernel."""

import contextlib
import subprocess
import sys

import pytest
import torch
from library.samples import PLAINEST, each, last_float, with_last_float

import speedtrap

ones = torch.ones
IDS = torch.tensor([0, 1])
JAGGED = torch.nested.nested_tensor([ones(2, 2), ones(3, 2)], layout=torch.jagged)

BAD_CALLS = {
    "b has 4 rows, but a has 3 columns": lambda: speedtrap.matmul(ones(2, 3), ones(4, 2)),
    "b has dtype torch.float16": lambda: speedtrap.matmul(ones(2, 2), ones(2, 2).half()),
    "a must be a torch.Tensor, not list": lambda: speedtrap.matmul([[1.0]], ones(1, 1)),
    "b must be a torch.Tensor, not list": lambda: speedtrap.matmul(ones(1, 1), [[1.0]]),
    "a must be a dense tensor": lambda: speedtrap.matmul(ones(2, 2).to_sparse(), ones(2, 2)),
    "out has shape": lambda: speedtrap.matmul(ones(2, 2), ones(2, 2), out=ones(2, 3)),
    "out has no gradient": lambda: speedtrap.matmul(
        ones(2, 2, requires_grad=True), ones(2, 2), out=ones(2, 2)
    ),
    "did you mean 'cpu_blocked'": lambda: speedtrap.matmul(
        ones(1, 1), ones(1, 1), kernel="cpu_bloked"
    ),
    "kernel must be a name": lambda: speedtrap.matmul(ones(1, 1), ones(1, 1), kernel=[]),
    "b has 2 rows": lambda: speedtrap.matmul(ones(1, 1), ones(2, 1), kernel="torch"),
    "did you mean 'gelu'": lambda: speedtrap.linear(ones(2), ones(2, 2), activation="gelu_"),
    "bias has shape": lambda: speedtrap.linear(ones(2), ones(2, 2), ones(3)),
    "weight has 3 columns, but x has 2": lambda: speedtrap.linear(ones(2), ones(2, 3)),
    "but has 3 rows": lambda: speedtrap.swiglu(ones(2), ones(3, 2)),
    "ids has dtype torch.float32": lambda: speedtrap.embed_matmul(ones(2), ones(2, 2), ones(2, 2)),
    "ids holds 2": lambda: speedtrap.embed_matmul(IDS + 1, ones(2, 2), ones(2, 2)),
    "ids holds -1": lambda: speedtrap.embed_matmul(IDS - 1, ones(2, 2), ones(2, 2)),
    "x must be a dense tensor": lambda: speedtrap.softmax(JAGGED),
    "labels holds 2": lambda: speedtrap.cross_entropy(ones(2, 2), IDS + 1),
    "labels holds -1": lambda: speedtrap.linear_cross_entropy(ones(2, 2), ones(2, 2), IDS - 1),
    "did you mean 'mean'": lambda: speedtrap.cross_entropy(ones(2, 2), IDS, reduction="man"),
    "at least one class": lambda: speedtrap.cross_entropy(ones(2, 0), IDS),
    "even head size": lambda: speedtrap.rope(*[ones(1, 1, 2, 3)] * 2, *[ones(2, 3)] * 2),
    "cos must be": lambda: speedtrap.rope(*[ones(2, 1, 2, 4)] * 2, *[ones(3, 2, 4)] * 2),
    "residual has 3 columns": lambda: speedtrap.add_rms_norm(ones(2, 2), ones(2, 3)),
    "ends must not fall": lambda: speedtrap.grouped_matmul(ones(2, 2), ones(2, 2, 2), 1 - IDS),
    "pass the 2 rows": lambda: speedtrap.grouped_matmul(ones(2, 2), ones(2, 2, 2), IDS + 2),
    "broadcast": lambda: speedtrap.add(ones(2), ones(3)),
}


@pytest.mark.parametrize("message", BAD_CALLS)
@pytest.mark.parametrize(
    "way", [contextlib.nullcontext(), torch.device("cpu")], ids=["direct", "op"]
)
def test_bad_arguments_are_named(message, way):
    with way, pytest.raises(speedtrap.SpeedtrapError, match=message):
        BAD_CALLS[message]()


@each(PLAINEST)
def test_float64_is_refused(sample, device):
    with pytest.raises(ValueError, match="float64"):
        sample(*sample.inputs(device, torch.float64))


@pytest.mark.gpu
@each([sample for sample in PLAINEST if len(sample.shapes) > 1])
def test_mixed_devices_are_refused(sample):
    *inputs, last = sample.inputs("cuda")
    sample(*inputs, last)
    with pytest.raises(ValueError, match="device"):
        sample(*inputs, last.cpu())


@each(PLAINEST)
def test_forward_mode_is_refused_and_not_ignored(sample):
    last = last_float(inputs := sample.inputs("cpu"))
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(last, torch.ones_like(last))
        with pytest.raises(NotImplementedError, match="forward-mode"):
            sample(*with_last_float(inputs, dual))


@pytest.mark.hopper
def test_an_id_out_of_range_is_a_device_side_assertion():
    """In a process of its own, since an assertion ends the CUDA context."""
    script = """
import torch, speedtrap
table = torch.ones(8, 8, device="cuda", dtype=torch.bfloat16)
speedtrap.embed_matmul(torch.tensor([1, -1], device="cuda"), table, table)
torch.cuda.synchronize()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode
    assert "out of range" in done.stderr
    assert "device-side assert" in done.stderr
