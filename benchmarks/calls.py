"""What a small call costs in a Python loop: PyTorch's op, our function, and our registered op.
Prints one JSON object a line, in the form of ops.py.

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

if __name__ == "__main__":
    for name, (theirs, shapes) in CALLS.items():
        inputs = [torch.randn(shape, device="cuda", dtype=torch.bfloat16) for shape in shapes]
        functions = {
            "torch": theirs,
            f"speedtrap.{name}": getattr(speedtrap, name),
            f"torch.ops.speedtrap.{name}": getattr(torch.ops.speedtrap, name),
        }
        turns = {label: in_a_loop(function, inputs) for label, function in functions.items()}
        race("python loop", f"{name} {shapes} bf16", turns)
