"""A small cell on a GPU costs what the host spends on it, and a loop calls it with operands of one
form again and again. So each form is validated and packed once."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from speedtrap.ops.rnn_cell.launch import Cell, Function
from speedtrap.ops.rnn_cell.native import ADDRESSES, pack_layout
from speedtrap.toolchains.native import Call

_MOST_FORMS = 256


def _as_given(cell: Cell) -> bool:
    """Whether the operands reach a kernel with no reshaping and no copy."""
    if cell.x.dim() != 2 or not cell.new_hidden.numel():
        return False
    return all(it is None or it.stride(-1) == 1 for it in cell)


def with_shortcut(general: Function, call: Call, suits: Callable[[Cell], bool]) -> Function:
    """`general`, but a form of operands that `suits` goes straight to `call` from then on."""
    known: dict[tuple[Any, ...], tuple[int, int, int, int, bytes]] = {}
    pack = ADDRESSES.pack
    current_device, stream = torch._C._cuda_getDevice, torch._C._cuda_getCurrentRawStream

    def first_call(form: tuple[Any, ...], operands: tuple[Any, ...]) -> tuple[Tensor, Tensor]:
        output, state = general(*operands)
        cell = Cell._make((*operands, output, state))
        if _as_given(cell) and suits(cell):
            if len(known) >= _MOST_FORMS:
                known.clear()
            batch, outputs = output.shape
            known[form] = (state.get_device(), batch, outputs, state.shape[1], pack_layout(cell))
        return output, state

    def rnn_cell(
        x: Tensor,
        hidden: Tensor,
        i2h_weight: Tensor,
        i2h_bias: Tensor | None,
        h2o_weight: Tensor,
        h2o_bias: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        operands = x, hidden, i2h_weight, i2h_bias, h2o_weight, h2o_bias
        try:
            form = tuple(
                [
                    it is None or (it.shape, it.stride(), it.dtype, it.get_device())
                    for it in operands
                ]
            )
        except (AttributeError, RuntimeError):  # No dense tensor: `general` says which.
            return general(*operands)
        plan = known.get(form)
        if plan is None or plan[0] != current_device():
            return first_call(form, operands)
        device, batch, outputs, units, layout = plan
        output, state = x.new_empty(batch, outputs), x.new_empty(batch, units)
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
