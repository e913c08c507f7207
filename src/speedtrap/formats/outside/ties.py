"""Takes any right order of ties from `argmax`, `topk`, `sort` and their kin."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from speedtrap.formats.outside.operators import SELECTIONS
from speedtrap.formats.outside.steps import LoggedStep


class Selection:
    """The indices that a step chose, or the first or last few of them, as an output has them."""

    def __init__(self, step: LoggedStep, indices: Tensor, dim: int) -> None:
        self._values = step.value.flatten() if step.dim is None else step.value
        self._margin = None if step.margin is None else step.margin.reshape(self._values.shape)
        self._stable = bool(step.options.get("stable"))
        self.ordered = bool(step.options.get("sorted", True))
        self.indices, self.dim = indices, dim

    @classmethod
    def behind(cls, output: Tensor, steps: Iterable[LoggedStep]) -> "Selection | None":
        """The selection whose indices the reference returns as this output."""
        for step in (it for it in steps if it.name in SELECTIONS and it.value.dim()):
            dim = step.dim or 0
            shape = [1] if step.dim is None else [*step.value.shape]
            shape[dim] = -1
            indices = step.result.reshape(shape)
            count, rest = divmod(output.numel() * indices.shape[dim], max(indices.numel(), 1))
            if rest or not 0 < count <= indices.shape[dim]:
                continue
            for part in (indices.narrow(dim, 0, count), indices.narrow(dim, -count, count)):
                if torch.equal(part.flatten().double(), output.flatten()):
                    return cls(step, part, dim)
        return None

    def _gather(self, x: Tensor, indices: Tensor) -> Tensor:
        return x.gather(self.dim, indices.clamp(0, x.shape[self.dim] - 1))

    def order_of(self, output: Tensor) -> Tensor:
        """The places to take a kernel's indices from, to have them in the reference's order."""
        indices = output.reshape(self.indices.shape).long()
        ranks = self._gather(self._values, self.indices).argsort(dim=self.dim).argsort(dim=self.dim)
        return self._gather(self._values, indices).argsort(dim=self.dim).gather(self.dim, ranks)

    def right_ones(self, output: Tensor) -> Tensor:
        """Which of a kernel's indices are in range, distinct, and point at a right value."""
        indices = output.reshape(self.indices.shape).long()
        got, wanted = (self._gather(self._values, it) for it in (indices, self.indices))
        right = (got == wanted) & (not self._stable)
        if self._margin is not None:
            margin = self._gather(self._margin, indices) + self._gather(self._margin, self.indices)
            right |= (got - wanted).abs() <= margin
        ordered, places = indices.sort(self.dim)
        first = ordered.narrow(self.dim, 0, 1) - 1
        distinct = right.scatter(self.dim, places, ordered.diff(dim=self.dim, prepend=first) != 0)
        in_range = (indices >= 0) & (indices < self._values.shape[self.dim])
        return (right & distinct & in_range).reshape(output.shape)


def with_the_references_ties(
    outputs: Sequence[Tensor], wanted: Sequence[Tensor], selections: dict[int, Selection]
) -> list[Tensor]:
    """A kernel's outputs, with each right index replaced by the reference's own. `selections` has
    the one behind each output that holds indices."""
    outputs = list(outputs)
    for at, selection in selections.items():
        if not selection.ordered:  # What belongs to each index moves with it.
            order = selection.order_of(outputs[at])
            outputs = [
                x.reshape(order.shape).gather(selection.dim, order).reshape(x.shape)
                if x.shape == wanted[at].shape
                else x
                for x in outputs
            ]
        right = selection.right_ones(outputs[at])
        outputs[at] = torch.where(right, wanted[at].to(outputs[at].dtype), outputs[at])
    return outputs
