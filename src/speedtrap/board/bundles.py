"""Keeps a large board small. Its pages are compressed together with their downloads, a few dozen
to a bundle, and at each page's address stands a stub that unpacks it in the browser.

A bundle is a script, since a page that is opened from disk may load scripts but not fetch data.
"""

import base64
import json
import zlib
from collections.abc import Callable
from itertools import accumulate

from speedtrap.records.blobs import digest

FEWEST_RECORDS = 5000
"""A smaller board is plain HTML throughout."""
_BUNDLE_BYTES = 1 << 20
_LARGEST_DOWNLOAD = 1 << 15
_STUB = (
    '<!doctype html><html lang="en"><meta charset="utf-8"><title>speedtrap</title>'
    '<link rel="stylesheet" href="../assets/board.css">'
    "<noscript>On a board this large, this page needs JavaScript.</noscript>"
    '<script src="../assets/unpack.js"></script><script src="../{}"></script>\n'
)


def _is_page(url: str) -> bool:
    return url.endswith(".html")


class Bundler:
    def __init__(self, write: Callable[[str, bytes], None]) -> None:
        self._write = write
        self._held: dict[str, bytes] = {}

    def write(self, url: str, content: bytes) -> None:
        """A page's downloads must be written before the next `flush`."""
        is_small_download = url.startswith("files/") and len(content) <= _LARGEST_DOWNLOAD
        if is_small_download or (_is_page(url) and not url.endswith("index.html")):
            self._held[url] = content
        else:
            self._write(url, content)

    @property
    def is_full(self) -> bool:
        return sum(map(len, self._held.values())) >= _BUNDLE_BYTES

    def flush(self) -> None:
        """A bundle holds a line of JSON, which says where each file starts, and then the files."""
        urls = sorted(self._held, key=_is_page)  # Like beside like compresses best.
        contents = [self._held.pop(url) for url in urls]
        if not contents:
            return
        ends = accumulate(map(len, contents))
        places = {it: (end - len(x), end) for it, x, end in zip(urls, contents, ends, strict=True)}
        packed = zlib.compress(b"".join([json.dumps(places).encode(), b"\n", *contents]))
        bundle = f"bundles/pages-{digest(packed)[:16]}.js"
        self._write(bundle, b'unpack("%b");\n' % base64.b64encode(packed))
        for url in filter(_is_page, urls):
            self._write(url, _STUB.format(bundle).encode())
