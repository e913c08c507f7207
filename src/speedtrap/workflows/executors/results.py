"""Records, and the blobs that they name, on their way from a station to the user's store."""

import base64
import uuid
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timezone
from typing import Any

from speedtrap.core.record import Finding, Record
from speedtrap.workflows.executors.job import Reply


def pack(records: Iterable[Record], blobs: Iterable[bytes]) -> Reply:
    return {
        "records": [record.to_json() for record in records],
        "blobs": [base64.b64encode(blob).decode() for blob in dict.fromkeys(blobs)],
    }


def unpack(reply: Reply) -> tuple[list[Record], list[bytes]]:
    records = [Record.from_json(data) for data in reply["records"]]
    return records, [base64.b64decode(blob) for blob in reply["blobs"]]


def failure(blank: Record, kind: str, message: str, **fields: Any) -> Record:
    """The record of a kernel on which no station gave a verdict."""
    return replace(
        blank,
        verdict="fail",
        findings=[Finding(kind, message)],
        id=uuid.uuid4().hex[:16],
        created=datetime.now(timezone.utc).isoformat(timespec="seconds"),
        extra={},
        **fields,
    )
