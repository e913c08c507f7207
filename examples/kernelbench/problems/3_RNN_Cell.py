"""A problem with state: the hidden vector is kept from one call to the next."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self, inputs, units, outputs):
        super().__init__()
        self.hidden = torch.randn(batch_size, units)
        self.i2h = nn.Linear(inputs + units, units)
        self.h2o = nn.Linear(units, outputs)

    def forward(self, x):
        self.hidden = torch.tanh(self.i2h(torch.cat([x, self.hidden], 1)))
        return self.h2o(self.hidden)


batch_size = 8


def get_inputs():
    return [torch.randn(batch_size, 1024)]


def get_init_inputs():
    return [1024, 256, 128]
