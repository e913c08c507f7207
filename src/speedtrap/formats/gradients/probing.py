"""Finds what a problem's own code has gradients of."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from speedtrap.core.errors import UsageError
from speedtrap.core.op import Function, Inputs
from speedtrap.formats.gradients.passes import Differentiable, can_have_gradient, with_leaves
from speedtrap.formats.results import leaves
from speedtrap.torch_internals import tree_leaves


def requiring_gradients(make: Callable[[], Sequence[Any]], device: str) -> list[int]:
    """The inputs that the problem itself creates with `requires_grad`."""

    def made_on(place: str) -> list[Any]:
        with torch.device(place), torch.enable_grad():
            made: list[Any] = tree_leaves([*make()])
            return made

    try:
        values = made_on(device)
    except (RuntimeError, TypeError):  # It takes the CPU for granted.
        values = made_on("cpu")
    return [at for at, x in enumerate(values) if can_have_gradient(x) and x.requires_grad]


def differentiate(
    function: Function, model: nn.Module, inputs: Inputs, marked: list[int], changed: Sequence[int]
) -> Differentiable:
    """Of the inputs that are `marked`, or if none is, of all floats. `changed` counts tensors."""
    values = tree_leaves(inputs)
    tensors = [at for at, x in enumerate(values) if isinstance(x, Tensor)]
    wanted = marked or [at for at, x in enumerate(values) if can_have_gradient(x)]
    in_place = tuple(tensors[at] for at in changed)
    weights = {name: x for name, x in model.named_parameters() if x.requires_grad}
    with torch.enable_grad():
        arguments, found = with_leaves(inputs, wanted, in_place)
        outputs = {at: x for at, x in enumerate(leaves(function(*arguments))) if x.requires_grad}
        if not outputs:
            raise UsageError("no output of the reference has a gradient, so there is none to judge")
        roots, targets = [*outputs.values()], [*found, *weights.values()]
        grads = torch.autograd.grad(
            roots, targets, [*map(torch.ones_like, roots)], allow_unused=True
        )
    reached = {id(x) for x, grad in zip(targets, grads, strict=True) if grad is not None}
    return Differentiable(
        inputs=tuple(at for at, x in zip(wanted, found, strict=True) if id(x) in reached),
        outputs=tuple((at, x.shape, x.dtype) for at, x in outputs.items()),
        weights=tuple((name, x.shape) for name, x in weights.items() if id(x) in reached),
        changed=in_place,
    )
