"""Lets several runs use one card: they check and compile side by side, and time one at a time.

Runs take part if SPEEDTRAP_CARD_LOCK names the same file. It is locked shared while a run does
anything else on the card, and exclusively while it times. Those that wait to time hold a second
file, so all of them go before anyone checks again, and the checks of all runs fall together.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import BinaryIO

from speedtrap.core.errors import UsageError

VARIABLE = "SPEEDTRAP_CARD_LOCK"

_shared: list[BinaryIO] = []
"""The lock's file, while this process shares the card."""


def in_use() -> bool:
    return bool(os.environ.get(VARIABLE))


def _open(suffix: str = "") -> BinaryIO:
    path = os.environ[VARIABLE] + suffix
    try:
        return open(path, "ab")
    except OSError as error:
        raise UsageError(f"cannot open {path}, for {VARIABLE}: {error.strerror}") from error


@contextmanager
def _locked(suffix: str, how: int) -> Iterator[None]:
    with _open(suffix) as file:
        fcntl.flock(file, how)
        try:
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # A forked child may still have the file open.


def _share(card: BinaryIO) -> None:
    with _locked(".queue", fcntl.LOCK_EX):
        fcntl.flock(card, fcntl.LOCK_SH)


@contextmanager
def shared() -> Iterator[None]:
    """Waits until no run times, and keeps any from starting to."""
    if _shared or not in_use():
        yield
        return
    with _open() as card:
        _share(card)
        _shared.append(card)
        try:
            yield
        finally:
            fcntl.flock(_shared.pop(), fcntl.LOCK_UN)


@contextmanager
def alone() -> Iterator[None]:
    """Waits until no other run uses the card. Afterwards it is shared again, if it was."""
    with ExitStack() as stack:
        if in_use():
            for card in _shared:
                stack.callback(_share, card)
            stack.enter_context(_locked(".queue", fcntl.LOCK_SH))
            for card in _shared:
                fcntl.flock(card, fcntl.LOCK_UN)
            stack.enter_context(_locked("", fcntl.LOCK_EX))
        yield
