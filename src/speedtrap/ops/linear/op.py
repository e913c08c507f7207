"""linear(x, weight, bias, activation): x is m x k, weight is n x k and bias has n elements.

A case has a bias and GELU unless its options `bias` and `activation` say otherwise.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from speedtrap.core.case import Case
from speedtrap.core.dtypes import FULL_PRECISION, ITEM_SIZE
from speedtrap.core.errors import UsageError, unknown
from speedtrap.core.op import Inputs, Reference
from speedtrap.library.arguments import check_tensor
from speedtrap.library.autocast import narrowed
from speedtrap.library.operator import Operator
from speedtrap.library.steps import Steps
from speedtrap.ops.inputs import Draw
from speedtrap.ops.linear.activations import ACTIVATION_CODES, ACTIVATIONS, through_activation
from speedtrap.ops.linear.fused_step import is_worth_keeping, through_layer
from speedtrap.ops.linear.launch import prepare_linear
from speedtrap.ops.linear.layer import Layer, layer_operands
from speedtrap.ops.linear.training import (
    BACKWARD,
    KEEPING,
    RESIDUAL,
    linear_keeping,
    linear_residual,
)
from speedtrap.ops.matmul.layouts import product_fields
from speedtrap.ops.matmul.reference import product_in, product_reference
from speedtrap.toolchains.native import Binary

_NAMES = [name or "none" for name in ACTIVATIONS]
_SMOOTH = ("gelu", "gelu_tanh", "silu")
_TRUTH = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    activation: str | None = None,
    kernel: str | None = None,
    residual: Tensor | None = None,
) -> Tensor:
    """`activation(x @ weight.T + bias)`, rounded once. x has any number of leading dimensions.

    `activation` is "relu", "gelu", "gelu_tanh", "silu" or None. `residual` is added to that result
    as `+` would add it, in the product's epilogue where that is faster.
    """
    if residual is not None:
        check_tensor("residual", residual)
        if kernel is None and activation is None and _is_like_result(residual, x, weight):
            return linear_residual(x, weight, bias, residual)
        return linear(x, weight, bias, activation=activation, kernel=kernel) + residual
    # ReLU's gradient needs only its result.
    if activation in _SMOOTH and kernel is None and is_worth_keeping(x, weight, bias):
        return linear_keeping(x, weight, bias, activation)[0]
    return OP.call(kernel, x, weight, bias, activation)


def _is_like_result(residual: Tensor, x: Any, weight: Any) -> bool:
    if not (isinstance(x, Tensor) and isinstance(weight, Tensor) and x.is_cuda):
        return False
    shape = (*x.shape[:-1], *weight.shape[:1])
    return (residual.shape, residual.dtype, residual.device) == (shape, narrowed(x), x.device)


def _options(bias: object = True, activation: object = "gelu") -> dict[str, Any]:
    """In one spelling, whether they come from Python or as the text of a shape file."""
    if str(bias).lower() not in _TRUTH:
        raise UsageError(f"bias must be true or false, not {bias!r}")
    if str(activation).lower() not in _NAMES:
        raise unknown("activation", str(activation), _NAMES)
    return {"bias": _TRUTH[str(bias).lower()], "activation": str(activation).lower()}


def _activation(case: Case) -> str | None:
    name = _options(**case.options)["activation"]
    return None if name == "none" else str(name)


class Linear(Layer):
    options = ("bias", "activation")
    suites = Path(__file__).with_name("suites.csv")

    def check_more(self, *inputs: Any) -> None:
        name = inputs[3]
        if name is not None and not (isinstance(name, str) and name in ACTIVATIONS):
            raise unknown("activation", str(name), filter(None, ACTIVATIONS))

    def saved(self, output: Tensor, *inputs: Any) -> Sequence[Any]:
        return *inputs, output if inputs[3] == "relu" else None

    def gradients(self, wanted: Sequence[bool], *values: Any) -> list[Tensor | None]:
        grad, x, weight, bias, activation, rectified = values
        if activation is not None:
            z = linear(x, weight, bias) if rectified is None else rectified
            grad = through_activation(grad, z, activation)
        return through_layer(wanted, grad, x, weight)

    def own_steps(self) -> list[Operator[Any]]:
        return [RESIDUAL, KEEPING, BACKWARD]

    def prepare_native(self, binary: Binary, steps: Steps, *operands: Any) -> None:
        def record(steps: Steps, *tidy: Any) -> None:
            x, weight, bias, activation, out = tidy
            product, code = product_fields(x, weight.mT, out), ACTIVATION_CODES[activation]
            steps.run(binary, self.args, product=product, bias=bias, activation=code)

        prepare_linear(record, steps, *operands)

    def case(self, sizes: Sequence[int], dtype: str, **fields: Any) -> Case:
        fields["options"] = _options(**fields.get("options", {}))
        return super().case(sizes, dtype, **fields)

    def make_inputs(self, case: Case, seed: int, device: str) -> Inputs:
        draw, n = Draw(seed, device, case.dtype), case.shape["n"]
        x, weight = layer_operands(case, draw, n)
        bias = draw.integers([n], 4) if case.distribution == "integers" else draw.normal([n])
        return x, weight, bias if _options(**case.options)["bias"] else None, _activation(case)

    def eager(self, *inputs: Any) -> Tensor:
        x, weight, bias, activation = inputs
        return ACTIVATIONS[activation](functional.linear(x, weight, bias))

    def reference(self, case: Case, inputs: Inputs) -> list[Reference]:
        x, weight, bias, activation = inputs
        exact = case.distribution == "integers" and activation in (None, "relu")
        product = product_reference(x, weight.mT, 0 if exact else None)
        value, scale = product.value, product.scale
        if bias is not None and scale is not None:
            added = bias.double().expand(len(x), -1)
            added = product.sample(added) if product.sample else added
            value, scale = value + added, torch.hypot(scale, added)
        return [replace(product, value=ACTIVATIONS[activation](value), scale=scale)]

    def peer(self, inputs: Inputs, precision: str) -> Tensor:
        x, weight, bias, activation = inputs
        if precision != FULL_PRECISION:
            sums = product_in(precision, x, weight.mT)
        elif x.is_cuda:
            return self.eager(*inputs)
        else:  # On many CPUs PyTorch's 16-bit product is very slow.
            sums = x.float() @ weight.float().mT
        return ACTIVATIONS[activation]((sums if bias is None else sums + bias).to(x.dtype))

    def check_cases(self, dtype: str, device: str) -> list[Case]:
        def epilogue(bias: bool, activation: str, distribution: str) -> Case:
            options = _options(bias, activation)
            return self.case((72, 88, 64), dtype, options=options, distribution=distribution)

        cases = [epilogue(bias, name, "normal") for name in _NAMES for bias in (True, False)]
        cases += [epilogue(True, name, "large") for name in _NAMES]
        cases += [epilogue(True, name, "non-finite") for name in ("none", "relu")]
        cases += [epilogue(True, name, "integers") for name in ("none", "relu")]
        plain = self.sweep(dtype, device, options=_options(activation=None))
        return cases + plain + self.sweep(dtype, device)

    def probes(self, case: Case) -> list[Case]:
        return [case, case.but(distribution="integers")]

    def bench_cases(self, dtype: str, device: str) -> list[Case]:
        return [self.case((8192 if device == "cuda" else 256, 3072, 768), dtype)]

    def bytes(self, case: Case) -> int:
        bias = case.shape["n"] if _options(**case.options)["bias"] else 0
        return super().bytes(case) + bias * ITEM_SIZE[case.dtype]


OP = Linear(linear)
