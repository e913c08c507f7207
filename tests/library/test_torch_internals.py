"""Each private name of PyTorch still does what speedtrap relies on."""

import torch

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
