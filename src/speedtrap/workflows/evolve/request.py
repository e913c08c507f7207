"""What each candidate of an experiment must compute, and how it is judged."""

from dataclasses import dataclass

from speedtrap.workflows.request import Request

SUFFIXES = {"python": ".py", "triton": ".py", "cuda": ".cu", "cpp": ".cpp", "mojo": ".mojo"}


@dataclass(frozen=True)
class SearchRequest:
    request: Request
    """It names no kernel. Its rounds are those of the search, and its baselines those of the
    winner's race: in the search, candidates race PyTorch alone."""
    language: str
