"""One kernel's errors on a case, pooled over seeds, and what follows from them."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from speedtrap.core.record import Finding
from speedtrap.judge import rule

_FAR_OFF = 0.1
"""A pass counts only if the output errs by under this share of what zeros would."""
_ONLY_NOISE = 100
"""Where PyTorch errs by this many times the right result, that is zero but for rounding."""

CONSTANT = Finding(
    "constant-reference",
    "the right output is zero, or the same whatever the inputs, so a kernel that computes nothing "
    "would pass",
    "note",
)
ILL_CONDITIONED = Finding(
    "ill-conditioned",
    f"rounding alone moves the result by over {_FAR_OFF:.0%}, so a wrong kernel could pass; "
    "try other sizes or a wider dtype",
    "note",
)
CHECKER_REFUSES_REFERENCE = Finding(
    "checker-refuses-reference",
    "the output differs from the reference's, and the task's checker refuses even that",
    "note",
)
CHECKER_TAKES_ANYTHING = Finding(
    "checker-takes-anything",
    "the output differs from the reference's, and `accept` takes even the answer for other inputs",
    "note",
)
DOUBTS = {
    it.kind for it in (CONSTANT, ILL_CONDITIONED, CHECKER_REFUSES_REFERENCE, CHECKER_TAKES_ANYTHING)
}
"""The kinds of finding that say why a case is no evidence."""


@dataclass
class Comparison:
    """One kernel's outputs against the references, for one seed or pooled over several."""

    findings: list[Finding] = field(default_factory=list)
    errors: list[rule.Errors] = field(default_factory=list)
    peer: list[rule.Errors] = field(default_factory=list)
    floors: list[float] = field(default_factory=list)
    exact: bool = True
    """Whether exact probes bind: a lower precision class is held to the rule alone."""
    names: list[str] = field(default_factory=list)
    constant: list[bool] = field(default_factory=list)
    """For each output, whether its reference ignored the inputs on every seed."""
    clues: dict[int, dict[str, str]] = field(default_factory=dict)
    """For each output that is wrong on some seed: where, and the likely cause."""
    dropped: Finding | None = None
    """Why a seed was left out."""

    def pool(self, other: "Comparison") -> None:
        self.findings += other.findings
        self.clues, self.dropped = other.clues | self.clues, self.dropped or other.dropped
        if self.errors and other.errors:
            self.errors = [x + y for x, y in zip(self.errors, other.errors, strict=True)]
            self.peer = [x + y for x, y in zip(self.peer, other.peer, strict=True)]
            self.constant = [x and y for x, y in zip(self.constant, other.constant, strict=True)]
        elif other.errors:
            self.errors, self.peer, self.floors = other.errors, other.peer, other.floors
            self.exact, self.names, self.constant = other.exact, other.names, other.constant

    def shares(self) -> list[float]:
        return list(map(rule.allowance_used, self.errors, self.peer, self.floors))

    def complaints(self) -> Iterator[tuple[int, str, str]]:
        """The index, the kind and the text, for each wrong output."""
        for index, (errors, share) in enumerate(zip(self.errors, self.shares(), strict=True)):
            name = self.names[index] or (f"output {index}" if self.names[1:] else "the output")
            off = f"by up to {errors.largest_difference:.3g}"
            if errors.misplaced:
                text = f"{name} has NaN or infinity out of place in {errors.misplaced} elements"
                yield index, "non-finite", f"{text}; unwritten memory reads as NaN"
            elif share > 1:
                yield index, "mismatch", f"{name} is off {off}: {share:.3g} times the allowed error"
            elif errors.inexact and self.exact:
                text = f"{name} should be exact, but {errors.inexact} elements are off {off}"
                yield index, "inexact", text

    def doubt(self) -> Finding | None:
        """For outputs that pass: why that is no evidence, if it is none."""
        if not self.errors:
            return self.dropped
        telling = [
            own
            for own, peer, constant in zip(self.errors, self.peer, self.constant, strict=True)
            if not constant and peer.rms <= _ONLY_NOISE * peer.rms_of_zeros
        ]
        if any(own.rms > _FAR_OFF * own.rms_of_zeros or own.all_slack for own in telling):
            return ILL_CONDITIONED
        return None if telling else CONSTANT

    def conclude(self) -> list[Finding]:
        return self.findings + [
            Finding(kind, text, details=self.clues.get(index, {}))
            for index, kind, text in self.complaints()
        ]
