"""Source code as HTML: highlighted, or as a diff.

The highlighter is one regular expression for each of two families of language. Pygments would
need several minutes for a board of 30,000 different kernels.
"""

import difflib
import html
import keyword
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from markupsafe import Markup

MOST_CHARACTERS = 200_000
_MOST_DIFF_LINES = 3000
_LEAST_SHARED = 0.1
_HIDDEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
"""Control characters, and those that make code read in another order than it runs."""

_PLAIN = bytes([*range(0x20, 0x7F), *b"\t\n"])

_COMMON = r""""(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n]){0,200}'|\d[\w.]*"""
_C_WORDS = """alignas asm auto bool break case catch char class const constexpr continue decltype
default delete do double else enum explicit extern false float for half if inline int long
namespace new noexcept nullptr operator private public reinterpret_cast return short signed sizeof
static static_assert static_cast struct switch template this throw true try typedef typename union
unsigned using void volatile while blockDim blockIdx gridDim threadIdx"""
_MOJO_WORDS = "alias comptime fn mut out raises ref struct trait var"


class _Highlighter:
    """Works a line at a time and remembers lines, since kernels share most of theirs."""

    def __init__(self, comment: str, mark: str, blocks: dict[str, str], words: set[str]) -> None:
        """`blocks` holds the start and the end of each token that may span lines."""
        self._comments, self._blocks, self._words = (comment, "/*"), blocks, words
        spans = [rf"{re.escape(start)}.*?(?:{re.escape(end)}|$)" for start, end in blocks.items()]
        tokens = [r"[A-Za-z_]\w*\(?", rf"{comment}.*", rf"{mark}[\w.]+", *spans, _COMMON]
        self._pattern = re.compile(f"({'|'.join(tokens)})")
        self._token = lru_cache(maxsize=1 << 14)(self._paint_token)
        self._line = lru_cache(maxsize=1 << 15)(self._paint_line)

    def _paint_token(self, token: str) -> str:
        word = token.removesuffix("(")
        if token.startswith(self._comments):
            return f"<i>{token}</i>"
        if token[0] in "\"'":
            return f"<q>{token}</q>"
        if token[0].isdigit():
            return f"<var>{token}</var>"
        if token[0] in "#@" or word in self._words or word.startswith("__") or word.endswith("_t"):
            return f"<b>{word}</b>{token[len(word) :]}"
        return token if word == token else f"<dfn>{word}</dfn>("

    def _paint_line(self, line: str, opened: str) -> tuple[str, str]:
        """The HTML, and the start of the block that is open at its end, as `opened` was before."""
        parts = self._pattern.split(opened + html.escape(line, quote=False))
        last = parts[-2] if len(parts) > 1 else ""
        still = (
            start
            for start, end in self._blocks.items()
            if last.startswith(start) and not last[len(start) :].endswith(end)
        )
        parts[1::2] = map(self._token, parts[1::2])
        return "".join(parts).replace(opened, "", 1), next(still, "")

    def __call__(self, lines: Iterable[str]) -> Iterator[str]:
        opened = ""
        for line in lines:
            painted, opened = self._line(line, opened)
            yield painted


_QUOTES = {it: it for it in ('"""', "'''")}
_C_LIKE = _Highlighter("//", "#", {"/*": "*/"}, set(_C_WORDS.split()))
_PYTHON = _Highlighter("#", "@", _QUOTES, set(keyword.kwlist))
_MOJO = _Highlighter("#", "@", _QUOTES, {*keyword.kwlist, *_MOJO_WORDS.split()})


def is_plain(content: bytes) -> bool:
    """Printable ASCII alone. This is many times quicker than a search for the rest."""
    return not content.translate(None, _PLAIN)


def text_of(content: bytes) -> str:
    text = content.decode(errors="replace").replace("\r\n", "\n").rstrip("\n")
    return text if is_plain(content) else _HIDDEN.sub("\ufffd", text)


class Listing(NamedTuple):
    code: Markup
    numbers: str
    lines: int
    cut: bool


@lru_cache(maxsize=512)
def _numbers(lines: int) -> str:
    return "\n".join(map(str, range(1, lines + 1)))


def listing(name: str, content: bytes) -> Listing:
    text = text_of(content)
    shown = text[:MOST_CHARACTERS]
    highlight = _PYTHON if name.endswith(".py") else _MOJO if name.endswith(".mojo") else _C_LIKE
    code = Markup("\n".join(highlight(shown.split("\n"))))
    return Listing(code, _numbers(shown.count("\n") + 1), text.count("\n") + 1, shown != text)


class Diff(NamedTuple):
    code: Markup
    added: int
    removed: int


def diff(before: bytes, after: bytes) -> Diff | None:
    """None if the files are too long to compare in good time. No code if they share next to
    nothing."""
    old, new = (text_of(it).split("\n") if it else [] for it in (before, after))
    if max(len(old), len(new)) > _MOST_DIFF_LINES or max(len(before), len(after)) > MOST_CHARACTERS:
        return None
    if min(len(old), len(new)) > 50 and len({*old} & {*new}) < _LEAST_SHARED * len({*new}):
        return Diff(Markup(), len(new), len(old))
    lines = list(difflib.unified_diff(old, new, lineterm=""))[2:]
    tags = {"+": "ins", "-": "del", "@": "i"}
    code = "".join(
        f"<{tag}>{line}\n</{tag}>" if (tag := tags.get(line[0])) else line + "\n"
        for line in html.escape("\n".join(lines), quote=False).split("\n")
        if line
    )
    marks = [line[0] for line in lines]
    return Diff(Markup(code), marks.count("+"), marks.count("-"))
