import torch
from torch import nn


def module_fn(x, slope):
    return torch.where(x < 0, x * slope, x)


class Model(nn.Module):
    def __init__(self, slope):
        super().__init__()
        self.slope = slope

    def forward(self, x, fn=module_fn):
        return fn(x, self.slope)


batch_size = 16
features = 4099


def get_inputs():
    return [torch.randn(batch_size, features)]


def get_init_inputs():
    return [0.01]
