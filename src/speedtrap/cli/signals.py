"""Ctrl-C, `kill` and a closed terminal all stop a command in the same orderly way."""

import os
import signal
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from traceback import walk_stack
from types import FrameType

_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_CLEAR_BAR = "\r\x1b[2K\x1b[?25h"
"""Erases the line, and shows the cursor that a progress bar hides."""


def _descendants() -> list[int]:
    """Descendants in this process group, such as compilers. Supervisors end the workers."""
    children = defaultdict(list)
    for status in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, ValueError):
            _, parent, group = (status / "stat").read_bytes().rpartition(b")")[2].split()[:3]
            if int(group) == os.getpgrp():
                children[int(parent)].append(int(status.name))
    found = [os.getpid()]
    for process in found:
        found += children.pop(process, ())
    return found[1:]


class SignalHandler:
    """Turns the first signal into KeyboardInterrupt. A second one kills at once."""

    advice = ""
    """What a command wants said if it is stopped."""

    def __init__(self) -> None:
        self.received: int | None = None
        self._process = os.getpid()
        self._handled = [it for it in _STOPS if signal.getsignal(it) != signal.SIG_IGN]
        for number in self._handled:
            signal.signal(number, self._on_signal)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        self.received = number
        for it in self._handled:
            signal.signal(it, signal.SIG_DFL)
        if os.getpid() != self._process:  # A fork leaves the rest to its parent.
            raise KeyboardInterrupt
        for child in _descendants():
            with suppress(OSError):
                os.kill(child, signal.SIGTERM)
        if any(it.f_code.co_name == "_find_and_load" for it, _ in walk_stack(frame)):
            os._exit(self.report())  # An import can swallow an exception, or abort on it.
        raise KeyboardInterrupt

    def report(self) -> int:
        """Says what happened, and returns the exit status."""
        number = self.received or signal.SIGINT
        cause = "Ctrl-C" if number == signal.SIGINT else signal.Signals(number).name
        with suppress(OSError):
            tidy = _CLEAR_BAR if os.isatty(2) else ""
            os.write(2, os.fsencode(f"{tidy}speedtrap: stopped by {cause}{self.advice}\n"))
        return 128 + number
