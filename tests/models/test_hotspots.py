"""From a model to its slow parts, and back with a kernel."""

import pytest
import torch
from library.samples import assert_near
from models.families import make, pair, tokens
from torch import nn

import speedtrap
from speedtrap.workflows.models import hotspots
from speedtrap.workflows.models.own_times import own_times


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(8))

    def forward(self, x, power=1):
        return (x * self.scale).tanh() ** power


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.layer = nn.Embedding(1000, 8), nn.Linear(8, 8, bias=False)
        self.first, self.second = Scaled(), Scaled()

    def forward(self, ids):
        x = self.layer(self.table(ids))
        return self.first(x, power=2) + self.second(x, power=2)


def test_parts_have_their_own_work_and_time(device):
    found = speedtrap.hotspots(Model().to(device), torch.arange(5, device=device))
    rows = 5 * 8 * 4
    assert {it.kind: (it.names, it.flops, it.bytes) for it in found} == {
        "Model": ([""], 0, 3 * rows),
        "Embedding": (["table"], 0, 2 * rows + 5 * 8),
        "Linear": (["layer"], 2 * 5 * 8 * 8, 2 * rows + 8 * 8 * 4),
        "Scaled": (["first", "second"], 0, 2 * (2 * rows + 8 * 4)),
    }
    assert sum(it.share for it in found) == pytest.approx(1) and all(it.time_us > 0 for it in found)
    assert all(word in repr(found) for word in (found.card, "Scaled", "5x8"))


@torch.no_grad()
def test_it_sees_an_accelerated_model_as_it_runs():
    original, ours = pair("llama")
    parts = [
        {(it.kind, it.shapes): it for it in speedtrap.hotspots(m, tokens(1, 4))}
        for m in (ours, original)
    ]
    assert parts[0]["LlamaMLP", "1x4x32"].flops == 2 * (2 * 4 * 32 * 96)
    assert parts[1]["LlamaMLP", "1x4x32"].flops == 0
    assert "DynamicCache" in parts[0]["LlamaAttention", "1x4x32"].note


def event(category, name, start, length, correlation=None):
    return {
        "cat": category,
        "name": name,
        "ts": start,
        "dur": length,
        "args": {"correlation": correlation},
    }


def test_a_kernels_time_goes_to_the_range_that_launched_it():
    events = [
        event("user_annotation", "part outer", 0, 100),
        event("user_annotation", "part inner", 10, 20),
        event("user_annotation", "other", 12, 5),
        *(event("cuda_driver", "launch", at, 1, at) for at in (5, 13, 40, 150)),
        event("kernel", "a", 200, 10, 5),
        event("kernel", "starts early", 204, 26, 13),
        event("gpu_memcpy", "b", 240, 3, 40),
        event("kernel", "outside", 250, 9, 150),
    ]
    assert own_times(events, "part", on_gpu=True) == {"part outer": 13, "part inner": 20}
    assert own_times(events[:3], "part", on_gpu=False) == {"part outer": 80, "part inner": 20}


def test_slow_parts_become_problems_and_no_file_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(hotspots, "_SLOW_SHARE", 0)
    (tmp_path / "LlamaMLP_1x4x32.py").write_text("mine")
    model = speedtrap.accelerate(make("llama"))
    found = {it.kind: it.problem for it in speedtrap.hotspots(model, tokens(1, 4), out=tmp_path)}
    assert (tmp_path / "LlamaMLP_1x4x32.py").read_text() == "mine" and found[
        "LlamaAttention"
    ] is None

    def mlp(x, gate, up, down):
        return (torch.nn.functional.silu(x @ gate.T) * (x @ up.T)) @ down.T

    assert speedtrap.check(mlp, problem=found["LlamaMLP"], device="cpu")


def right(x, scale):
    return (x * scale).tanh().square()


def test_a_kernel_is_judged_once_for_each_shape_and_then_runs(monkeypatch):
    model, judged = Model(), []
    expected = model(ids := torch.arange(5))
    monkeypatch.setattr(
        "speedtrap.workflows.check.check", lambda *_, **it: judged.append(it) or True
    )
    speedtrap.accelerate(model, kernels={Scaled: lambda x, scale: 2 * right(x, scale)})
    assert_near(
        [model(ids), model(ids), model(ids[:3])], [2 * expected, 2 * expected, 2 * expected[:3]]
    )
    assert [it["backward"] for it in judged] == [True, True]


def test_a_file_is_put_in_and_a_wrong_kernel_is_refused(kernel_file):
    model, ids = Model(), torch.arange(5)
    file = kernel_file("def kernel(x, scale):\n    return (x * scale).tanh().square()")
    expected = model(ids)
    with torch.no_grad():
        assert_near(speedtrap.accelerate(model, kernels={"first": file})(ids), expected)
    # With the weights that the model has now, this is the same function but for its gradient.
    speedtrap.accelerate(model, kernels={"Scaled": lambda x, scale: x.tanh().square()})
    with pytest.raises(speedtrap.SpeedtrapError, match="the kernel for Scaled"):
        model(ids)


@pytest.mark.parametrize(
    ("kernels", "cause"),
    [
        ({"Scalde": right}, "did you mean 'Scaled'"),
        ({"first": "absent.py"}, "function or a file"),
        ([right], "must map"),
    ],
)
def test_bad_kernels_are_named(kernels, cause):
    with pytest.raises(ValueError, match=cause):
        speedtrap.accelerate(Model(), kernels=kernels)


@pytest.mark.parametrize("shared", ["weight", "layer"])
def test_a_tied_weight_is_one_argument_of_the_kernel(shared):
    first, second = nn.Linear(8, 8, bias=False), nn.Linear(8, 8, bias=False)
    second.weight = first.weight
    model, x = nn.Sequential(first, first if shared == "layer" else second), torch.randn(5, 8)
    with torch.no_grad():
        expected = model(x)
        speedtrap.accelerate(model, kernels={"": lambda x, weight: x @ weight.T @ weight.T})
        assert_near(model(x), expected)
