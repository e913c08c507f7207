"""Shares a large board's pages between two processes. More would each copy the records."""

import gc
import os
import pickle
import signal
import warnings
from collections.abc import Callable, Sequence
from typing import TypeVar

Summary = TypeVar("Summary")
Job = Callable[[], None]

FEWEST_SHARED = 2000
_CHUNK = 100
"""Neighbouring pages share sources, so each process takes this many in a row."""


def _work(jobs: Sequence[Job], progress: Callable[[float], None]) -> None:
    for done, job in enumerate(jobs):
        if done % _CHUNK == 0:
            progress(done / len(jobs))
        job()


def run_all(
    jobs: Sequence[Job], summarise: Callable[[], Summary], progress: Callable[[float], None]
) -> list[Summary]:
    """Runs each job once, and returns what `summarise` then gives in each process."""
    if len(jobs) < FEWEST_SHARED:
        _work(jobs, progress)
        return [summarise()]
    mine, theirs = ([it for at, it in enumerate(jobs) if at // _CHUNK % 2 == n] for n in (0, 1))
    reader, writer = os.pipe()
    gc.freeze()  # Or collections would touch, and so copy, every page of memory.
    with warnings.catch_warnings():  # The child takes no lock of the progress bar's thread.
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
    if not child:
        try:
            os.close(reader)
            outcome: Summary | Exception
            try:
                _work(theirs, lambda share: None)
                outcome = summarise()
            except Exception as error:
                outcome = error
            with open(writer, "wb") as pipe:
                pickle.dump(outcome, pipe)
        finally:
            os._exit(0)
    os.close(writer)
    try:
        with open(reader, "rb") as answers:
            _work(mine, progress)
            answer = answers.read()
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        gc.unfreeze()
    outcome = pickle.loads(answer) if answer else OSError(0, "its second process was killed")
    if isinstance(outcome, Exception):
        raise outcome
    return [summarise(), outcome]
