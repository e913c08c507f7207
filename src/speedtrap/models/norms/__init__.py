"""Proves that a layer's forward is an RMS norm, for one kind of call.

The forward runs once on an empty tensor. Every PyTorch call in it is applied to a formula too
(`tracing`, `formula`), and the result must be `x / sqrt(mean(x²) + eps) * weight`, or the same with
`1 + weight`. That holds for all values, as the forward is let see none, and for every later call
that agrees in all that the forward could see (`state`, `proof`).
"""


class NotProved(Exception):
    """Its text says what the forward did that the proof does not cover."""
