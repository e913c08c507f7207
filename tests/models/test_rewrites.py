"""A forward of the user's own is fused just where that is the same function."""

import copy
import functools
import importlib.util
import traceback

import pytest
import torch
from library.samples import OpsSeen, assert_near, gradients
from torch import nn

import speedtrap


def halves(x):
    return torch.cat((-x[..., x.shape[-1] // 2 :], x[..., : x.shape[-1] // 2]), dim=-1)


def plain_rope(q, k, cos, sin):
    cos, sin = cos.unsqueeze(1), sin.unsqueeze(1)
    return q * cos + halves(q) * sin, k * cos + halves(k) * sin


def backwards_rope(q, k, cos, sin):
    return plain_rope(q, k, cos, -sin)


def rope_with_a_side_effect(q, k, cos, sin):
    q.mul_(2)
    return plain_rope(q, k, cos, sin)


def doubled(forward):
    @functools.wraps(forward)
    def wrapper(self, x):
        return 2 * forward(self, x)

    return wrapper


class Parts(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.up = nn.Linear(8, 8, bias=False), nn.Linear(8, 8, bias=False)
        self.biased, self.narrow = nn.Linear(8, 8), nn.Linear(8, 1, bias=False)
        self.act, self.tanh, self.norm, self.__scale = nn.SiLU(), nn.Tanh(), nn.RMSNorm(8), 3

    def forward(self, x):
        return self.up(x) * self.act(self.gate(x)) * self.__scale


class Decorated(Parts):
    @doubled
    def forward(self, x):
        return self.act(self.gate(x)) * self.up(x) + super().forward(x)


class OtherInput(Parts):
    def forward(self, x):
        y = x + 1
        return self.act(self.gate(x)) * self.up(y)


class OneBias(Parts):
    def forward(self, x):
        return self.act(self.gate(x)) * self.biased(x)


class Broadcast(Parts):
    def forward(self, x):
        return self.act(self.narrow(x)) * self.up(x)


class OtherActivation(Parts):
    def forward(self, x):
        return self.tanh(self.gate(x)) * self.up(x)


class KeepsTheProduct(Parts):
    def forward(self, x):
        y = self.gate(x)
        z = self.act(y)
        return y + z


class ResidualInALoop(Parts):
    def forward(self, x):
        residual = x
        for _ in range(2):
            x = self.up(x)
            x = residual + x
            residual = x
            x = self.norm(x)
        return x, residual


class BroadcastResidual(Parts):
    def forward(self, x):
        row, number = x[0, 0], 2
        return self.norm(x + row), self.norm(x + number), self.norm(number + x)


class Rotating(Parts):
    def forward(self, x):
        q, k, cos, sin = self.up(x)[:, None], self.gate(x)[:, None], x.cos(), x.sin()
        return rope_with_a_side_effect(q, k, cos, sin), backwards_rope(q, k, cos, sin), q


class RotatingPlainly(Parts):
    def forward(self, x):
        q, k, cos, sin = self.up(x)[:, None], self.gate(x)[:, None], x.cos(), x.sin()
        return plain_rope(q, k, cos, sin)


FUSED = {"swiglu", "add_rms_norm", "rope"}


@pytest.mark.parametrize(
    ("kind", "fused"),
    [
        (Parts, {"swiglu"}),
        (Decorated, {"swiglu"}),
        (ResidualInALoop, {"add_rms_norm"}),
        (RotatingPlainly, {"rope"}),
        *((it, set()) for it in (OtherInput, OneBias, Broadcast, OtherActivation)),
        *((it, set()) for it in (KeepsTheProduct, BroadcastResidual, Rotating)),
    ],
)
def test_results_and_gradients(kind, fused):
    original, x = kind(), torch.randn(2, 3, 8, requires_grad=True)
    ours = speedtrap.accelerate(copy.deepcopy(original))
    with torch.no_grad(), OpsSeen() as seen:
        assert_near(ours(x), original(x))
    assert seen.ours & FUSED == fused
    assert_near(gradients(ours, [x]), gradients(original, [x]))


def test_transforms_of_pytorch_get_the_original_code():
    original, x = ResidualInALoop(), torch.randn(2, 3, 8)
    ours = speedtrap.accelerate(copy.deepcopy(original))
    for transformed in (
        torch.vmap(ours),
        torch.fx.symbolic_trace(ours),
        torch.export.export(ours, (x,)).module(),
    ):
        assert_near(transformed(x), original(x))


def test_a_weight_that_is_parametrized_later_is_computed_once_a_call():
    ours, calls = speedtrap.accelerate(Parts()), []
    nn.utils.parametrize.register_parametrization(ours.up, "weight", identity := nn.Identity())
    identity.register_forward_hook(lambda *_: calls.append(1))
    ours(torch.ones(8))
    assert calls == [1]


def test_an_error_shows_the_line_that_was_written():
    with pytest.raises(RuntimeError) as caught:
        speedtrap.accelerate(Parts())(torch.ones(3))
    assert "self.up(x) * self.act(self.gate(x))" in "".join(traceback.format_tb(caught.tb))


SOURCE = """
from torch import nn
class Mlp(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.act = nn.Linear(2, 2), nn.ReLU()
    def forward(self, x):
        return self.act(self.layer(x)) + {}
"""


@pytest.mark.parametrize("edited", [SOURCE.format(2), "not ( Python", None])
def test_a_file_that_has_changed_since_its_import_is_not_trusted(edited, tmp_path):
    (path := tmp_path / "mlp.py").write_text(SOURCE.format(1))
    spec = importlib.util.spec_from_file_location("mlp", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    path.write_text(edited) if edited else path.unlink()
    expected, reports = (model := module.Mlp())(x := torch.randn(3, 2)), []
    assert_near(speedtrap.accelerate(model, report=reports.append)(x), expected)
    assert not reports[0].fused and "" in reports[0].left
