"""How much a search may spend. Each limit counts over all the runs of an experiment."""

import math
from dataclasses import dataclass

from speedtrap.core.errors import UsageError


@dataclass(frozen=True)
class Limits:
    attempts: int = 20
    seconds: float | None = None
    tokens: int | None = None
    """Of prompts and replies together."""
    reply_tokens: int | None = None
    """None starts small, and grows when a reply is cut off, as a reasoning model's will be."""
    reply_timeout: float = 600.0
    retries: int = 6
    parallel: int | None = None
    """Attempts under way at once; by default, one for each card."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not 0 < value < math.inf and (name, value) != ("retries", 0):
                raise UsageError(f"--{name.replace('_', '-')} must be above 0, not {value}")
