"""GeGLU in Triton, with a backward pass written by hand."""

import torch
import triton
import triton.language as tl

BLOCK = 1024


@triton.jit(do_not_specialize=["blocks"])
def geglu_kernel(x, grad, out, cols, blocks, BLOCK: tl.constexpr):
    """With no `grad`, out = gelu(gate) * up. With it, out is the gradient of x."""
    row = (tl.program_id(0) // blocks).to(tl.int64)
    col = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    exists = col < cols
    gate = tl.load(x + 2 * row * cols + col, exists).to(tl.float32)
    up = tl.load(x + (2 * row + 1) * cols + col, exists).to(tl.float32)
    below = (1 + tl.erf(gate * 0.7071067811865476)) / 2
    if grad is None:
        tl.store(out + row * cols + col, gate * below * up, exists)
    else:
        upstream = tl.load(grad + row * cols + col, exists).to(tl.float32)
        slope = below + gate * tl.exp(-gate * gate / 2) * 0.3989422804014327
        tl.store(out + 2 * row * cols + col, upstream * up * slope, exists)
        tl.store(out + (2 * row + 1) * cols + col, upstream * gate * below, exists)


def launch(x, grad, out):
    rows, cols = x.shape[0], x.shape[1] // 2
    blocks = triton.cdiv(cols, BLOCK)
    geglu_kernel[(rows * blocks,)](x, grad, out, cols, blocks, BLOCK)
    return out


class Geglu(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x := x.contiguous())
        return launch(x, None, x.new_empty(x.shape[0], x.shape[1] // 2))

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        return launch(x, grad.contiguous(), torch.empty_like(x))


def triton_geglu(x):
    return Geglu.apply(x)
