"""One small call of each public op, and the same in plain PyTorch. Every test of the bridge to
PyTorch runs on these. An op that has no row here gets one from its shape rule."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count

import pytest
import torch
from torch.nn import functional as F
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import speedtrap
from speedtrap.library.op import LibraryOp
from speedtrap.ops.registry import get_op, op_names

TOLERANCE = {torch.float32: 2e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}


@dataclass
class Sample:
    op: str
    plain: Callable
    shapes: list
    """A tuple is the shape of a float input; a function makes an input from the device."""
    options: dict = field(default_factory=dict)
    label: str = ""
    is_loss: bool = False
    """Then its result is float32, whatever its inputs are."""

    @property
    def is_product(self):
        return type(get_op(self.op)).multiply_adds is not LibraryOp.multiply_adds

    def inputs(self, device, dtype=torch.float32, grad=False, seed=0):
        draw = torch.Generator().manual_seed(seed)

        def make(shape):
            if callable(shape):
                return shape(device)
            return (torch.randn(shape, generator=draw) / 3).to(device, dtype).requires_grad_(grad)

        return [make(shape) for shape in self.shapes]

    def __call__(self, *inputs, **options):
        return getattr(speedtrap, self.op)(*inputs, **self.options, **options)

    def assert_near(self, got, exact, dtype):
        """For its results on inputs of that dtype."""
        if self.is_loss:
            assert got.dtype == torch.float32
        assert_near(got.to(dtype) if self.is_loss else got, exact, dtype)

    def exact(self, *inputs):
        """In float64 on the CPU: on a GPU, PyTorch's rms_norm spreads an infinity as NaN."""
        return self.plain(*(x.cpu().double() if x.is_floating_point() else x.cpu() for x in inputs))


def _swiglu(x, weight):
    gate, up = F.linear(x, weight).tensor_split(2, -1)
    return F.silu(gate) * up


def _rnn_cell(x, hidden, i2h_weight, i2h_bias, h2o_weight, h2o_bias):
    state = F.linear(torch.cat([x, hidden], -1), i2h_weight, i2h_bias).tanh()
    return F.linear(state, h2o_weight, h2o_bias), state


def _linear(name, activation):
    shapes = [(2, 5, 24), (16, 24), (16,)]
    return Sample(
        "linear", lambda *it: activation(F.linear(*it)), shapes, {"activation": name}, name
    )


def _ids(device):
    return torch.tensor([[0, 3, 3], [10, 7, 0]], device=device)


def attend(q, k, v, causal=False):
    """For one sequence whose keys all count, as (..., heads, length, size)."""
    k, v = (x.repeat_interleave(q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    scores = q @ k.mT / q.shape[-1] ** 0.5
    ahead = torch.ones_like(scores, dtype=torch.bool).triu(k.shape[-2] - q.shape[-2] + 1)
    return scores.masked_fill(ahead & causal, -torch.inf).softmax(-1) @ v


def _packed(q, k, v, *offsets):
    parts = zip(q.split([19, 5]), k.split([7, 9]), v.split([7, 9]), strict=True)
    return torch.cat([attend(*(x.transpose(0, 1) for x in it)).transpose(0, 1) for it in parts])


def _paged(q, k_pages, v_pages, table, lengths):
    k, v = (x[table].flatten(1, 2).transpose(1, 2)[:, :, :7] for x in (k_pages, v_pages))
    return attend(q, k, v)


def _integers(*rows):
    return lambda device: torch.tensor(rows, device=device)


def _with_residual(norm):
    return lambda x, residual, *weights: (norm(x + residual, *weights), x + residual)


def _rms_norm(x, weight):
    return F.rms_norm(x, (24,), weight, 1e-6)


def _gemma_rms_norm(x, weight):
    return _rms_norm(x, (1 + weight).to(x.dtype))


def _layer_norm(x, *weights):
    return F.layer_norm(x, (24,), *weights)


def _rope(q, k, cos, sin):
    def rotated(x):
        return x * cos + x.roll(8, -1) * (torch.arange(16, device=x.device) // 8 * 2 - 1) * sin

    return rotated(q), rotated(k)


def _loss(reduction):
    def loss(logits, labels):
        flat = F.cross_entropy(logits.flatten(0, -2), labels.flatten(), reduction=reduction)
        return flat.view(labels.shape) if reduction == "none" else flat

    return loss


def _losses(reduction):
    def of_product(x, weight, labels):
        return _loss(reduction)(F.linear(x, weight), labels)

    labels, options = _integers([0, 15, -100], [7, 7, 3]), {"reduction": reduction}
    rest = ({}, "", True) if reduction == "mean" else (options, reduction, True)
    return [
        Sample("cross_entropy", _loss(reduction), [(2, 3, 16), labels], *rest),
        Sample("linear_cross_entropy", of_product, [(2, 3, 24), (16, 24), labels], *rest),
    ]


def _grouped(x, weights, ends):
    return torch.cat([x[:3] @ weights[0], x[3:8] @ weights[2], x[8:, :0] @ weights[1, :0]])


_ROWS = (2, 5, 24)
_QKV = [(2, 4, 20, 16), (2, 2, 24, 16), (2, 2, 24, 16)]
_PACKED = [(24, 4, 16), (16, 2, 16), (16, 2, 16), _integers(0, 19, 24), _integers(0, 7, 16)]
_PAGED = [(2, 4, 1, 16), (5, 4, 2, 16), (5, 4, 2, 16), _integers([3, 0], [1, 4]), _integers(7, 7)]

SAMPLES = [
    Sample("attention", attend, _QKV),
    Sample("attention", lambda *it: attend(*it, True), _QKV, {"causal": True}, "causal"),
    Sample("packed_attention", _packed, _PACKED),
    Sample("paged_attention", _paged, _PAGED),
    Sample("matmul", torch.matmul, [(9, 24), (24, 16)]),
    Sample("matmul", torch.matmul, [(3, 5, 7), (7, 9)], label="stacked"),
    Sample("matmul", torch.matmul, [(2, 1, 5, 8), (3, 8, 6)], label="broadcast"),
    Sample("linear", F.linear, [(9, 24), (16, 24), (16,)]),
    Sample("linear", F.linear, [(23,), (7, 23)], label="vector"),
    _linear("relu", F.relu),
    _linear("gelu", F.gelu),
    _linear("gelu_tanh", lambda z: F.gelu(z, approximate="tanh")),
    _linear("silu", F.silu),
    Sample("swiglu", _swiglu, [(2, 5, 24), (32, 24)]),
    Sample("embed_matmul", lambda ids, table, w: table[ids] @ w, [_ids, (11, 24), (24, 16)]),
    Sample("add", torch.add, [(3, 1, 7), (5, 1)], label="broadcast"),
    Sample("mul", torch.mul, [(), (5, 7)], label="broadcast"),
    Sample("softmax", lambda x: x.softmax(-1), [(2, 5, 24)]),
    Sample("rms_norm", _rms_norm, [_ROWS, (24,)]),
    Sample("rms_norm", lambda x: F.rms_norm(x, (9,), None, 0.1), [(5, 9)], {"eps": 0.1}, "bare"),
    Sample("gemma_rms_norm", _gemma_rms_norm, [_ROWS, (24,)]),
    Sample("layer_norm", _layer_norm, [_ROWS, (24,), (24,)]),
    Sample("add_rms_norm", _with_residual(_rms_norm), [_ROWS, _ROWS, (24,)]),
    Sample("add_gemma_rms_norm", _with_residual(_gemma_rms_norm), [_ROWS, _ROWS, (24,)]),
    Sample("add_layer_norm", _with_residual(_layer_norm), [_ROWS, _ROWS, (24,), (24,)]),
    Sample("rope", _rope, [(2, 4, 5, 16), (2, 2, 5, 16), (5, 16), (5, 16)]),
    *_losses("mean"),
    *_losses("none"),
    Sample("grouped_matmul", _grouped, [(9, 24), (3, 24, 16), _integers(3, 3, 8)]),
    Sample("rnn_cell", _rnn_cell, [(5, 24), (5, 16), (16, 40), (16,), (8, 16), (8,)]),
]


def _from_shape_rule(op):
    sizes = defaultdict(count(16, 8).__next__)

    def size(dim):
        return 2 * sizes[dim[1:]] if dim[0] == "2" else sum(sizes[it] for it in dim.split("+"))

    def plain(*inputs):
        return op.eager(*inputs, *op.defaults[len(inputs) :])

    shapes = [
        ((5, 24) if it.leading else ()) + tuple(map(size, it.dims)) for it in op.shapes.inputs
    ]
    return Sample(op.name, plain, shapes)


SAMPLES += [
    _from_shape_rule(op)
    for op in map(get_op, op_names())
    if op.name not in {it.op for it in SAMPLES if not it.label}
    if not any(it.dtype for it in op.shapes.inputs)
]
PLAINEST = [sample for sample in SAMPLES if not sample.label]


class OpsSeen(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    @property
    def ours(self):
        return {it.removeprefix("speedtrap::") for it in self.names if "speedtrap" in it}

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.names.add(op.name())
        return op(*args, **kwargs or {})


def each(samples):
    ids = ["-".join(filter(None, [it.op, it.label])) for it in samples]
    return pytest.mark.parametrize("sample", samples, ids=ids)


def last_float(inputs):
    return [x for x in inputs if x.is_floating_point()][-1]


def with_last_float(inputs, other):
    return [other if x is last_float(inputs) else x for x in inputs]


def assert_near(got, exact, dtype=torch.float32):
    """Each tensor of `got` has this dtype, and is as near to `exact` as that dtype allows."""
    for x, y in zip(tree_leaves(got), tree_leaves(exact), strict=True):
        assert x.dtype == dtype
        size = float(y.detach().nan_to_num(0, 0, 0).abs().max()) if y.numel() else 0
        limits = {"rtol": 0, "atol": TOLERANCE[dtype] * size}
        torch.testing.assert_close(x.double(), y.to(x.device).double(), equal_nan=True, **limits)


def loss(outputs):
    """A scalar in which every element has a weight of its own."""
    flat = torch.cat([x.flatten().float() for x in tree_leaves(outputs)])
    return (flat * torch.arange(len(flat), device=flat.device).cos()).sum()


def gradients(function, inputs, **options):
    return torch.autograd.grad(
        loss(function(*inputs)), [x for x in inputs if x.requires_grad], **options
    )
