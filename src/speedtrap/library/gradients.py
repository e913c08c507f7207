"""Connects an op's gradient formula to autograd and to torch.func."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from speedtrap.core.errors import Unsupported


@dataclass(frozen=True)
class Gradient:
    formula: Callable[..., Sequence[Tensor | None]]
    """`formula(wanted, *output_gradients, *kept)` gives the gradients of the inputs, in order.
    `wanted` says which of them autograd needs; any left off the end are None."""
    keep: Callable[..., Sequence[Any]] = lambda output, *inputs: inputs
    """`keep(output, *inputs)` picks what the formula reads. Tensors stay alive until then."""

    def setup_context(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        inputs = inputs[:-1]  # The kernel's name binds only the forward pass.
        kept = self.keep(output, *inputs)
        ctx.save_for_backward(*(x if isinstance(x, Tensor) else None for x in kept))
        ctx.constants = [None if isinstance(x, Tensor) else x for x in kept]
        ctx.arity = len(inputs)

    def backward(self, ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        pairs = zip(ctx.saved_tensors, ctx.constants, strict=True)
        kept = [constant if x is None else x for x, constant in pairs]
        given = len(ctx.needs_input_grad)  # The dispatcher drops inputs that are at their default.
        wanted = (*ctx.needs_input_grad, *[False] * ctx.arity)[: ctx.arity]
        # A few of PyTorch's formulas hand on zeros that have no memory behind them.
        gradients = tuple(g.new_zeros(g.shape) if g._is_zerotensor() else g for g in gradients)
        found = self.formula(wanted, *gradients, *kept)
        return (*(g if want else None for g, want in zip(found, wanted)), *[None] * given)[:given]  # noqa: B905


def transformable(name: str, op: Callable[..., Any], gradient: Gradient) -> Callable[..., Any]:
    """The op as `f(*inputs, kernel)`, in the one form that torch.func accepts."""

    class Transformable(torch.autograd.Function):
        generate_vmap_rule = True
        backward = staticmethod(gradient.backward)

        @staticmethod
        def forward(*inputs: Any) -> Any:
            return op(*inputs)

        @staticmethod
        def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
            gradient.setup_context(ctx, inputs, output)

        @staticmethod
        def jvp(ctx: Any, *tangents: Any) -> Any:
            raise Unsupported(f"speedtrap.{name} has no forward-mode derivative; use reverse mode")

    return Transformable.apply
