"""What a proposer is asked, what it answers, and how a kernel is read out of the answer."""

import re
from dataclasses import dataclass
from typing import Any, Protocol

_FENCE = re.compile(r"(?P<indent> *)(?P<mark>`{3,}|~{3,})[ \t]*(?P<language>[^\s`]*)[^`]*")
_THOUGHTS = re.compile(r"\A\s*<think>.*?(</think>|\Z)|\A.*?^</think>", re.S | re.M)
"""Some servers put the opening tag into the prompt, and so leave it out of the reply."""
_NOT_CODE = {"bash", "sh", "shell", "console", "text", "json", "diff"}
_CHARACTERS_A_TOKEN = 3


@dataclass(frozen=True)
class Proposal:
    reply: str
    tokens: int = 0
    cut_off: bool = False
    error: str | None = None
    """Why the proposer failed on this attempt."""


class Proposer(Protocol):
    label: str
    model: str | None
    temperature: float | None

    def prompt(self, request: dict[str, Any]) -> str:
        """The part of a request that it passes on, as it is to be stored."""

    def propose(self, request: dict[str, Any]) -> Proposal:
        """Called on several threads at once. An error that it raises stops the run."""

    def close(self) -> None: ...


def guess_tokens(text: str) -> int:
    """On the high side for code and English."""
    return -(-len(text) // _CHARACTERS_A_TOKEN)


def _closes(fence: re.Match[str], opening: re.Match[str]) -> bool:
    inside = len(fence["indent"]) > len(opening["indent"]) + 3  # As in a docstring.
    return not (inside or fence["language"]) and fence["mark"].startswith(opening["mark"])


def _blocks(text: str) -> tuple[list[str], bool]:
    """The fenced blocks of code, and whether one more was left open."""
    blocks: list[str] = []
    opening: re.Match[str] | None = None
    lines: list[str] = []
    for line in text.split("\n"):
        fence = _FENCE.fullmatch(line.rstrip())
        if opening is None:
            opening, lines = fence, []
        elif fence and _closes(fence, opening):
            if opening["language"].lower() not in _NOT_CODE:
                blocks.append("".join(f"{it}\n" for it in lines))
            opening = None
        else:
            lines.append(line.removeprefix(opening["indent"]))
    return blocks, opening is not None


def _defines(source: str, entry: str) -> bool:
    """As against a block that only calls it, to show its use or to test it."""
    name = re.escape(entry)
    forms = rf'^(def|class|fn) +{name}\b|^{name} *=|^{name} *\(\s*const\b|\.def\(\s*"{name}"'
    return bool(re.search(forms, source, re.M))


def _is_bare(text: str, entry: str) -> bool:
    """Whether it is source whose only fences are indented ones, in its docstrings."""
    return _defines(text, entry) and not re.search(r"^ {0,3}(```|~~~)", text, re.M)


def read_kernel(proposal: Proposal, entry: str) -> tuple[str | None, list[str] | None]:
    """The source, or else the kind and message of a finding.

    The source is the last block that defines `entry`; or else the longest that names it, or the
    longest of all. A reply with no fence is all source.
    """
    if proposal.error:
        return None, ["proposer-error", proposal.error]
    text = _THOUGHTS.sub("", proposal.reply)
    blocks, unclosed = ([], False) if _is_bare(text, entry) else _blocks(text)
    whole = [block for block in blocks if _defines(block, entry)]
    if not whole and (unclosed or proposal.cut_off):
        return None, ["cut-off-reply", "the reply ends before its code does; see --reply-tokens"]
    source = (
        whole[-1] if whole else max(blocks, key=lambda it: (entry in it, len(it)), default=text)
    )
    if not source.strip():
        return None, ["empty-reply", "the reply holds no code"]
    return source, None
