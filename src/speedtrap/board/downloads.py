"""The files that pages offer. Each is written once, under a name that its content gives it."""

import io
import re
import zipfile
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import PurePosixPath
from typing import NamedTuple

from speedtrap.board import evaluation
from speedtrap.board.model import Result
from speedtrap.board.names import slug
from speedtrap.board.repeat import Recipe, relative
from speedtrap.records.blobs import Blobs, digest

_INERT = re.compile(
    r"\.(py|cuh?|cc?|cpp|h|hpp|mojo|ptx|txt|csv|json|ya?ml|gz|zip|ncu-rep|nsys-rep)"
)
"""Any other file is served as .txt, so that no record can put a page of its own on the site."""


class Download(NamedTuple):
    name: str
    url: str | None
    """None if the content is not among the blobs."""


class Downloads:
    def __init__(self, write: Callable[[str, bytes], None]) -> None:
        self._write = write
        self._written: set[str] = set()
        self.read = lru_cache(maxsize=64)(self._read)
        self.missing: set[str] = set()

    def _read(self, blobs: Blobs, key: str) -> bytes | None:
        content = blobs.get(key)
        if content is None:
            self.missing.add(key)
        return content

    def _offer(self, name: str, key: str, content: Callable[[], bytes | None]) -> Download:
        path = PurePosixPath(name)
        suffix = path.suffix if _INERT.fullmatch(path.suffix) else ".txt"
        url = f"files/{slug(path.stem)}-{slug(key[:16])}{suffix}"
        if url not in self._written:
            if (found := content()) is None:
                return Download(path.name, None)
            self._write(url, found)
            self._written.add(url)
        return Download(path.name, url)

    def made(self, name: str, content: bytes) -> Download:
        return self._offer(name, digest(content), lambda: content)

    def blob(self, result: Result, name: str, key: object) -> Download:
        return self._offer(name, str(key), lambda: self.read(result.blobs, str(key)))

    def blobs(self, result: Result, files: Mapping[str, object]) -> list[Download]:
        return [self.blob(result, name, key) for name, key in files.items()]

    def sources(self, result: Result) -> Download:
        """All of a kernel's files, laid out so that they include and import one another."""
        files = result.record.source

        def archive() -> bytes | None:
            with zipfile.ZipFile(buffer := io.BytesIO(), "w") as zipped:
                for path, key in {relative(name): it for name, it in files.items()}.items():
                    if (content := self.read(result.blobs, key)) is None:
                        return None
                    name = path.encode(errors="replace").decode()
                    zipped.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
            return buffer.getvalue()

        name = f"{slug(result.record.kernel)}.zip"
        return self._offer(name, digest(ascii(files).encode()), archive)

    def forget(self) -> None:
        """From now on, each file is written again when it is next offered."""
        self._written.clear()

    def evaluation(self, result: Result, recipe: Recipe) -> Download:
        name = f"evaluate_{slug(result.record.kernel).replace('-', '_')}.py"
        contents = {}
        for path, key in recipe.files.items():
            if (content := self.read(result.blobs, key)) is None:
                return Download(name, None)
            contents[path] = content
        return self.made(name, evaluation.script(result, recipe, contents))
