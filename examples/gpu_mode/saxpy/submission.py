import torch
from task import input_t, output_t


def custom_kernel(data: input_t) -> output_t:
    alpha, x, y, out = data
    return torch.add(y, x, alpha=alpha, out=out)
