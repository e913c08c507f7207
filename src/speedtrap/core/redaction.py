"""Keeps the environment's secrets, and texts of any length, out of what is stored or shown."""

import json
import os
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, TypeVar
from urllib.parse import quote, unquote

T = TypeVar("T")

REDACTED = "[redacted]"
LONGEST_TEXT = 8000

_SECRET_NAME = re.compile(
    r"(^|_)(KEYS?|PAT|PASS|AUTH|JWT|DSN)(_|\d|$)|_PWD$"
    r"|(API_?KEY|ACCESSKEY|TOKEN|SECRETS?|PASS(WORD|WD|PHRASE)|CREDENTIALS?|COOKIE|WEBHOOK)(_|\d|$)",
    re.I,
)
_SECRET_PART = re.compile(
    r"://[^/@:\s]*:([^/\s]+)@|://([^/@:\s]{20,})@|\bBearer\s+(\S+)"
    r"|(?<![\w/-])((?:sk-|hf_|gh[pousr]_|github_pat_|glpat-|xox[abp]-|AKIA)[\w-]{16,})"
)
"""In a variable of any name: a URL's password or token, and tokens known by their prefix."""
_SHORTEST = 8
"""A shorter value is a placeholder, such as EMPTY, and may well occur in honest text."""


def is_secret(name: str) -> bool:
    """Whether an environment variable's name says that it holds a secret."""
    return bool(_SECRET_NAME.search(name))


def _secrets_in(name: str, value: str) -> Iterator[str]:
    if is_secret(name) and not os.path.exists(value):
        yield value.strip()  # One that was read from a file often ends in a line break.
        yield from map(str.strip, value.splitlines())
    for match in _SECRET_PART.finditer(value):
        part = match[match.lastindex or 0]
        yield from (part, unquote(part))


@lru_cache(maxsize=1)
def _spellings(environment: tuple[tuple[str, str], ...]) -> list[str]:
    """Each secret as it is, and as Python, JSON and a URL would quote it. The longest is first."""
    secrets = (it for item in environment for it in _secrets_in(*item) if len(it) >= _SHORTEST)
    spellings = {
        spelling
        for it in secrets
        for spelling in (it, repr(it)[1:-1], json.dumps(it)[1:-1], quote(os.fsencode(it), safe=""))
    }
    return sorted(spellings, key=len, reverse=True)


def secrets(*others: str) -> list[str]:
    """Those of the environment as it is now, and `others` that their names do not give away."""
    return _spellings((*os.environ.items(), *(("SECRET", it) for it in others)))


def redact(data: T, known: list[str] | None = None) -> T:
    """Text, bytes or JSON data, with each secret replaced. `known` saves asking for `secrets`."""
    known = secrets() if known is None else known
    result: Any = data
    if known and isinstance(data, dict):
        result = {redact(key, known): redact(value, known) for key, value in data.items()}
    elif known and isinstance(data, list):
        result = [redact(item, known) for item in data]
    for secret in known:
        if isinstance(data, str):
            result = result.replace(secret, REDACTED)
        elif isinstance(data, bytes):
            result = result.replace(os.fsencode(secret), REDACTED.encode())
    return result  # type: ignore[no-any-return]


def excerpt(text: str) -> str:
    """A message with no secret, and with its middle cut out if it is long.

    Secrets go first, since half of one would no longer be recognised.
    """
    text = redact(text)
    if len(text) <= LONGEST_TEXT:
        return text
    kept = LONGEST_TEXT // 2 - 40  # Leaves room for the note, so that a second cut changes nothing.
    return f"{text[:kept]}\n[{len(text) - 2 * kept:,} characters left out]\n{text[-kept:]}"
