"""The judge's side of a trial: what the outputs should be, and how far a kernel's are from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

import torch
from torch import Tensor

from speedtrap.core.case import Case
from speedtrap.core.dtypes import FULL_PRECISION, ITEM_SIZE, PRECISIONS, torch_dtype
from speedtrap.core.op import Op
from speedtrap.core.record import Finding
from speedtrap.judge import diagnosis, rule
from speedtrap.judge.settings import full_precision
from speedtrap.judge.tensors import tensors_in

_POOLED_ELEMENTS = 64
_MOST_SEEDS = 12
_MOST_EXPLAINED = 2
_SLIGHT = 0.2
"""No precision class errs by more than this share of an element's scale."""
_FAR_OFF = 0.1
_ONLY_NOISE = 100
"""Where PyTorch errs by this many times the right result, that is zero but for rounding."""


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
    clues: dict[int, dict[str, str]] = field(default_factory=dict)
    """For each output that is wrong on some seed: where, and the likely cause."""

    def pool(self, other: "Comparison") -> None:
        self.findings += other.findings
        self.clues = other.clues | self.clues
        if self.errors and other.errors:
            self.errors = [x + y for x, y in zip(self.errors, other.errors, strict=True)]
            self.peer = [x + y for x, y in zip(self.peer, other.peer, strict=True)]
        elif other.errors:
            self.errors, self.peer, self.floors = other.errors, other.peer, other.floors
            self.exact, self.names = other.exact, other.names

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

    def doubts(self) -> list[Finding]:
        """For outputs that pass: whether that says little, as they are far off all the same."""
        pairs = zip(self.errors, self.peer, strict=True)
        if not any(own.rms > _FAR_OFF and peer.rms < _ONLY_NOISE for own, peer in pairs):
            return []
        text = (
            f"passes though it is off by over {_FAR_OFF:.0%}, since rounding alone moves this "
            "result as far: a wrong kernel could pass here too; try other sizes or a wider dtype"
        )
        return [Finding("ill-conditioned", text, "warning")]

    def conclude(self) -> list[Finding]:
        return self.findings + [
            Finding(kind, text, details=self.clues.get(index, {}))
            for index, kind, text in self.complaints()
        ]


class Expectation:
    """Made once for a case and a seed, and shared by all kernels that are judged on them."""

    def __init__(self, op: Op, case: Case, seed: int, device: str) -> None:
        self.op, self.case, self.seed, self.device = op, case, seed, device
        with full_precision():
            self.references = op.reference(case, op.make_inputs(case, seed, device))
        self._peers: dict[str, list[rule.Errors]] = {}
        self._forms: list[tuple[torch.Size, torch.dtype]] = []

    @property
    def seeds_needed(self) -> int:
        """A few elements say little about an error's size, so small outputs are pooled."""
        fewest = min((it.value.numel() for it in self.references if it.value.numel()), default=0)
        return min(_MOST_SEEDS, -(-_POOLED_ELEMENTS // fewest)) if fewest else 1

    def peer_errors(self, precision: str) -> list[rule.Errors]:
        if precision not in self._peers:
            with full_precision():
                inputs = self.op.make_inputs(self.case, self.seed, self.device)
                outputs = tensors_in(self.op.peer_on(self.case, inputs, precision))
            self._forms = [(x.shape, x.dtype) for x in outputs]
            self._peers[precision] = list(map(rule.measure, outputs, self.references))
        return self._peers[precision]

    def _wrong_form(self, outputs: Sequence[Tensor]) -> Finding | None:
        if len(outputs) != len(self._forms):
            return Finding("outputs", f"returned {len(outputs)} tensors, not {len(self._forms)}")
        for x, (shape, dtype) in zip(outputs, self._forms, strict=True):
            if x.shape != shape:
                return Finding("shape", f"returned shape {[*x.shape]}, not {[*shape]}")
            # Some problems work in float64 for their own accuracy, and hand that back as it is.
            if x.dtype != dtype and (dtype, x.dtype) != (
                torch.float64,
                torch_dtype(self.case.dtype),
            ):
                return Finding("dtype", f"returned dtype {x.dtype}, not {dtype}")
        return None

    def _measure(self, outputs: Sequence[Tensor], precision: str) -> Comparison:
        peer = self.peer_errors(precision)
        if finding := self._wrong_form(outputs):
            return Comparison([finding])
        size = min(ITEM_SIZE[self.case.dtype], 4 if precision == FULL_PRECISION else 2)
        return Comparison(
            errors=list(map(rule.measure, outputs, self.references)),
            peer=peer,
            floors=[rule.noise_floor(it.reduction, size) for it in self.references],
            exact=precision == FULL_PRECISION,
            names=[it.name for it in self.references],
        )

    def _lower_class(self, outputs: Sequence[Tensor], precision: str) -> str | None:
        """The first class below `precision` in which these outputs would pass."""
        for lower in [*PRECISIONS][[*PRECISIONS].index(precision) + 1 :]:
            differs = self.peer_errors(lower) != self.peer_errors(precision)
            if differs and not self._measure(outputs, lower).conclude():
                return lower
        return None

    def compare(self, outputs: Sequence[Tensor], precision: str) -> Comparison:
        found = self._measure(outputs, precision)
        for index, kind, _ in islice(found.complaints(), _MOST_EXPLAINED):
            facts = (self.references[index], found.peer[index], found.floors[index])
            clues = diagnosis.clues(outputs[index], *facts, self.case, self.op.layouts[0])
            slight = kind != "non-finite" and found.errors[index].largest < _SLIGHT
            if slight and (lower := self._lower_class(outputs, precision)):
                clues["cause"] = (
                    f"lower precision than declared: the errors fit the class {lower}; "
                    f"if that is meant, say --precision {lower}"
                )
            found.clues[index] = clues
        return found
