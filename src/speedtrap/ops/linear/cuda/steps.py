"""The kernels of ../training.py."""

from functools import partial
from typing import Any

from speedtrap.library.steps import Steps
from speedtrap.ops.matmul.cuda.auxiliary import multiply_with_aux, step_kernel
from speedtrap.ops.matmul.cuda.gemm import Epilogue
from speedtrap.ops.matmul.cuda.problem import GRADIENT, KEPT, LINEAR, NONE, RESIDUAL
from speedtrap.ops.matmul.layouts import COL, ROW


def _residual(steps: Steps, *operands: Any) -> None:
    x, weight, bias, residual, out = operands
    x, residual, out = (steps.flatten(it, 1) for it in (x, residual, out))
    epilogue = Epilogue(bias and steps.contiguous(bias), aux=residual, role=RESIDUAL)
    multiply_with_aux(steps, x, weight.mT, out, epilogue)


def _keeping(steps: Steps, *operands: Any) -> None:
    x, weight, bias, activation, out, z = operands
    x, out, z = (steps.flatten(it, 1) for it in (x, out, z))
    epilogue = Epilogue(bias and steps.contiguous(bias), activation, aux=z, role=KEPT)
    multiply_with_aux(steps, x, weight.mT, out, epilogue)


def _backward(steps: Steps, *operands: Any) -> None:
    grad, weight, z, activation, of_z = operands
    grad, z, of_z = (steps.flatten(it, 1) for it in (grad, z, of_z))
    multiply_with_aux(steps, grad, weight, of_z, Epilogue(None, activation, aux=z, role=GRADIENT))


_kernel = partial(step_kernel, b_orders=(COL, ROW))
KERNEL_OF = {
    "linear_residual": partial(_kernel, prepare=_residual, fusion=LINEAR, aux=RESIDUAL),
    "linear_keeping": partial(_kernel, prepare=_keeping, fusion=LINEAR, aux=KEPT),
    "linear_backward": partial(_kernel, prepare=_backward, fusion=NONE, aux=GRADIENT),
}
