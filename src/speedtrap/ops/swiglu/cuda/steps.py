"""The kernels of the products in ../training.py."""

from functools import partial
from typing import Any

from speedtrap.core.errors import Unsupported
from speedtrap.library.steps import Steps
from speedtrap.ops.matmul.cuda.auxiliary import multiply_with_aux, step_kernel
from speedtrap.ops.matmul.cuda.gemm import Epilogue, multiply
from speedtrap.ops.matmul.cuda.problem import GATED, GATED_GRADIENT, KEPT, NONE
from speedtrap.ops.matmul.layouts import COL, ROW, order_of, row_major


def _with_gelu(steps: Steps, *operands: Any) -> None:
    x, weight, out = operands
    if not x.numel():
        raise Unsupported("it needs no size of zero")
    x, weight = row_major(steps, steps.flatten(x, 1)), row_major(steps, weight)
    multiply(steps, x, weight.mT, steps.flatten(out, 1), Epilogue(None, "gelu_tanh", gated=True))


def _keeping(steps: Steps, *operands: Any) -> None:
    x, weight, activation, out, both = operands
    x, out, both = (steps.flatten(it, 1) for it in (x, out, both))
    epilogue = Epilogue(None, activation, gated=True, aux=both, role=KEPT)
    multiply_with_aux(steps, x, row_major(steps, weight).mT, out, epilogue)


def _backward(steps: Steps, *operands: Any) -> None:
    grad, weight, both, activation, of_both = operands
    if order_of(weight) != ROW or order_of(weight.mT) != COL:
        raise Unsupported("it needs a row-major weight")
    grad, both, of_both = (steps.flatten(it, 1) for it in (grad, both, of_both))
    epilogue = Epilogue(None, activation, aux=both, role=GATED_GRADIENT)
    multiply_with_aux(steps, grad, weight, of_both.narrow(1, 0, weight.shape[1]), epilogue)


KERNEL_OF = {
    name: partial(step_kernel, prepare=prepare, fusion=fusion, aux=aux, b_orders=[order])
    for name, prepare, fusion, aux, order in (
        ("swiglu_with_gelu", _with_gelu, GATED, NONE, COL),
        ("swiglu_keeping", _keeping, GATED, KEPT, COL),
        ("swiglu_backward", _backward, NONE, GATED_GRADIENT, ROW),
    )
}
