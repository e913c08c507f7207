import torch
from torch import nn


def forward_fn(x, weight, scale):
    return x @ weight.T * scale


class Model(nn.Module):
    def __init__(self, features=64, outputs=32):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, features) / features**0.5)
        self.scale = nn.Parameter(torch.ones(outputs))

    def forward(self, x, fn=forward_fn):
        return fn(x, self.weight, self.scale)


def get_inputs(batch_size=16, features=64):
    return [torch.randn(batch_size, features)]


input_names = ["x"]
