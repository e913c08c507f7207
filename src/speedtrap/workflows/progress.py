"""How a workflow says how far it is."""

from collections.abc import Callable

Progress = Callable[[str, float], None]
"""Takes what is being done, and the share of the whole that is finished."""


def silent(doing: str, share: float) -> None:
    pass
