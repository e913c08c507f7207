"""Runs a function under autograd: its forward pass alone, or that and then its backward pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from speedtrap.core.case import BACKWARD, Case
from speedtrap.core.op import Function
from speedtrap.formats.results import leaves
from speedtrap.ops.inputs import arrange
from speedtrap.torch_internals import tree_flatten, tree_unflatten

UPSTREAM_LAYOUTS = ("transposed", "stepped", "broadcast")
"""Besides the dense one. The last is what `sum().backward()` gives, but with random values."""


@dataclass(frozen=True)
class Differentiable:
    """What the reference has gradients of. Inputs are counted through any nesting."""

    inputs: tuple[int, ...]
    outputs: tuple[tuple[int, torch.Size, torch.dtype], ...]
    weights: tuple[tuple[str, torch.Size], ...] = ()
    changed: tuple[int, ...] = ()
    """The inputs that it changes in place, which autograd does not allow of a leaf."""

    def names(self, of_arguments: Sequence[str], inputs: Sequence[Any]) -> list[str]:
        """Of the gradients, in order."""
        owners = [at for at, x in enumerate(inputs) for _ in tree_flatten(x)[0]]
        known = dict(enumerate(f"`{it}`" for it in of_arguments))
        named = [known.get(owners[at], f"input {owners[at]}") for at in self.inputs]
        weights = (f"the weight `{name}`" for name, _ in self.weights)
        return [f"the gradient of {it}" for it in (*named, *weights)]

    def upstream(self, case: Case, seed: int, device: str) -> list[Tensor]:
        """A random gradient for each output. That of a scalar is never near 0 or 1."""
        generator, made = torch.Generator(device).manual_seed(seed ^ 0x5DEECE66D), []
        for _, shape, dtype in self.outputs:
            x = torch.randn(shape, generator=generator, device=device)
            x = (x + 1.5 * x.sign() if x.numel() == 1 else x).to(dtype)
            fits = case.upstream and x.dim() >= (1 if case.upstream == "stepped" else 2)
            made.append(arrange(x, case.upstream) if fits else x)
        return made


def can_have_gradient(x: Any) -> bool:
    return isinstance(x, Tensor) and x.is_floating_point() and x.itemsize > 1


def with_leaves(
    inputs: Sequence[Any], wanted: Sequence[int], changed: Sequence[int] = ()
) -> tuple[Any, list[Tensor]]:
    """The inputs with those that are `wanted` made leaves of a new graph; and those leaves."""
    values, nesting = tree_flatten(inputs)
    found = [values[at].detach().requires_grad_() for at in wanted]
    for at, x in zip(wanted, found, strict=True):
        values[at] = x.clone() if at in changed else x
    return tree_unflatten(values, nesting), found


class Passes:
    """For a backward case, the last input is the list of upstream gradients."""

    def __init__(
        self, function: Function, wanted: Differentiable, weights: Sequence[Tensor] = ()
    ) -> None:
        self._function, self._wanted, self._weights = function, wanted, weights

    def _run(self, inputs: Sequence[Any]) -> tuple[list[Any], list[Tensor]]:
        with torch.enable_grad():
            arguments, found = with_leaves(inputs, self._wanted.inputs, self._wanted.changed)
            return leaves(self._function(*arguments)), found

    def forward(self, *inputs: Any) -> list[Any]:
        return [x.detach() if type(x) is Tensor else x for x in self._run(inputs)[0]]

    def __call__(self, *inputs: Any) -> list[Tensor]:
        return self.timed(*self.untimed(*inputs))

    def untimed(self, *inputs: Any) -> tuple[Any, ...]:
        """The forward pass, which never sees the upstream gradients."""
        return (*self._run(inputs[:-1]), inputs[-1])

    def timed(
        self, outputs: list[Any], inputs: list[Tensor], upstream: list[Tensor]
    ) -> list[Tensor]:
        """A gradient that is missing counts as zeros."""
        pairs = [
            (outputs[at], grad)
            for (at, _, _), grad in zip(self._wanted.outputs, upstream, strict=True)
            if outputs[at].requires_grad
        ]
        targets = [*inputs, *self._weights]
        asked, found = [x for x in targets if x.requires_grad and pairs], {}
        if asked:
            roots, grads = zip(*pairs, strict=True)
            with torch.autograd.set_multithreading_enabled(False):
                found = dict(
                    zip(
                        asked,
                        torch.autograd.grad(roots, asked, grads, allow_unused=True),
                        strict=True,
                    )
                )
        dense = (found.get(x) for x in targets)
        return [
            torch.zeros_like(x) if grad is None else grad.to_dense() if grad.is_sparse else grad
            for x, grad in zip(targets, dense, strict=True)
        ]

    def for_case(self, case: Case) -> Function:
        return self if case.direction == BACKWARD else self.forward
