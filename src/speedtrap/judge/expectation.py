"""The judge's side of a trial: what the outputs should be, and how far a kernel's are from it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice

import torch
from torch import Tensor

from speedtrap.core.case import BACKWARD, Case
from speedtrap.core.dtypes import FULL_PRECISION, ITEM_SIZE, lowest_class, torch_dtype
from speedtrap.core.op import Inputs, Op, Reference
from speedtrap.core.record import Finding
from speedtrap.formats.outside.arithmetic import (
    RoundedOperands,
    cut_to_tf32,
    round_to,
    round_to_tf32,
)
from speedtrap.formats.outside.calling import step_count
from speedtrap.formats.outside.distributions import GIVEN
from speedtrap.formats.outside.problem import Checker, OutsideProblem
from speedtrap.judge import diagnosis, rule
from speedtrap.judge.comparison import CHECKER_REFUSES_REFERENCE, CHECKER_TAKES_ANYTHING, Comparison
from speedtrap.judge.fakes import another_seeds, own_outputs
from speedtrap.judge.other_answers import differing_grossly, slightly_off, vouches_for
from speedtrap.judge.settings import full_precision
from speedtrap.judge.tensors import tensors_in
from speedtrap.torch_internals import tree_leaves

_POOLED_ELEMENTS = 64
_MOST_SEEDS = 12
_MOST_EXPLAINED = 2
_SLIGHT = 0.2
"""No precision class errs by more than this share of an element's scale."""
_REPRODUCED = 0.5
"""A cause explains an error if, once emulated, it leaves less than this share of it."""
_ROUNDINGS = (("tf32", cut_to_tf32), ("tf32", round_to_tf32), ("bf16", round_to(torch.bfloat16)))


def _signature(case: Case, inputs: Inputs) -> str:
    """All of a call but the values in its tensors."""
    parts = [
        (x.shape, x.stride(), x.dtype, x.storage_offset()) if isinstance(x, Tensor) else x
        for x in tree_leaves(inputs[: len(inputs) // step_count(case)])
    ]
    return f"{case.but(distribution='')} {parts}"


class Expectation:
    """Made once for a case and a seed, and shared by all kernels that are judged on them."""

    def __init__(self, op: Op, case: Case, seed: int, device: str) -> None:
        self.op, self.case, self.seed, self.device = op, case, seed, device
        self._peers: dict[str, list[rule.Errors]] = {}
        self._types: list[tuple[torch.Size, torch.dtype]] = []
        self._oracle = None
        self._checker: Checker | None = None
        self._peer_differs: dict[str, bool] = {}
        with full_precision():
            if isinstance(op, OutsideProblem):
                self._oracle = op.oracle(case, seed, device)
                self._checker = (
                    None if case.direction == BACKWARD else op.checker(case.plain(), seed, device)
                )
                self.references = self._oracle.references
                inputs = op.make_inputs(*self._draw)
                self._constant = op.constant_outputs(case, inputs, self._oracle.values, device)
            else:
                self.references = op.reference(case, inputs := op.make_inputs(*self._draw))
                self._constant = [False] * len(self.references)
        self.signature = _signature(case, inputs)

    @property
    def _draw(self) -> tuple[Case, int, str]:
        return self.case, self.seed, self.device

    @property
    def seeds_needed(self) -> int:
        """A few elements say little about an error's size, so small outputs are pooled."""
        fewest = min((it.value.numel() for it in self.references if it.value.numel()), default=0)
        return min(_MOST_SEEDS, -(-_POOLED_ELEMENTS // fewest)) if fewest else 1

    def _peer(self, precision: str) -> list[Tensor]:
        with full_precision():
            if self._oracle:
                return self._oracle.peer(precision)
            return tensors_in(
                self.op.peer_on(self.case, self.op.make_inputs(*self._draw), precision)
            )

    def peer_errors(self, precision: str) -> list[rule.Errors]:
        if precision not in self._peers:
            outputs = self._peer(precision)
            self._types = [(x.shape, x.dtype) for x in outputs]
            self._peers[precision] = list(map(rule.measure, outputs, self.references))
            self._peer_differs[precision] = bool(self._checker and self._gross(outputs))
        return self._peers[precision]

    def _wrong_type(self, outputs: Sequence[Tensor]) -> Finding | None:
        if len(outputs) != len(self._types):
            return Finding("outputs", f"returned {len(outputs)} tensors, not {len(self._types)}")
        for x, (shape, dtype) in zip(outputs, self._types, strict=True):
            if x.shape != shape:
                return Finding("shape", f"returned shape {[*x.shape]}, not {[*shape]}")
            # Some problems work in float64 for their own accuracy, and hand that back as it is.
            if x.dtype != dtype and (dtype, x.dtype) != (
                torch.float64,
                torch_dtype(self.case.dtype),
            ):
                return Finding("dtype", f"returned dtype {x.dtype}, not {dtype}")
        return None

    def _measure(
        self, outputs: Sequence[Tensor], references: Sequence[Reference], precision: str
    ) -> Comparison:
        size = min(ITEM_SIZE[self.case.dtype], 4 if precision == FULL_PRECISION else 2)
        return Comparison(
            errors=list(map(rule.measure, outputs, references)),
            peer=list(self.peer_errors(precision)),
            floors=[rule.noise_floor(it.reduction, size) for it in references],
            exact=precision == FULL_PRECISION,
            names=[it.name for it in references],
            constant=self._constant,
        )

    def _emulations(self) -> Iterator[tuple[str, list[Tensor]]]:
        """The outputs of the problem's own code with each usual loss of precision."""
        for lower, rounding in _ROUNDINGS if self.case.dtype == "fp32" else ():
            with full_precision():
                outputs = own_outputs(self.op, *self._draw, RoundedOperands(rounding))
            yield lower, outputs
        if not self._oracle:  # An outside problem's emulation of this class is only noise.
            yield "fp16-accumulate", self._peer("fp16-accumulate")

    def _lower_class(self, outputs: Sequence[Tensor], index: int, precision: str) -> str | None:
        """A class whose emulation reproduces the errors of an output, and in which all pass."""
        for lower, emulated in self._emulations():
            if lower == precision or lowest_class(lower, precision) != lower:
                continue
            if torch.equal(emulated[index], self._peer(precision)[index]):
                continue  # That class changes nothing in this op, so it explains nothing.
            reference = self.references[index]
            twin = (reference.sample or (lambda x: x))(emulated[index]).double()
            left = rule.measure(outputs[index], replace(reference, value=twin)).rms
            explained = left < _REPRODUCED * rule.measure(outputs[index], reference).rms
            if explained and not self._measure(outputs, self.references, lower).conclude():
                return lower
        return None

    def _gross(self, outputs: Sequence[Tensor]) -> set[int]:
        return differing_grossly(outputs, [it.value for it in self.references])

    @cached_property
    def _own(self) -> list[Tensor]:
        return own_outputs(self.op, *self._draw)

    def _is_another_answer(self, checker: Checker, outputs: Sequence[Tensor]) -> bool:
        """For outputs that differ grossly from the reference's."""
        assert isinstance(self.op, OutsideProblem)
        gross = self._gross(outputs)
        if vouches_for(checker, outputs, self._own, another_seeds(self.op, *self._draw)):
            self.op.not_unique |= gross
            return True
        if self.case.distribution == GIVEN or not gross <= self.op.not_unique:
            return False
        # The checker's tolerances were written for the given values. On others it may take any
        # answer, or barely take the reference's: then nothing can judge these outputs.
        return checker(outputs) or not checker(slightly_off(self._own))

    def _let_decide(
        self, accept: Checker, outputs: Sequence[Tensor], found: Comparison
    ) -> Comparison:
        """For a `Problem`'s `accept`. It has no say on a case where it refuses the reference's
        outputs, or takes those of other inputs."""
        by_rule = not found.conclude()
        if (accepted := accept(outputs)) == by_rule:
            return found
        if not accept(self._own):
            return found if by_rule else Comparison(dropped=CHECKER_REFUSES_REFERENCE)
        if not accepted:
            # Its tolerances were written for the given values. On others they may be too tight.
            if self.case.distribution == GIVEN:
                found.findings.append(Finding("checker", "`accept` refuses it"))
            return found
        other = another_seeds(self.op, *self._draw)
        if [x.shape for x in other] == [x.shape for x in outputs] and accept(other):
            return Comparison(dropped=CHECKER_TAKES_ANYTHING)
        if any(x.any() for x in outputs):
            found.errors = [it.forgiven() for it in found.errors]
            found.peer = [it.forgiven() for it in found.peer]
        return found

    def _ask_checker(
        self, checker: Checker, outputs: Sequence[Tensor], found: Comparison, precision: str
    ) -> Comparison:
        """`found` is the rule's result for these outputs."""
        assert isinstance(self.op, OutsideProblem)
        if self.op.trusts_checker:
            return self._let_decide(checker, outputs, found)
        gross = self._gross(outputs)
        binds = self.case.distribution == GIVEN and self.op.checker_sets_precision(self.device)
        if not (gross or binds or self._peer_differs[precision]):
            return found
        if not checker(self._own):
            return Comparison(dropped=CHECKER_REFUSES_REFERENCE) if gross else found
        if gross and self._is_another_answer(checker, outputs):
            for at in gross:
                found.errors[at] = found.errors[at].forgiven()
            return found
        if found.conclude() or checker(outputs):
            return found
        # Where the peer gave another right answer, its distance says nothing of precision.
        other = another_seeds(self.op, *self._draw)
        if binds or vouches_for(checker, self._peer(precision), self._own, other):
            found.findings.append(Finding("checker", "the task's checker refuses it"))
        return found

    def compare(self, outputs: Sequence[Tensor], precision: str) -> Comparison:
        self.peer_errors(precision)
        if finding := self._wrong_type(outputs):
            return Comparison([finding])
        returned, references = outputs, self.references
        found = self._measure(outputs, references, precision)
        if self._oracle and found.conclude():
            with full_precision():
                outputs, references = self._oracle.closer_look(outputs, precision)
            found = self._measure(outputs, references, precision)
        if self._checker:
            found = self._ask_checker(self._checker, returned, found, precision)
        for index, kind, _ in islice(found.complaints(), _MOST_EXPLAINED):
            facts = (references[index], found.peer[index], found.floors[index])
            clues = diagnosis.clues(outputs[index], *facts, self.case, self.op.layouts[0])
            slight = kind != "non-finite" and found.errors[index].largest < _SLIGHT
            if slight and (lower := self._lower_class(outputs, index, precision)):
                clues["cause"] = (
                    f"lower precision than declared: the class {lower}, emulated, gives these "
                    f"errors; if that is meant, say --precision {lower}"
                )
            found.clues[index] = clues
        return found
