"""A norm runs on our kernel in just the calls in which it is an RMS norm."""

import copy
import importlib
import math
import random
from functools import partial

import pytest
import torch
from library.samples import assert_near
from torch import nn
from torch.nn import functional

import speedtrap
from speedtrap.models.rules import rms_norm as rule

SWITCHES = {"shift": False}


@pytest.fixture
def calls(monkeypatch):
    """One entry for each call that reaches our op."""
    seen = []

    def counted(op, *arguments):
        y = op(*arguments)
        seen.append(y.dtype)
        return y

    for name in ("rms_norm", "gemma_rms_norm"):
        monkeypatch.setattr(rule, name, partial(counted, getattr(speedtrap, name)))
    return seen


def unit(x, dim=-1, eps=1e-5):
    return x * torch.rsqrt(x.pow(2).mean(dim, keepdim=True) + eps)


def norm(forward, width=8, **attributes):
    layer = type("SomeNorm", (nn.Module,), {"forward": forward})()
    layer.weight = nn.Parameter(torch.linspace(0.5, 2, width))
    vars(layer).update(attributes)
    return layer


def assert_same(original, ours, x):
    """In values, dtype, order in memory and gradients."""
    results = []
    for layer in (ours, original):
        torch.manual_seed(0)
        random.seed(0)
        y = layer(leaf := x.detach().requires_grad_())
        wanted = [leaf, *layer.parameters()]
        slope = torch.arange(y.numel(), device=y.device).cos().view(y.shape).to(y.dtype)
        results.append([y, *torch.autograd.grad(y, wanted, slope, materialize_grads=True)])
    assert results[0][0].stride() == results[1][0].stride()
    narrowest = min((it.dtype for it in results[1]), key=lambda dtype: dtype.itemsize)
    for got, expected in zip(*results, strict=True):
        assert got.dtype == expected.dtype
        assert_near(got.to(narrowest), expected, narrowest)


def pair(layer):
    return layer, speedtrap.accelerate(copy.deepcopy(layer))


PLAIN = {
    "rsqrt": lambda self, x: self.weight * unit(x.float()).type_as(x),
    "divided": lambda self, x: x / (1e-5 + (x * x).mean(-1, True)).sqrt() * self.weight,
    "summed": lambda self, x: (
        self.weight * x * ((x**2).sum(dim=[-1], keepdim=True) / x.size(-1) + 0.1) ** -0.5
    ),
    "scaled": lambda self, x: (
        x * math.sqrt(x.shape[-1]) * (1 / x.square().sum(-1, True).add(0.5).sqrt()) * self.weight
    ),
    "functional": lambda self, x: functional.rms_norm(x, self.weight.shape, self.weight, 0.1),
    "builtin": lambda self, x: torch.rms_norm(x, x.shape[-1:]) * self.weight,
}


@pytest.mark.parametrize("name", PLAIN)
def test_an_rms_norm_is_replaced_however_it_is_written(name, calls, device):
    assert_same(*pair(norm(PLAIN[name]).to(device)), torch.randn(2, 3, 8, device=device))
    assert len(calls) == 1


def without_gradient(self, x):
    with torch.no_grad():
        scale = torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5)
    return x * scale * self.weight


def counting(self, x):
    self.count += 1
    return unit(x) * self.weight


OTHERS = {
    "detached scale": lambda self, x: (
        x * (x.pow(2).mean(-1, keepdim=True) + 1e-5).rsqrt().detach() * self.weight
    ),
    "detached weight": lambda self, x: unit(x) * self.weight.data,
    "no_grad": without_gradient,
    "dropout": lambda self, x: functional.dropout(unit(x) * self.weight, 0.5, self.training),
    "clamped": lambda self, x: unit(x.clamp(-100, 100)) * self.weight,
    "by value": lambda self, x: unit(x) * self.weight if x.sum() < 1e9 else x,
    "by length": lambda self, x: unit(x) * self.weight if x.shape[1] < 99 else x,
    "by batch": lambda self, x: unit(x) * self.weight if len(x) != 99 else x,
    "by shape": lambda self, x: unit(x) * self.weight if x.shape != (9, 9, 8) else x,
    "by layout": lambda self, x: unit(x) * self.weight if x.is_contiguous() else x,
    "by chance": lambda self, x: unit(x) * self.weight if random.random() < 0.999 else x,
    "by a global": lambda self, x: unit(x) * self.weight if not SWITCHES["shift"] else x,
    "by a config": lambda self, x: unit(x) * self.weight if not self.config["shift"] else x,
    "rounded": lambda self, x: unit(x).half().float() * self.weight,
    "magnitude": lambda self, x: unit(x.square().sqrt()) * self.weight,
    "eps outside": lambda self, x: x / (x.pow(2).mean(-1, True).sqrt() + 1e-9) * self.weight,
    "nearly one": lambda self, x: unit(x) * self.weight * 1.00001,
    "other axis": lambda self, x: unit(x, dim=1) * self.weight,
    "in place": lambda self, x: x.mul_(1) * self.weight,
    "weight unused": lambda self, x: unit(x),
    "two results": lambda self, x: (unit(x) * self.weight, x),
    "counting": counting,
}


@pytest.mark.parametrize("name", OTHERS)
def test_what_only_resembles_one_is_left(name):
    layer, reports = norm(OTHERS[name], count=0, config={"shift": False}), []
    state = torch.get_rng_state()
    speedtrap.accelerate(layer, report=reports.append)
    assert reports[0].left[""].startswith("it is no plain RMS norm: it ")
    assert layer.count == 0
    assert torch.equal(torch.get_rng_state(), state)


def test_a_weight_of_one_element_broadcasts_as_before(calls):
    original, ours = pair(norm(PLAIN["rsqrt"], width=1))
    assert type(ours) is type(original)
    original, ours = pair(norm(PLAIN["rsqrt"]))
    assert_same(original, ours, torch.randn(3, 1))
    original.weight, ours.weight = (nn.Parameter(torch.full((1,), 3.0)) for _ in range(2))
    assert_same(original, ours, torch.randn(3, 8))
    assert not calls


def test_a_branch_for_images_is_still_taken(calls):
    def forward(self, x):
        if x.dim() == 4:
            return unit(x, dim=1) * self.weight.view(1, -1, 1, 1)
        return unit(x) * self.weight

    original, ours = pair(norm(forward))
    assert_same(original, ours, torch.randn(2, 8, 8, 8))
    assert not calls
    assert_same(original, ours, torch.randn(2, 8, 8))
    assert len(calls) == 1


def test_a_change_of_mode_or_of_an_attribute_is_followed(calls):
    def forward(self, x):
        y = unit(x, eps=self.eps) * self.weight
        y = y + self.bias if getattr(self, "bias", None) is not None else y
        return functional.dropout(y, self.p, self.training)

    layers, x = pair(norm(forward, eps=1e-5, p=0.5).eval()), torch.randn(5, 8)
    changes = [
        (lambda layer: None, True),
        (lambda layer: layer.train(), False),
        (lambda layer: setattr(layer, "p", 0.0), True),
        (lambda layer: setattr(layer, "eps", 2.0), True),
        (lambda layer: layer.register_buffer("bias", torch.ones(8)), False),
    ]
    for change, is_plain in changes:
        calls.clear()
        for layer in layers:
            change(layer)
        assert_same(*layers, x)
        assert len(calls) == is_plain


def test_a_subclass_is_followed_into_its_parent(calls):
    class WideRMSNorm(nn.RMSNorm):
        def forward(self, x):
            return super().forward(x.float()).type_as(x)

    assert_same(*pair(WideRMSNorm(8)), torch.randn(5, 8))
    assert len(calls) == 1


def test_a_permuted_input_keeps_its_order_in_memory(calls):
    layers = pair(norm(PLAIN["rsqrt"]))
    assert_same(*layers, torch.randn(2, 8, 3, 5).permute(0, 2, 3, 1))
    assert not calls
    assert_same(*layers, torch.randn(2, 3, 24)[..., 8:16])
    assert len(calls) == 1


KINDS = {
    "pytorch": lambda: nn.RMSNorm(8),
    "weightless": lambda: nn.RMSNorm(8, elementwise_affine=False),
    "llama": lambda: norm(PLAIN["rsqrt"]),
    "uncast": lambda: norm(PLAIN["divided"]),
}


@pytest.mark.filterwarnings("ignore:Mismatch dtype between input and")
@pytest.mark.parametrize("autocast", [False, True], ids=["plain", "autocast"])
@pytest.mark.parametrize("kind", KINDS)
def test_any_mix_of_dtypes_reaches_our_kernel_and_gives_the_same(kind, autocast, calls, device):
    for of_weight in (torch.float32, torch.bfloat16):
        layers = pair(KINDS[kind]().to(device, of_weight))
        for of_x in (torch.float32, torch.bfloat16):
            with torch.autocast(device, torch.bfloat16, enabled=autocast):
                assert_same(*layers, torch.randn(5, 8, device=device, dtype=of_x))
    assert len(calls) == 4


@pytest.mark.parametrize(
    ("name", "is_plain"),
    [
        ("llama.LlamaRMSNorm", True),
        ("qwen3.Qwen3RMSNorm", True),
        ("t5.T5LayerNorm", True),
        ("olmo2.Olmo2RMSNorm", True),
        ("llama4.Llama4TextRMSNorm", True),
        ("gemma.GemmaRMSNorm", True),
    ],
)
def test_the_norms_of_transformers(name, is_plain, calls):
    pytest.importorskip("transformers")
    family, kind = name.split(".")
    module = importlib.import_module(f"transformers.models.{family}.modeling_{family}")
    layer = getattr(module, kind)(8).bfloat16()
    assert_same(*pair(layer), torch.randn(2, 3, 8).bfloat16())
    assert len(calls) == is_plain
