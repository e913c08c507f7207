import torch
from task import input_t, output_t


def generate_input(size: int, seed: int) -> input_t:
    generator = torch.Generator(device="cuda")
    generator.manual_seed(seed)
    x, y = (torch.rand(size, device="cuda", generator=generator) for _ in range(2))
    return 2.5, x, y, torch.empty_like(x)


def ref_kernel(data: input_t) -> output_t:
    alpha, x, y, _ = data
    return alpha * x + y
