"""Connects an op's gradient formula to autograd and to torch.func."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from speedtrap.core.errors import Unsupported
from speedtrap.torch_internals import bare_apply

if TYPE_CHECKING:
    from speedtrap.library.operator import Operator


class Gradient:
    """Each way into autograd passes the op's inputs and then one more argument, which says what
    kernel runs. That binds only the forward pass."""

    def __init__(self, op: Operator[Any]) -> None:
        self._op, self._arity = op, len(op.input_names)

    def setup_context(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        if self._op.only_first_has_gradient:
            ctx.mark_non_differentiable(*output[1:])
        if self._op.only_first_has_gradient or self._op.takes_missing_gradients:
            ctx.set_materialize_grads(False)
        kept = self._op.saved(output, *inputs[:-1])
        ctx.save_for_backward(*[x if isinstance(x, Tensor) else None for x in kept])
        ctx.constants = [None if isinstance(x, Tensor) else x for x in kept]

    def backward(self, ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        pairs = zip(ctx.saved_tensors, ctx.constants, strict=True)
        kept = [constant if x is None else x for x, constant in pairs]
        needs = ctx.needs_input_grad  # The dispatcher drops inputs that are at their default.
        wanted = (*needs, *[False] * self._arity)[: self._arity]
        found = self._op.gradients(wanted, *gradients, *kept)
        chosen = [it if want else None for it, want in zip(found, needs, strict=False)]
        return (*chosen, *[None] * (len(needs) - len(chosen)))

    def direct(self) -> Callable[..., Any]:
        """`f(*inputs, run)`, which records `run(*inputs)` for autograd without the dispatcher."""
        setup_context = self.setup_context

        def forward(ctx: Any, *arguments: Any) -> Any:
            output = arguments[-1](*arguments[:-1])
            setup_context(ctx, arguments, output)
            return output

        return bare_apply(self._function(forward=forward))

    def transformable(self, registered: Callable[..., Any]) -> Callable[..., Any]:
        """`f(*inputs, kernel)`, in the one form that torch.func accepts."""

        def jvp(ctx: Any, *tangents: Any) -> Any:
            name = self._op.name
            raise Unsupported(f"speedtrap.{name} has no forward-mode derivative; use reverse mode")

        function = self._function(
            forward=lambda *inputs: registered(*inputs), setup_context=self.setup_context, jvp=jvp
        )
        function.generate_vmap_rule = True
        apply: Callable[..., Any] = function.apply
        return apply

    def _function(self, **methods: Callable[..., Any]) -> Any:
        """A subclass of `autograd.Function`, named so that a `grad_fn` tells the op."""
        static = {
            name: staticmethod(it) for name, it in {**methods, "backward": self.backward}.items()
        }
        return type(f"Speedtrap{self._op.camel_name}", (torch.autograd.Function,), static)
