import copy
import pickle

import numpy
import pytest
import torch
from library.samples import assert_near
from torch import nn

import speedtrap


def accelerated(model):
    reports = []
    assert speedtrap.accelerate(model, report=reports.append) is model
    return reports[0]


def small_model():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, 8), nn.RMSNorm(8), nn.LayerNorm(8), nn.Linear(8, 8))
    model[3].weight = model[0].weight
    return model


class ShiftedRMSNorm(nn.Module):
    """Gemma's form when `shift` is 1, and Llama's when it is 0."""

    def __init__(self, shift):
        super().__init__()
        self.weight, self.eps, self.shift = nn.Parameter(torch.randn(8)), 1e-5, shift

    def forward(self, x):
        return (
            x * (x.square().mean(-1, keepdim=True) + self.eps).rsqrt() * (self.shift + self.weight)
        )


class DoublingLinear(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


def test_keeps_state_hooks_outputs_and_gradients(device):
    original, model = small_model().to(device), small_model().to(device)
    state, calls = model.state_dict(keep_vars=True), []
    model[0].register_forward_hook(lambda *_: calls.append(1))
    report = accelerated(model)
    assert report.replaced == {"0": "linear", "1": "rms_norm", "3": "linear"}
    assert report.left == {"2": "there is no kernel for LayerNorm"}
    after = model.state_dict(keep_vars=True)
    assert [(key, id(x)) for key, x in after.items()] == [(key, id(x)) for key, x in state.items()]

    x = torch.randn(5, 8, device=device)
    y, expected = model(x), original(x)
    assert "speedtrap" in y.grad_fn.name()
    assert calls == [1]
    assert_near(y, expected)
    of_ours, of_original = (
        torch.autograd.grad(out.square().sum(), [*it.parameters()])
        for it, out in ((model, y), (original, expected))
    )
    assert_near(of_ours, of_original)


def test_survives_copies_a_second_pass_compilation_and_float64():
    model, x = speedtrap.accelerate(small_model()), torch.randn(5, 8)
    expected = small_model()(x)
    assert accelerated(model) == accelerated(small_model())
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert type(twin[0]) is type(model[0])
        assert twin[0].weight is twin[3].weight is not model[0].weight
        assert_near(twin(x), expected)
    assert_near(torch.compile(model, fullgraph=True, backend="aot_eager")(x), expected)
    assert_near(model.double()(x.double()).float(), expected)


def test_leaves_what_it_would_compute_wrongly():
    layers = {
        "llama": ShiftedRMSNorm(0),
        "gemma": ShiftedRMSNorm(1),
        "doubling": DoublingLinear(8, 8),
        "planes": nn.RMSNorm((2, 8)),
        "wide": nn.Linear(8, 8).double(),
        "attention": nn.MultiheadAttention(8, 2),
        "normed": nn.utils.parametrizations.weight_norm(nn.Linear(8, 8)),
    }
    report = accelerated(nn.ModuleDict(layers))
    assert report.replaced == {"llama": "rms_norm"}
    assert report.left.keys() >= {
        "gemma",
        "doubling",
        "planes",
        "wide",
        "attention.out_proj",
        "normed",
    }


@pytest.mark.parametrize("eps", [1e-5, numpy.float32(1e-5), torch.tensor(1e-5)], ids=repr)
@torch.no_grad()
def test_a_foreign_norm_is_called_as_before(eps):
    norm = ShiftedRMSNorm(0)
    norm.eps = eps
    expected = norm(x=(x := torch.randn(5, 8)))
    assert bool(accelerated(norm).replaced) != torch.is_tensor(eps)
    assert_near(norm(x=x), expected)


@pytest.mark.filterwarnings("ignore:Sparse CSR")
def test_a_weight_that_becomes_sparse_goes_back_to_pytorch():
    layer = speedtrap.accelerate(nn.Linear(2, 2, bias=False))
    layer.weight = nn.Parameter(torch.eye(2).to_sparse_csr())
    assert layer(torch.tensor([[1.0, 2.0]])).tolist() == [[1, 2]]


def test_prints_its_report_and_takes_a_lone_layer(capsys):
    layer = speedtrap.accelerate(nn.Linear(2, 2), report=True)
    assert isinstance(layer, nn.Linear)
    assert "1 Linear on speedtrap.linear" in capsys.readouterr().out
    with pytest.raises(ValueError, match=r"must be a torch\.nn\.Module"):
        speedtrap.accelerate(torch.ones(1))
