"""The large parts of records (sources, problems, profiles), stored once under their SHA-256."""

import gzip
import hashlib
import os
import re
import uuid
import zlib
from pathlib import Path

FOLDER = "speedtrap-blobs"


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class Blobs:
    """The folder of blobs that all record files of one directory share."""

    def __init__(self, records: Path) -> None:
        self.folder = records.parent / FOLDER

    def put(self, content: bytes) -> str:
        key = digest(content)
        if self.get(key) is None:
            self.folder.mkdir(parents=True, exist_ok=True)
            partial = self.folder / f".{uuid.uuid4().hex}"
            try:
                partial.write_bytes(gzip.compress(content, mtime=0))
                os.replace(partial, self.folder / f"{key}.gz")
            finally:
                partial.unlink(missing_ok=True)
        return key

    def get(self, key: str) -> bytes | None:
        """The content, or None if it is absent or does not match its hash."""
        if not re.fullmatch(r"[0-9a-f]{64}", key):
            return None
        try:
            content = gzip.decompress((self.folder / f"{key}.gz").read_bytes())
        except (OSError, EOFError, zlib.error):
            return None
        return content if digest(content) == key else None
