"""Builds many binaries side by side."""

import os
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed

from speedtrap.toolchains import cache
from speedtrap.toolchains.native import Binary

_SECONDS_BETWEEN_LINES = 3


def cores() -> int | None:
    """Those that this process may use: a job on a cluster gets few of its host's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def build_ahead(binaries: Iterable[Binary], what: str) -> None:
    """Builds those that are missing and can be built, and shows its progress on stderr."""
    wanted = dict.fromkeys(part for binary in binaries for part in binary.parts())
    if not (missing := [it for it in wanted if not it.cannot_build() and not it.up_to_date()]):
        return
    started = shown = time.monotonic()
    _say(f"building {len(missing)} binaries for {what}; they are kept in {cache.root()}")
    pool = ThreadPoolExecutor(cores())
    try:
        for done, job in enumerate(as_completed([pool.submit(it.build) for it in missing]), 1):
            job.result()
            if done == len(missing) or time.monotonic() - shown > _SECONDS_BETWEEN_LINES:
                shown = time.monotonic()
                _say(f"built {done} of {len(missing)} in {shown - started:.0f} s")
    finally:
        pool.shutdown(cancel_futures=True)


def _say(text: str) -> None:
    print(f"speedtrap: {text}", file=sys.stderr, flush=True)
