"""mul(a, b): a result of n elements. The layout says how a and b lie and broadcast."""

from pathlib import Path
from typing import Any

from torch import Tensor

from speedtrap.ops.elementwise.binary import Binary


class Mul(Binary):
    name = "mul"
    source = Path(__file__)

    def eager(self, *inputs: Any) -> Tensor:
        a, b = inputs
        result: Tensor = a * b
        return result


OP = Mul()
