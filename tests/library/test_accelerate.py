import contextlib
import copy
import pickle

import numpy
import pytest
import torch
from library.samples import assert_near
from torch import nn
from torch.utils.checkpoint import checkpoint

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
        scale = self.shift + self.weight if self.shift else self.weight
        return x * (x.square().mean(-1, keepdim=True) + self.eps).rsqrt() * scale


class DoublingLinear(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


def test_keeps_state_hooks_outputs_and_gradients(device):
    original, model = small_model().to(device), small_model().to(device)
    state, calls = model.state_dict(keep_vars=True), []
    model[0].register_forward_hook(lambda *_: calls.append(1))
    report = accelerated(model)
    assert report.replaced == {"0": "linear", "1": "rms_norm", "2": "layer_norm", "3": "linear"}
    assert report.left == {}
    after = model.state_dict(keep_vars=True)
    assert [(key, id(x)) for key, x in after.items()] == [(key, id(x)) for key, x in state.items()]

    x = torch.randn(5, 8, device=device)
    y, expected = model(x), original(x)
    assert "Speedtrap" in y.grad_fn.name()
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
        "shifted": ShiftedRMSNorm(2),
        "layer_planes": nn.LayerNorm((2, 8)),
        "doubling": DoublingLinear(8, 8),
        "planes": nn.RMSNorm((2, 8)),
        "wide": nn.Linear(8, 8).double(),
        "attention": nn.MultiheadAttention(8, 2),
        "normed": nn.utils.parametrizations.weight_norm(nn.Linear(8, 8)),
    }
    report = accelerated(nn.ModuleDict(layers))
    assert report.replaced == {"llama": "rms_norm", "gemma": "gemma_rms_norm"}
    assert report.left.keys() >= {
        "shifted",
        "layer_planes",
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


def on_our_kernel(y):
    return "speedtrap" in y.grad_fn.name().lower()


@contextlib.contextmanager
def float32_products(precision):
    torch.set_float32_matmul_precision(precision)
    try:
        yield
    finally:
        torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
def test_float32_stays_with_pytorch_while_tf32_is_allowed(device, compiled):
    layer, x = speedtrap.accelerate(nn.Linear(8, 8).to(device)), torch.randn(5, 8, device=device)
    run = torch.compile(layer, fullgraph=True, backend="eager") if compiled else layer
    assert on_our_kernel(run(x))
    with float32_products("high"):
        assert not on_our_kernel(run(x))
        with torch.autocast(device, torch.bfloat16):
            assert on_our_kernel(run(x))
    assert on_our_kernel(run(x))


@pytest.fixture
def mesh(device, tmp_path):
    from torch import distributed

    backend = "nccl" if device == "cuda" else "gloo"
    store = distributed.FileStore(str(tmp_path / "store"), 1)
    distributed.init_process_group(backend, store=store, rank=0, world_size=1)
    yield distributed.init_device_mesh(device, (1,))
    distributed.destroy_process_group()


def test_weights_that_become_dtensors_go_back_to_pytorch(device, mesh):
    from torch.distributed.tensor import distribute_module, distribute_tensor

    model = nn.Sequential(nn.Linear(8, 8), nn.RMSNorm(8), ShiftedRMSNorm(0)).to(device)
    expected = model(x := torch.randn(5, 8, device=device))
    distribute_module(speedtrap.accelerate(model), mesh)
    y = model(distribute_tensor(x, mesh))
    assert_near(y.full_tensor(), expected)
    y.sum().backward()


class Doubled(torch.Tensor):
    """A weight that, as quantised ones do, has its own way to compute a linear layer."""

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        result = super().__torch_function__(func, types, args, kwargs)
        return 2 * result if func is nn.functional.linear else result


def test_a_weight_that_becomes_a_subclass_computes_in_its_own_way():
    layer = speedtrap.accelerate(nn.Linear(2, 2, bias=False))
    layer.weight = nn.Parameter(torch.eye(2).as_subclass(Doubled))
    assert layer(torch.tensor([[1.0, 2.0]])).tolist() == [[2, 4]]


def test_a_bias_that_broadcasts_goes_back_to_pytorch():
    layer = speedtrap.accelerate(nn.Linear(2, 2))
    layer.weight, layer.bias = nn.Parameter(torch.eye(2)), nn.Parameter(torch.ones(1))
    assert layer(torch.tensor([[1.0, 2.0]])).tolist() == [[2, 3]]


TRANSFORMS = {
    "jvp": lambda model, x: torch.func.jvp(model, (x,), (x + 1,)),
    "vmap": lambda model, x: torch.vmap(model)(x),
    "script": lambda model, x: torch.jit.script(model)(x),
    "trace": lambda model, x: torch.jit.trace(model, x)(x),
    "fx": lambda model, x: torch.fx.symbolic_trace(model)(x),
    "export": lambda model, x: torch.export.export(model, (x,)).module()(x),
    "checkpoint": lambda model, x: torch.autograd.grad(
        checkpoint(model, x, use_reentrant=False).square().sum(), model[0].bias
    ),
}


@pytest.mark.filterwarnings("ignore:.*torch.jit.* is deprecated")
@pytest.mark.parametrize("name", TRANSFORMS)
def test_what_pytorch_could_do_with_the_model_it_still_can(name):
    x, transform = torch.randn(5, 8), TRANSFORMS[name]
    assert_near(transform(speedtrap.accelerate(small_model()), x), transform(small_model(), x))
