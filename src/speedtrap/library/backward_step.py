"""An op's backward pass, where it has kernels of its own."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from speedtrap.core.errors import Unsupported
from speedtrap.library.operator import Operator, Result


class BackwardStep(Operator[Result]):
    """Its `eager` must be differentiable: that is where gradients of higher order come from."""

    announces_fallback = False

    def run(self, *inputs: Any) -> Result:
        """For the op's `gradients`. Autograd leaves gradients on only under `create_graph`."""
        result: Result = (
            self.eager(*inputs) if torch.is_grad_enabled() else self.call(None, *inputs)
        )
        return result

    def gradients(self, wanted: Sequence[bool], *values: Any) -> Sequence[Tensor | None]:
        raise Unsupported(f"speedtrap.{self.name} has no gradient: differentiate its op twice")
