"""Runs each attention kernel once on ragged shapes. The memcheck test runs this."""

import torch

from speedtrap.ops.registry import get_op


def run(name, shape, backward=False, **options):
    op = get_op(name)
    inputs = op.make_inputs(op.case(shape, "bf16", options=options), 0, "cuda")
    leaves = [x.requires_grad_(backward) for x in inputs[:3]]
    out = op.function(**dict(zip(op.input_names, inputs, strict=True)), kernel="hopper")
    for deterministic in (False, True) if backward else ():
        torch.use_deterministic_algorithms(deterministic)
        torch.autograd.grad(out, leaves, out.detach(), retain_graph=True)
    torch.use_deterministic_algorithms(False)


if __name__ == "__main__":
    for size in (40, 128, 200):
        for name in ("attention", "packed_attention"):
            run(name, (4, 4, 2, 211, 333, size), backward=True, lengths="mixed", causal=True)
        run("attention", (1, 2, 2, 1100, 4200, size))
        run("attention", (4, 6, 2, 3, 333, size), lengths="mixed")
        run("paged_attention", (4, 6, 2, 1, 333, size), lengths="mixed", page=5)
    run("attention", (3, 30, 30, 300, 300, 64), backward=True, softcap=5.0)
    run("attention", (1, 4, 1, 1, 20001, 64))
    torch.cuda.synchronize()
