"""What every rnn_cell kernel shares: turning the operands into plain matrices."""

from typing import Any, NamedTuple

from speedtrap.library.steps import Steps
from speedtrap.library.tensor_spec import TensorSpec


class Cell(NamedTuple):
    """Matrices and biases whose last dimension has stride 1. The batch is not empty."""

    x: TensorSpec
    hidden: TensorSpec
    i2h_weight: TensorSpec
    i2h_bias: TensorSpec | None
    h2o_weight: TensorSpec
    h2o_bias: TensorSpec | None
    output: TensorSpec
    new_hidden: TensorSpec

    def fields(self) -> dict[str, Any]:
        """`RnnCellArgs`, the workspace aside."""
        return {
            **self._asdict(),
            "batch": self.x.shape[0],
            "input_size": self.x.shape[1],
            "hidden_size": self.hidden.shape[1],
            "output_size": self.output.shape[1],
            "x_stride": self.x.strides[0],
            "hidden_stride": self.hidden.strides[0],
            "i2h_stride": self.i2h_weight.strides[0],
            "h2o_stride": self.h2o_weight.strides[0],
            "dtype": self.x.dtype,
        }


def cell_of(steps: Steps, *operands: Any) -> Cell:
    """From the op's inputs and outputs."""

    def tidy(name: str, x: Any) -> Any:
        if name.endswith("bias"):
            return x and steps.contiguous(x)
        x = steps.flatten(x, 1)
        return x if x.strides[1] == 1 else steps.contiguous(x)

    return Cell(*map(tidy, Cell._fields, operands))
