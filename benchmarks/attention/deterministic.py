"""Our attention as a program gets it that asks PyTorch for deterministic algorithms."""

import torch

import speedtrap

torch.use_deterministic_algorithms(True)


def attention(q, k, v, causal, scale, window, softcap, key_range):
    options = {"scale": scale, "window": window, "softcap": softcap, "key_range": key_range}
    return speedtrap.attention(q, k, v, causal=causal, **options, kernel="hopper")
