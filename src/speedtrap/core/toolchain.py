"""A toolchain, as `doctor` sees it. Its other half is the `Program` subclass beside it."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Toolchain:
    language: str
    version: Callable[[], str | None]
    """What is installed, or None."""
    remedy: str
    """How to get it."""
    fault: Callable[[], str | None] = lambda: None
    """Why it cannot be used here whether or not it is found: it, or the driver, is too old."""
