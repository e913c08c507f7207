import torch
from torch import nn


class Model(nn.Module):
    def __init__(self, features, outputs):
        super().__init__()
        self.linear = nn.Linear(features, outputs)
        self.norm = nn.LayerNorm(outputs)
        self.dropout = nn.Dropout(0.1)

    def forward(self, x):
        return self.dropout(self.norm(self.linear(x)))


batch_size = 32
features, outputs = 256, 128


def get_inputs():
    return [torch.rand(batch_size, features)]


def get_init_inputs():
    return [features, outputs]
