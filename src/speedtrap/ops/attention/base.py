"""What attention, packed_attention and paged_attention share as ops."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from speedtrap.core.case import Case
from speedtrap.core.dtypes import FULL_PRECISION, ITEM_SIZE
from speedtrap.core.op import Inputs, Reference
from speedtrap.library import autocast
from speedtrap.library.op import LibraryOp
from speedtrap.library.operator import Operator
from speedtrap.library.steps import Steps
from speedtrap.library.tensor_spec import TensorSpec
from speedtrap.ops.attention import cases, plain
from speedtrap.ops.attention.call import Call, batch_as_packed, check_heads, packed_as_batch
from speedtrap.ops.attention.cuda.declare import NAME
from speedtrap.ops.attention.cuda.launch import prepare_forward
from speedtrap.ops.attention.fields import call_fields
from speedtrap.ops.attention.reference import attention_reference, unfused
from speedtrap.ops.attention.training import (
    BACKWARD,
    WITH_LSE,
    check_call,
    gradients_anew,
    inputs_of,
)
from speedtrap.toolchains.native import Binary


def keeps_lse(kernel: str | None, *tensors: object) -> bool:
    """Whether a call should run the forward pass that also gives what the backward pass needs."""
    if kernel not in (None, NAME) or not torch.is_grad_enabled():
        return False
    if not all(isinstance(x, Tensor) and x.is_cuda for x in tensors):
        return False
    return any(isinstance(x, Tensor) and x.requires_grad for x in tensors)


class AttentionOp(LibraryOp[Tensor]):
    """A case's `queries` and `keys` are those of its longest sequence."""

    autocast = autocast.narrow
    laid_out_like = {"out": "q"}  # noqa: RUF012
    dims = ("batch", "heads", "key_heads", "queries", "keys", "size")
    options: tuple[str, ...] = ("causal", "scale", "window", "softcap", "lengths")
    layouts = cases.LAYOUTS
    is_packed = False
    batch_invariant_on = ("cpu", "cuda")
    backward_work = 2.5

    @abstractmethod
    def as_call(self, *inputs: Any) -> Call[Any]:
        """For inputs that are tensors, or their `TensorSpec`."""

    def check_more(self, *inputs: Any) -> None:
        check_call(self.as_call(*inputs))

    def eager(self, *inputs: Any) -> Tensor:
        plain.check_bounds(call := self.as_call(*inputs))
        with torch.autocast(call.q.device.type, enabled=False):
            return self._as_result(plain.attend(call))

    def _as_result(self, x: Tensor) -> Tensor:
        return batch_as_packed(x) if self.is_packed else x

    def gradients(self, wanted: Sequence[bool], *values: Any) -> Sequence[Tensor | None]:
        grad, *inputs = values
        grad = packed_as_batch(grad) if self.is_packed else grad
        return [self._as_result(x) for x in gradients_anew(self.as_call(*inputs), grad)]

    def _for_gradients(self, *inputs: Any, rounds: bool = False) -> Tensor:
        return self._as_result(plain.for_gradients(self.as_call(*inputs), rounds))

    def exact_function(self) -> Callable[..., Tensor]:
        return self._for_gradients

    def gradient_peer(self) -> Callable[..., Tensor]:
        """Not PyTorch's own: where no fused kernel takes a call, that works in fp32 throughout."""
        return partial(self._for_gradients, rounds=True)

    def own_steps(self) -> list[Operator[Any]]:
        return [BACKWARD]

    def multiply_adds(self, output: Tensor, *inputs: Any) -> int:
        return WITH_LSE.multiply_adds(output, *inputs_of(self.as_call(*inputs)))

    def _spec_call(self, operands: Sequence[Any]) -> tuple[Call[TensorSpec], TensorSpec]:
        call, out = self.as_call(*operands[:-1]), operands[-1]
        return call, packed_as_batch(out) if self.is_packed else out

    def prepare_hopper(self, steps: Steps, *operands: Any) -> None:
        prepare_forward(steps, *self._spec_call(operands))

    def prepare_native(self, binary: Binary, steps: Steps, *operands: Any) -> None:
        call, out = self._spec_call(operands)
        if call.has_bounds:
            steps.call(lambda *inputs: plain.check_bounds(self.as_call(*inputs)), *operands[:-1])
        if call.has_no_pairs:
            steps.zero(out)
        else:
            steps.run(binary, self.args, **call_fields(steps, call, out))

    def case(self, sizes: Sequence[int], dtype: str, **fields: Any) -> Case:
        case = super().case(sizes, dtype, **fields)
        check_heads(case.shape["heads"], case.shape["key_heads"])
        return case.but(options=cases.parsed_options(case.options))

    def takes(self, case: Case, device: str) -> bool:
        heads, key_heads = case.sizes("heads", "key_heads")
        return heads == 0 or (key_heads > 0 and heads % key_heads == 0)

    def reference(self, case: Case, inputs: Inputs) -> list[Reference]:
        return [attention_reference(self.as_call(*inputs))]

    def peer(self, inputs: Inputs, precision: str) -> Tensor:
        call = self.as_call(*inputs)
        if precision != FULL_PRECISION and call.q.dtype == torch.float32:
            narrow = (
                torch.bfloat16 if precision == "bf16" else torch.float16
            )  # As many bits as TF32.
            call = replace(call, **{it: getattr(call, it).to(narrow).float() for it in "qkv"})
        return self._as_result(unfused(call))

    def check_cases(self, dtype: str, device: str) -> list[Case]:
        return cases.check_cases(self.case, dtype, device)

    def probes(self, case: Case) -> list[Case]:
        return [case, case.but(distribution="peaked")]

    def neighbours(self, case: Case) -> list[Case]:
        others = (
            case.but(distribution=it) for it in cases.DISTRIBUTIONS if it != case.distribution
        )
        shapes = (
            case.shape | {it: max(1, case.shape[it] + step) for it in ("queries", "keys")}
            for step in (-1, 9)
        )
        return [case, *others, *(case.but(shape=it) for it in shapes)]

    def flops(self, case: Case) -> int:
        """Of the pairs of a query and a key that it sees."""
        return 4 * case.shape["heads"] * case.shape["size"] * cases.seen(case, self.is_packed).pairs

    def bytes(self, case: Case) -> int:
        heads, key_heads, size = case.sizes("heads", "key_heads", "size")
        seen = cases.seen(case, self.is_packed)
        return 2 * (heads * seen.queries + key_heads * seen.keys) * size * ITEM_SIZE[case.dtype]
