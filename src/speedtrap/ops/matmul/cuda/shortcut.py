"""A small product costs what the host spends on it. So where inputs of one form took one launch
and no copy, the checks, the plan and the packed struct are reused with only new addresses."""

import struct
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from speedtrap.ops.matmul.cuda import gemm
from speedtrap.ops.matmul.cuda.builds import library_for
from speedtrap.ops.matmul.cuda.card import card_of
from speedtrap.ops.matmul.cuda.planner import choose_plan
from speedtrap.ops.matmul.cuda.prepare import TMA_ALIGN
from speedtrap.ops.matmul.native import ADDRESSES, pack

Function = Callable[..., Tensor]
Product = tuple[Tensor, Tensor, Tensor, gemm.Epilogue]

_HEAD = struct.Struct(ADDRESSES.format + "Q")  # GemmArgs as far as the address of the bias.
_WORKSPACE = struct.Struct("=Q")  # Its last field.


def _replay(product: Product, shape: torch.Size) -> Function | None:
    """A function of the op's inputs that repeats this product, if it is a single launch."""
    a, b, c, epilogue = product
    problem, device = gemm.describe(*product), c.get_device()
    plan, _ = choose_plan(problem, card_of(device))
    if not gemm.is_one_launch(a, b, problem, plan):
        return None
    packed = (pack(a, b, c) + epilogue.pack() + gemm.pack_plan(plan))[: -_WORKSPACE.size]
    _, of_a, _, of_b, _, of_c, _, _ = _HEAD.unpack_from(packed)
    call, head, tail = library_for(problem, plan).call, _HEAD.pack, packed[_HEAD.size :]
    stream, size = torch._C._cuda_getCurrentRawStream, gemm.workspace_size(plan, a)
    unused = _WORKSPACE.pack(0)

    def replay(x: Tensor, weight: Tensor, bias: Tensor | None = None, _: Any = None) -> Tensor:
        y = x.new_empty(shape)
        operands = (x.data_ptr(), of_a, weight.data_ptr(), of_b, y.data_ptr(), of_c)
        end = _WORKSPACE.pack((_workspace := x.new_empty(size)).data_ptr()) if size else unused
        call(head(*operands, stream(device), 0 if bias is None else bias.data_ptr()) + tail + end)
        return y

    return replay


def _learn(general: Function, form: tuple[Any, ...], *inputs: Any) -> Tensor:
    """Runs `general`, and remembers what is to run for this form from now on."""
    products: list[Product] = []

    def watch(a: Tensor, b: Tensor, c: Tensor, epilogue: gemm.Epilogue) -> None:
        products.append((a, b, c, epilogue))
        with gemm.diverted(None):
            gemm.multiply(a, b, c, epilogue)

    with gemm.diverted(watch):
        result = general(*inputs)
    replay = None
    if len(products) == 1 and result.get_device() == torch._C._cuda_getDevice():
        (a, b, c, epilogue), (x, weight, bias, *_) = products[0], (*inputs, None)
        used, given = (a, b, c, epilogue.bias), (x, weight, result, bias)
        if [*map(gemm.address, used)] == [*map(gemm.address, given)]:
            replay = _replay(products[0], result.shape)
    gemm.remembered[form] = replay or general
    return result


def with_shortcut(general: Function) -> Function:
    """For `matmul(a, b)`, `swiglu(x, weight)` and `linear(x, weight, bias, activation)`."""
    remembered, diversion = gemm.remembered, gemm.diversion.get

    def product(x: Tensor, weight: Tensor, *rest: Any, **options: Any) -> Tensor:
        try:
            bias, activation = rest or (None, None)
            form = (
                (x.shape, x.stride(), x.dtype, x.get_device(), x.data_ptr() % TMA_ALIGN),
                (weight.shape, weight.stride(), weight.dtype, weight.get_device()),
                bias is None or (bias.shape, bias.stride(), bias.dtype, bias.get_device()),
                weight.data_ptr() % TMA_ALIGN,
                activation,
                general,
                torch._C._cuda_getDevice(),
            )
            known: Function | None = remembered.get(form)
        except (AttributeError, RuntimeError, TypeError, ValueError):
            known = general  # It says what is wrong with the inputs.
        if options or diversion():
            return general(x, weight, *rest, **options)
        return known(x, weight, *rest) if known else _learn(general, form, x, weight, *rest)

    return product
