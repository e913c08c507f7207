import torch
from torch import nn


class ModelNew(nn.Module):
    def __init__(self, features, outputs):
        super().__init__()
        self.linear = nn.Linear(features, outputs)
        self.gain = nn.Parameter(torch.ones(outputs))
        self.shift = nn.Parameter(torch.zeros(outputs))

    def forward(self, x):
        y = self.linear(x)
        variance, mean = torch.var_mean(y, -1, correction=0, keepdim=True)
        y = torch.addcmul(self.shift, (y - mean) * (variance + 1e-5).rsqrt(), self.gain)
        return nn.functional.dropout(y, 0.1, self.training)
