"""What a proposer is asked, what it answers, and how a kernel is read out of the answer."""

import re
from dataclasses import dataclass
from typing import Any, Protocol

_FENCE = re.compile(r"^ {0,3}(`{3,}|~{3,})[ \t]*([^\s`]*)[^\n`]*$")
_THOUGHTS = re.compile(r"\A\s*<think>.*?(</think>|\Z)", re.S)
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


def _blocks(text: str) -> tuple[list[str], bool]:
    """The fenced blocks of code, and whether one more was left open."""
    blocks: list[str] = []
    opening: re.Match[str] | None = None
    lines: list[str] = []
    for line in text.split("\n"):
        fence = _FENCE.match(line.rstrip())
        if opening is None:
            opening, lines = fence, []
        elif fence and not fence[2] and fence[1].startswith(opening[1]):
            if opening[2].lower() not in _NOT_CODE:
                blocks.append("".join(f"{it}\n" for it in lines))
            opening = None
        else:
            lines.append(line)
    return blocks, opening is not None


def read_kernel(proposal: Proposal, entry: str) -> tuple[str | None, list[str] | None]:
    """The source, or else the kind and message of a finding.

    The source is the last block that names `entry`, or else the longest; a reply with no fence is
    all source.
    """
    if proposal.error:
        return None, ["proposer-error", proposal.error]
    text = _THOUGHTS.sub("", proposal.reply)
    blocks, unclosed = _blocks(text)
    named = [block for block in blocks if entry in block]
    if not named and (unclosed or proposal.cut_off):
        return None, ["cut-off-reply", "the reply ends before its code does; see --reply-tokens"]
    source = named[-1] if named else max(blocks, key=len, default=text)
    if not source.strip():
        return None, ["empty-reply", "the reply holds no code"]
    return source, None
