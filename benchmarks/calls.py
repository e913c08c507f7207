"""What a small call costs in a Python loop: PyTorch's op, our function, and our registered op.
Prints one JSON object a line, in the format of ops.py.

    python benchmarks/calls.py > results/published/library-calls.json
"""

import torch
from ops import in_a_loop, race
from torch.nn import functional

import speedtrap

CALLS = {
    "add": (torch.add, [(1024,), (1024,)]),
    "matmul": (torch.matmul, [(16, 256), (256, 256)]),
    "linear": (functional.linear, [(1, 16, 256), (256, 256), (256,)]),
    "softmax": (lambda x: torch.softmax(x, -1), [(16, 256)]),
    "rms_norm": (lambda x, weight: torch.rms_norm(x, (256,), weight, 1e-6), [(16, 256), (256,)]),
}


def tensors(name, dtype=torch.bfloat16, grad=False):
    shapes = CALLS[name][1]
    return [torch.randn(it, device="cuda", dtype=dtype, requires_grad=grad) for it in shapes]


def race_calls(name, inputs, condition="", wrap=lambda function: function):
    theirs, shapes = CALLS[name]
    functions = {
        "torch": theirs,
        f"speedtrap.{name}": getattr(speedtrap, name),
        f"torch.ops.speedtrap.{name}": getattr(torch.ops.speedtrap, name),
    }
    turns = {label: in_a_loop(wrap(function), inputs) for label, function in functions.items()}
    race("python loop", f"{name} {shapes} bf16{condition}", turns)


def with_backward(function):
    upstream = torch.randn(1, 16, 256, device="cuda", dtype=torch.bfloat16)
    return lambda *inputs: function(*inputs).backward(upstream)


if __name__ == "__main__":
    for name in CALLS:
        race_calls(name, tensors(name))
    race_calls("add", tensors("add")[:1] * 2, ", one tensor twice")
    race_calls("linear", tensors("linear", grad=True), ", with grad")
    race_calls("linear", tensors("linear", grad=True), ", with backward", with_backward)
    with torch.autocast("cuda", torch.bfloat16):
        race_calls("linear", tensors("linear", torch.float32, grad=True), ", autocast, with grad")
        with torch.no_grad():
            race_calls("linear", tensors("linear", torch.float32, grad=True), ", autocast")
