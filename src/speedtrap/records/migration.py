"""Brings a record of an earlier format up to the present one, as it is read."""

import re

from speedtrap.core.record import Record


def from_format_1(record: Record) -> None:
    """In format 1, a GPU `burst` ran its calls back to back. That regime is now `chained`."""
    if record.machine.get("device") == "cuda" and record.method.get("regime") == "burst":
        record.method = {**record.method, "regime": "chained"}
        record.command = re.sub(r"--regime burst(?!\S)", "--regime chained", record.command)
