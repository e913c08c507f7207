"""File names made from users' text, and the order in which people expect names."""

import hashlib
import re


def token(*identity: object) -> str:
    """The same in every build, so that links to a board outlive its next build."""
    return hashlib.sha256(ascii(identity).encode()).hexdigest()[:12]


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9_]+", "-", text.lower())[:48].strip("-") or "x"


def page_url(folder: str, name: str, *identity: object) -> str:
    return f"{folder}/{slug(name)}-{token(*identity)}.html"


def natural(text: str | None) -> str:
    """A sort key under which 2 comes before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), (text or "").lower())
