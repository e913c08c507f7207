"""transformers' `Conv1D`, which GPT-2 uses, becomes `speedtrap.linear`.

Despite its name it computes `x @ weight + bias`: a linear layer whose weight is stored transposed.
"""

from typing import Any

from torch import Tensor, nn

from speedtrap.models.layer import DECLINED, Rule
from speedtrap.models.rules.linear import takes_product
from speedtrap.ops.linear.op import linear


class Conv1D(Rule):
    op = "linear"
    weight: Tensor
    bias: Tensor

    @staticmethod
    def matches(layer: nn.Module) -> bool:
        kind = type(layer)
        return (kind.__module__, kind.__name__) == ("transformers.pytorch_utils", "Conv1D")

    def forward(self, x: Tensor) -> Any:
        weight, bias = self.weight, self.bias
        if takes_product(x, weight, bias):
            try:
                return linear(x, weight.t(), bias)
            except DECLINED:
                pass
        return super().forward(x)
