"""Our attention as a program gets it under `speedtrap.batch_invariant()`."""

import speedtrap

# For the whole of the worker's life, so that no timed call pays for entering it.
speedtrap.batch_invariant().__enter__()


def attention(q, k, v, causal, scale, window, softcap, key_range):
    options = {"scale": scale, "window": window, "softcap": softcap, "key_range": key_range}
    return speedtrap.attention(q, k, v, causal=causal, **options)
