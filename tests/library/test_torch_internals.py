"""Each private name of PyTorch still does what speedtrap relies on."""

import torch
from torch.utils.flop_counter import FlopCounterMode

from speedtrap import torch_internals as internals


def test_a_dispatch_mode_sees_each_aten_op():
    seen = []

    class Listing(internals.TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            seen.append(func)
            return func(*args, **(kwargs or {}))

    x = torch.ones(2)
    with Listing():
        x + x
    assert seen == [torch.ops.aten.add.Tensor]


def test_nested_containers_are_flattened_mapped_and_rebuilt():
    nested = (1, {"a": [2.0, "b"]})
    leaves, structure = internals.tree_flatten(nested)
    assert leaves == internals.tree_leaves(nested) == [1, 2.0, "b"]
    assert internals.tree_unflatten(leaves, structure) == nested
    assert internals.tree_map(str, nested) == ("1", {"a": ["2.0", "b"]})
    assert internals.tree_map_only(float, int, nested) == (1, {"a": [2, "b"]})


def test_each_transform_is_noticed():
    asks = (
        internals.are_functorch_transforms_active,
        internals.forward_ad_active,
        internals.is_tracing,
    )
    seen = []

    def look(x):
        seen.append([ask() for ask in asks])
        return x + 1

    x = torch.ones(2)
    look(x)
    torch.vmap(look)(x)
    with torch.autograd.forward_ad.dual_level():
        look(x)
    torch.jit.trace(look, x, check_trace=False)
    assert seen == [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]]


def test_dispatch_modes_can_be_set_aside():
    x = torch.ones(2, 2)
    with FlopCounterMode(display=False) as counter:
        x @ x
        with internals.disable_current_modes():
            x @ x
    assert counter.get_total_flops() == 16


def test_the_precision_of_float32_products_is_read():
    cuda, cpu = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul
    before = cuda.fp32_precision, cpu.fp32_precision
    try:
        cuda.fp32_precision, cpu.fp32_precision = "tf32", "bf16"
        assert [*map(internals.fp32_matmul_precision, ("cuda", "cpu"))] == ["tf32", "bf16"]
    finally:
        cuda.fp32_precision, cpu.fp32_precision = before
