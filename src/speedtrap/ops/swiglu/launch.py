"""What every swiglu kernel shares: flattening x to a matrix."""

from speedtrap.library.steps import Steps
from speedtrap.library.tensor_spec import TensorSpec
from speedtrap.ops.matmul.layouts import Multiply


def prepare_swiglu(
    record: Multiply, steps: Steps, x: TensorSpec, weight: TensorSpec, out: TensorSpec
) -> None:
    """`record` gets the other arguments with x and out as matrices, and no size of zero."""
    if x.shape[-1]:
        record(steps, steps.flatten(x, 1), weight, steps.flatten(out, 1))
    else:
        steps.zero(out)
