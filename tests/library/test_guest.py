"""An accelerated model works wherever the plain one does."""

import copy
import subprocess
import sys
from contextlib import nullcontext

import pytest
import torch
from torch import distributed, nn
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

import speedtrap
from speedtrap.core.errors import UsageError


@pytest.fixture
def models(device):
    plain = nn.Sequential(nn.Linear(16, 32), nn.RMSNorm(32), nn.Linear(32, 8)).to(device)
    ours = copy.deepcopy(plain)
    speedtrap.accelerate(ours)
    assert type(ours[0]) is not nn.Linear or "forward" in vars(ours[0])
    return plain, ours, torch.randn(4, 16, device=device)


def test_flops_are_counted_forward_and_backward(models):
    *both, x = models
    totals = []
    for model in both:
        with FlopCounterMode(display=False) as counter:
            model(x).sum().backward()
        totals.append(counter.get_total_flops())
    assert totals[0] == totals[1] > 0


def test_a_vectorized_jacobian(models):
    *both, x = models
    assert_close(*(torch.autograd.functional.jacobian(it, x, vectorize=True) for it in both))


@pytest.mark.filterwarnings("ignore:Mismatch dtype")
def test_a_norm_whose_weight_has_another_dtype(models):
    *both, _ = models
    x = torch.randn(4, 32).to(both[0][1].weight.device, torch.bfloat16)
    assert_close(*(it[1](x) for it in both))


def test_weights_that_become_dtensors(models, device, tmp_path):
    from torch.distributed.tensor import Replicate, distribute_module, distribute_tensor

    plain, ours, x = models
    store = distributed.FileStore(str(tmp_path / "store"), 1)
    backend = "nccl" if device == "cuda" else "gloo"
    distributed.init_process_group(backend, store=store, rank=0, world_size=1)
    try:
        mesh = distributed.init_device_mesh(device, (1,))
        output = distribute_module(ours, mesh)(distribute_tensor(x, mesh, [Replicate()]))
        output.sum().backward()
        plain(x).sum().backward()
        assert_close(output.to_local(), plain(x))
        assert_close(ours[0].weight.grad.to_local(), plain[0].weight.grad)
    finally:
        distributed.destroy_process_group()


def test_autocast_casts_a_weight_once_for_all_its_uses(models, device):
    _, ours, x = models
    casts = []

    class Counting(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            if func is torch.ops.aten._to_copy.default and args[0].shape == (32, 16):
                casts.append(func)
            return func(*args, **(kwargs or {}))

    with torch.autocast(device, torch.bfloat16):
        first, second = (ours[0](x) for _ in range(2))
        with Counting():
            ours[0](x)
    casts_of_weight = [it.grad_fn.next_functions[1][0] for it in (first, second)]
    assert casts == [] and casts_of_weight[0] is casts_of_weight[1]


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("how", ["leave", "clear", "disable"])
def test_a_cast_weight_never_outlives_autocasts_own(device, mode, how):
    weight, x = nn.Parameter(torch.ones(8, 8, device=device)), torch.ones(1, 8, device=device)
    outputs = []  # Their graphs keep the earlier casts alive.
    with mode(), nullcontext() if how == "leave" else torch.autocast(device, torch.bfloat16):
        for _ in range(3):
            with torch.autocast(device, torch.bfloat16, cache_enabled=how != "disable"):
                outputs.append(speedtrap.linear(x, weight))
            weight.data.add_(1)
            if how == "clear":
                torch.clear_autocast_cache()
    assert [it[0, 0].item() for it in outputs] == [8, 16, 24]


def test_a_weight_first_cast_without_grad_still_gets_its_gradient(models, device):
    _, ours, x = models
    with torch.autocast(device, torch.bfloat16):
        with torch.no_grad():
            ours[0](x)
        ours[0](x).sum().backward()
    assert ours[0].weight.grad.any()


@pytest.mark.filterwarnings("ignore:Mismatch dtype")
def test_rms_norm_under_autocast_reaches_our_kernel(models, device):
    plain, ours, x = models
    with torch.autocast(device, torch.bfloat16):
        hidden = plain[0](x)
        expected, found = plain[1](hidden), ours[1](hidden)
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            ours[1](hidden)
    assert_close(found, expected)
    assert not {"aten::rms_norm", "aten::_fused_rms_norm"} & {it.name for it in profile.events()}


def test_freed_storage_is_an_error_also_for_a_known_signature(device):
    x, freed = torch.ones(4, 8, device=device), torch.ones(4, 8, device=device)
    speedtrap.add(x, freed)
    freed.untyped_storage().resize_(0)
    for a, b in ((x, freed), (x[0], freed)):
        with pytest.raises(UsageError, match="b has no data"):
            speedtrap.add(a, b)


@pytest.mark.hopper
def test_float32_is_left_to_pytorch_where_the_user_allows_tf32(monkeypatch):
    layer, x = nn.Linear(1024, 1024).cuda(), torch.randn(1024, 1024, device="cuda")
    speedtrap.accelerate(model := nn.Sequential(copy.deepcopy(layer)))
    monkeypatch.setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32")
    assert torch.equal(model(x), layer(x))


@pytest.mark.hopper
@torch.no_grad()
def test_a_large_layer_runs_on_our_tf32_kernel_only_where_the_user_allows_tf32(monkeypatch):
    rows = 128 * (torch.cuda.get_device_properties(0).multi_processor_count // 2 * 2)
    layer, x = nn.Linear(4096, 256).cuda(), torch.randn(rows, 4096, device="cuda")
    speedtrap.accelerate(model := nn.Sequential(layer))
    for precision, kernel in (("ieee", "hopper"), ("tf32", "hopper_tf32")):
        monkeypatch.setattr(torch.backends.cuda.matmul, "fp32_precision", precision)
        assert torch.equal(model(x), speedtrap.linear(x, layer.weight, layer.bias, kernel=kernel))


@pytest.mark.hopper
@pytest.mark.parametrize("multiprocessors", [8, 16])
def test_ops_run_in_a_green_context_and_leave_it_current(multiprocessors):
    program = f"""
import torch, speedtrap
from cuda.bindings.driver import cuCtxGetCurrent
from torch.cuda.green_contexts import GreenContext
a, rows = torch.randint(-1, 2, (1280, 1280)).cuda().bfloat16(), torch.randn(4, 500_000).cuda()
calls = [(a, a), (a[:8], a.T), (a[:256], a), (a.float(), a.float())]
speedtrap.matmul(a, a)  # Planned for the whole card.
torch.cuda.synchronize()
green = GreenContext.create(num_sms={multiprocessors}, device_id=0)
green.set_context()
context = int(cuCtxGetCurrent()[1])
for x, y in calls:
    assert torch.equal(speedtrap.matmul(x, y, kernel="hopper"), (x.float() @ y.float()).to(x.dtype))
torch.testing.assert_close(speedtrap.softmax(rows, kernel="cuda_rows"), rows.softmax(-1))
assert int(cuCtxGetCurrent()[1]) == context
"""
    subprocess.run([sys.executable, "-c", program], check=True)
