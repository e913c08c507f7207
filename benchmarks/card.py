"""Lets benchmarks prepare side by side, and then time one at a time.

The card is a file lock. It is shared while a process builds, compiles and warms up, and exclusive
while it times. To hold all timing back, share it yourself: `flock -s LOCK COMMAND`.
"""

import fcntl
import os
import tempfile
from pathlib import Path

LOCK = Path(os.environ.get("CARD_LOCK") or Path(tempfile.gettempdir(), "speedtrap-card.lock"))
GATE = "CARD_GATE"
"""The variable that names a second lock, which measure.py holds until it is this process's turn."""

_held = os.open(LOCK, os.O_RDONLY | os.O_CREAT)


def share() -> None:
    """Waits until nobody times, and keeps anybody from starting to."""
    fcntl.flock(_held, fcntl.LOCK_SH)


def give_up() -> None:
    fcntl.flock(_held, fcntl.LOCK_UN)


def take() -> None:
    """Waits until nobody else prepares or times. The card is ours until the process ends."""
    give_up()
    if gate := os.environ.get(GATE):
        with open(gate) as file:
            fcntl.flock(file, fcntl.LOCK_SH)
    fcntl.flock(_held, fcntl.LOCK_EX)
