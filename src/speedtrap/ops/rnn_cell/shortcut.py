"""A small cell on a GPU costs what the host spends on it, and a loop calls it with operands of one
form again and again. So each form is validated and packed once."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from speedtrap.ops.hot_path import empty_on_gpu, form_test, never
from speedtrap.ops.rnn_cell.launch import Cell, Function
from speedtrap.ops.rnn_cell.native import ADDRESSES, pack_layout
from speedtrap.toolchains.native import Call

Operands = tuple[Any, ...]

_MOST_FORMS = 256


class _Plan(NamedTuple):
    fits: Callable[..., bool]
    device: int
    output: tuple[Any, ...]
    """Shape, strides and dtype, as for `state`."""
    state: tuple[Any, ...]
    layout: bytes


def _as_given(cell: Cell) -> bool:
    """Whether the operands reach a kernel with no reshaping and no copy."""
    if cell.x.dim() != 2 or not cell.new_hidden.numel():
        return False
    return all(it is None or it.stride(-1) == 1 for it in cell)


def _form(operands: Operands) -> tuple[Any, ...]:
    return tuple(
        [it is None or (it.shape, it.stride(), it.dtype, it.get_device()) for it in operands]
    )


def with_shortcut(general: Function, call: Call, suits: Callable[[Cell], bool]) -> Function:
    """`general`, but a form of operands that `suits` goes straight to `call` from then on."""
    known: dict[tuple[Any, ...], _Plan] = {}
    latest = _Plan(never, -1, (), (), b"")
    pack = ADDRESSES.pack
    current_device, stream = torch._C._cuda_getDevice, torch._C._cuda_getCurrentRawStream

    def first_call(form: tuple[Any, ...], operands: Operands) -> tuple[Tensor, Tensor]:
        results = general(*operands)
        cell = Cell._make((*operands, *results))
        if _as_given(cell) and suits(cell):
            if len(known) >= _MOST_FORMS:
                known.clear()
            output, state = ((tuple(it.shape), it.stride(), it.dtype) for it in results)
            device = cell.x.get_device()
            known[form] = _Plan(form_test(operands), device, output, state, pack_layout(cell))
        return results

    def rnn_cell(
        x: Tensor,
        hidden: Tensor,
        i2h_weight: Tensor,
        i2h_bias: Tensor | None,
        h2o_weight: Tensor,
        h2o_bias: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        nonlocal latest
        operands = x, hidden, i2h_weight, i2h_bias, h2o_weight, h2o_bias
        fits, device, output_form, state_form, layout = latest
        if not fits(*operands):
            try:
                form = _form(operands)
            except (AttributeError, RuntimeError):  # No dense tensor: `general` says which.
                return general(*operands)
            if (plan := known.get(form)) is None:
                return first_call(form, operands)
            _, device, output_form, state_form, layout = latest = plan
        if device != current_device():
            return general(*operands)
        output, state = empty_on_gpu(*output_form), empty_on_gpu(*state_form)
        addresses = pack(
            x.data_ptr(),
            hidden.data_ptr(),
            i2h_weight.data_ptr(),
            0 if i2h_bias is None else i2h_bias.data_ptr(),
            h2o_weight.data_ptr(),
            0 if h2o_bias is None else h2o_bias.data_ptr(),
            output.data_ptr(),
            state.data_ptr(),
            stream(device),
        )
        call(addresses + layout)
        return output, state

    return rnn_cell
