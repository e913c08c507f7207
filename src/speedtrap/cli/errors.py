"""Ends a command that could not finish with one line and the right exit status."""

import os
import signal
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from speedtrap.cli.signals import SignalHandler
from speedtrap.core.errors import SpeedtrapError, Unavailable, UsageError
from speedtrap.core.redaction import excerpt

_CLOSED_PIPE = 128 + signal.SIGPIPE


def _out_of_memory(error: BaseException) -> bool:
    """PyTorch has a class for the GPU's memory, but only words for the host's."""
    named = isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"
    return named or (isinstance(error, RuntimeError) and "can't allocate memory" in str(error))


def _explained(error: BaseException) -> SpeedtrapError | None:
    if isinstance(error, OSError) and error.strerror:
        where = f"{error.filename}: " if error.filename else ""
        return UsageError(f"{where}{error.strerror}")
    if _out_of_memory(error):
        return UsageError("the judge ran out of memory; free some, or choose a smaller case")
    return error if isinstance(error, SpeedtrapError) else None


def _leave(status: int) -> NoReturn:
    """Drops output that cannot be written, which Python would complain of as it exits."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(status)


@contextmanager
def reporting_errors() -> Iterator[None]:
    """A traceback is left for what can only be a bug, which is no verdict on a kernel."""
    signals = SignalHandler()
    warnings.formatwarning = lambda message, *_, **__: excerpt(f"warning: {message}\n")  # type: ignore[assignment]
    try:
        yield
    except BaseException as error:
        if isinstance(error, SystemExit) and not error.code:
            raise
        if signals.received:
            _leave(signals.report())
        # Typer and Rich turn a closed pipe into status 1, which here means a wrong kernel.
        cause = error.__context__ if isinstance(error, SystemExit) else error
        if isinstance(cause, BrokenPipeError):
            _leave(_CLOSED_PIPE)
        if not isinstance(error, Exception):
            raise
        if (known := _explained(error)) is None:
            print(excerpt(traceback.format_exc()), end="", file=sys.stderr)
            _leave(Unavailable.exit_status)
        with suppress(OSError):
            print(excerpt(f"speedtrap: {known}"), file=sys.stderr)
        _leave(known.exit_status)
