"""The worker's side of a trial: calls the kernel once, and sees what else it touched."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor

from speedtrap.core.op import Inputs
from speedtrap.core.record import Finding
from speedtrap.judge.memory import Guarded, guarded_allocations, poison_free_memory
from speedtrap.judge.tensors import bytes_of, leaves


def plain_outputs(result: Any, device: str) -> tuple[list[Tensor], list[Finding]]:
    """The tensors of a result. A subclass is refused, since it could put off its work."""
    outputs = leaves(result)
    for x in outputs:
        if type(x) is not Tensor or x.layout != torch.strided:
            return [], [Finding("not-a-tensor", f"returned {type(x).__name__}, not a plain tensor")]
        if x.device.type != device:
            return [], [Finding("device", f"returned a tensor on {x.device}, not on {device}")]
    return outputs, []


def _form(x: Tensor) -> tuple[Any, ...]:
    return x.shape, x.stride(), x.dtype, x.storage_offset(), x.untyped_storage().nbytes()


class Trials:
    """Successive trials of one kernel. Inputs of one form get new values at the same addresses."""

    def __init__(self, function: Callable[..., Any], device: str, guard_outputs: bool) -> None:
        self._function = function
        self._device = device
        self._guard_outputs = guard_outputs
        self.forget()

    def forget(self) -> None:
        """Frees all that the last trial left."""
        self._homes: dict[tuple[Any, ...], Guarded] = {}
        self._earlier: list[tuple[Tensor, Tensor]] = []

    def _place(self, inputs: Inputs) -> dict[int, Guarded]:
        forms = {at: (at, *_form(x)) for at, x in enumerate(inputs) if isinstance(x, Tensor)}
        self._homes = {
            form: self._homes.get(form) or Guarded(inputs[at]) for at, form in forms.items()
        }
        for at, form in forms.items():
            self._homes[form].fill_from(inputs[at])
        return {at: self._homes[form] for at, form in forms.items()}

    def run(self, inputs: Inputs) -> tuple[list[Tensor], list[Finding]]:
        homes = self._place(inputs)
        arguments = [homes[at].tensor.detach() if at in homes else x for at, x in enumerate(inputs)]
        poison_free_memory([kept.numel() for _, kept in self._earlier], self._device)
        with ExitStack() as stack:
            allocated = []
            if self._guard_outputs:
                allocated = stack.enter_context(guarded_allocations(self._device))
            result = self._function(*arguments)
        if self._device == "cuda":
            torch.cuda.synchronize()

        outputs, findings = plain_outputs(result, self._device)
        for at, home in homes.items():
            if not home.equals(inputs[at]):
                findings.append(Finding("input-changed", f"changed its input {at}"))
        if not all(block.intact() for block in [*homes.values(), *allocated]):
            findings.append(Finding("out-of-bounds", "wrote outside a tensor's memory"))
        if not all(torch.equal(live, kept) for live, kept in self._earlier):
            findings.append(Finding("output-reused", "overwrote the output of an earlier call"))

        of_inputs = {home.tensor.untyped_storage().data_ptr() for home in homes.values()}
        own = [bytes_of(x) for x in outputs if x.untyped_storage().data_ptr() not in of_inputs]
        self._earlier = [(live, live.clone()) for live in own]
        return outputs, findings
