"""Two products in place of the concatenation."""

import torch
from torch import nn

batch_size = 8


class ModelNew(nn.Module):
    def __init__(self, inputs, units, outputs):
        super().__init__()
        self.hidden = torch.randn(batch_size, units)
        self.i2h = nn.Linear(inputs + units, units)
        self.h2o = nn.Linear(units, outputs)

    def forward(self, x):
        of_x, of_hidden = self.i2h.weight.split([x.shape[1], self.hidden.shape[1]], 1)
        self.hidden = torch.addmm(self.i2h.bias, x, of_x.T).addmm_(self.hidden, of_hidden.T).tanh_()
        return self.h2o(self.hidden)
