"""Other projects' softmax, to race against."""

from importlib import import_module

from torch import Tensor

from speedtrap.ops.rowwise.third_party import as_matrix


def liger(x: Tensor) -> Tensor:
    function = import_module("liger_kernel.ops.softmax").LigerSoftmaxFunction
    out: Tensor = function.apply(as_matrix(x, most_cols=1 << 16))
    return out.view(x.shape)


def quack(x: Tensor) -> Tensor:
    out: Tensor = import_module("quack.softmax").softmax(as_matrix(x, cols_by=8))
    return out.view(x.shape)
