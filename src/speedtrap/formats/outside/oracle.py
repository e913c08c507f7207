"""What an outside problem's own code says of one set of inputs: the right outputs, the scale of
each element's error, and which other outputs are right too. See docs/method.md."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from speedtrap.core.case import BACKWARD, Case
from speedtrap.core.errors import UsageError
from speedtrap.core.op import Inputs, Reference
from speedtrap.formats.outside import state
from speedtrap.formats.outside.arithmetic import (
    LONGEST_SUM,
    NUDGE,
    Arithmetic,
    Noise,
    Nudged,
    Sloppy,
    Widened,
)
from speedtrap.formats.outside.calling import step_count
from speedtrap.formats.outside.distributions import STEPS
from speedtrap.formats.outside.magnitudes import (
    error_scale,
    has_rows_and_columns,
    local_scale,
    magnitudes,
    rms,
)
from speedtrap.formats.outside.model_op import ModelOp
from speedtrap.formats.outside.operators import Operators, is_float
from speedtrap.formats.outside.steps import Key, LoggedStep, Logger, Pushed, Replayer
from speedtrap.formats.outside.ties import Selection, with_the_references_ties
from speedtrap.formats.switches import NO_SHORTCUTS
from speedtrap.torch_internals import tree_map

_SHORTEST_REDUCTION = 64
"""Leaves room for the few ulps of a fast exp or rsqrt, where nothing is summed."""
_SMALLEST_SCALE = 2**-100
"""A kernel may flush what is too small for a normal fp32 value."""
_LARGEST_MOVE = 0.25
"""A nudge that moves an element by more than this share of its size has made it jump."""
_STEP_MARGIN = 6
"""How many times the rms error of a step's argument an honest kernel may be off."""
_UNBOUNDED_SLACK = 4
_SPIKE_RUNS, _SPIKE_GAIN, _SPIKE_RATIO = 6, 4, 8


class ProblemOracle:
    """`inputs` makes a fresh copy of the same inputs for each run, since a run may change them."""

    def __init__(self, op: ModelOp, case: Case, inputs: Callable[[], Inputs], device: str) -> None:
        self._op, self._case, self._inputs = op, case, inputs
        self._survey, self._hints = op.survey(case, device), op.hints(case, device)
        self._log: dict[Key, LoggedStep] = {}
        self._widens = True
        self._slack: dict[str, list[Reference]] = {}
        try:
            outputs = self._exact(self._logging())
        except UsageError:  # It reinterprets bits, or uses an operator that has no float64 form.
            self._widens = False
            outputs = self._exact(self._logging())
        self._floats = [is_float(x) for x in outputs]
        self.values = [x.double() for x in outputs]
        """The right outputs."""

    def _logging(self) -> Operators:
        self._log.clear()
        self._logger = Logger(self._log, self._survey.selects)
        return Operators(self._logger)

    def _replayer(self, margin: float = 0) -> Replayer:
        return Replayer(self._log, self._survey.selects, margin)

    @property
    def undefined(self) -> bool:
        """Whether the code did what PyTorch leaves undefined."""
        return self._logger.undefined

    def _run_in(
        self, dtype: torch.dtype, mode: Operators, change: Callable[[Tensor], Tensor] = lambda x: x
    ) -> list[Tensor]:
        def widened(x: Any) -> Any:
            if not isinstance(x, Tensor) or x.itemsize == 1:
                return x
            x = state.widen(x, dtype) if self._widens else x
            return change(x) if is_float(x) else x

        inputs = tree_map(widened, self._inputs())
        modes = NO_SHORTCUTS.applied(), Widened(dtype) if self._widens else nullcontext(), mode
        return self._op.run(self._case, inputs, *modes, widened=dtype if self._widens else None)

    def _exact(self, mode: Operators) -> list[Tensor]:
        return self._run_in(torch.float64, mode)

    def _nudged(self, seed: int, step: Replayer) -> list[Tensor]:
        noise = Noise(seed)
        nudge = lambda x: noise.relative(x, NUDGE).to(x.dtype).add_(x)  # noqa: E731
        return self._run_in(torch.float32, Nudged(noise, step), nudge)

    def _distances(self, run: Callable[[], list[Tensor]]) -> list[Tensor]:
        """From the right outputs. Zero if the run fails, as a solver may on a changed matrix."""
        try:
            outputs = run()
        except UsageError:
            outputs = []
        if [x.shape for x in outputs] != [x.shape for x in self.values]:
            return [torch.zeros_like(x, dtype=torch.float32) for x in self.values]
        return [
            magnitudes(x.to(value.dtype, copy=True).sub_(value))
            for x, value in zip(outputs, self.values, strict=True)
        ]

    def _furthest(self, runs: Sequence[Callable[[], list[Tensor]]]) -> list[Tensor]:
        furthest = self._distances(runs[0])
        for run in runs[1:]:
            furthest = list(map(torch.maximum, furthest, self._distances(run)))
        return furthest

    def _each_alone(self, x: Tensor) -> bool:
        return not has_rows_and_columns(x) or 8 * x.numel() <= self._survey.largest_input

    def sensitivities(self) -> list[Tensor]:
        """How far each element moves, for each unit of relative error on the way."""
        seeds = range(2 if any(map(self._each_alone, self.values)) else 1)
        runs = [lambda seed=seed: self._nudged(seed, self._replayer()) for seed in seeds]
        return [it.div_(NUDGE) for it in self._furthest(runs)]

    def _scale(self, value: Tensor, sensitivity: Tensor) -> Tensor:
        sizes = magnitudes(value)
        limit = sizes.clamp_(min=rms(sizes)).mul_(_LARGEST_MOVE / NUDGE)
        torch.minimum(sensitivity, limit, out=sensitivity)
        del sizes, limit
        return error_scale(value, sensitivity, self._each_alone(value)).clamp_(min=_SMALLEST_SCALE)

    def _names(self) -> list[str]:
        if self._case.direction == BACKWARD and (wanted := self._hints.differentiable):
            return wanted.names(self._op.input_names(), self._inputs()[:-1])
        if self._case.distribution != STEPS:
            changed = [f"input {at}, which is changed in place," for at in self._hints.changed]
            return [""] * (len(self.values) - len(changed)) + changed
        groups = [*dict.fromkeys(state.group_name(name) for name, _ in self._survey.state)]
        count = len(self.values) - len(groups)
        each = count // step_count(self._case)
        names = [f"the output of step {at // each + 1}" for at in range(count)]
        return names + [f"the state `{group}`" for group in groups]

    def _reduction(self, value: Tensor) -> int:
        """A weight's gradient is a sum over all the rows that met the weight."""
        longest = max(self._survey.reduction, _SHORTEST_REDUCTION)
        if self._case.direction == BACKWARD and (wanted := self._hints.differentiable):
            largest = max(self._survey.largest_input, *(it.numel() for _, it, _ in wanted.outputs))
            longest = max(longest, largest // max(value.shape[-1:].numel(), 1))
        return min(longest, LONGEST_SUM)

    @cached_property
    def references(self) -> list[Reference]:
        facts = zip(self.values, self.sensitivities(), self._floats, self._names(), strict=True)
        return [
            Reference(
                value,
                scale=self._scale(value, sensitivity) if floats and value.numel() else None,
                reduction=self._reduction(value),
                ulps=None if floats or self._survey.flops else 0,
                name=name,
            )
            for value, sensitivity, floats, name in facts
        ]

    def arithmetic(self, precision: str) -> Arithmetic:
        return Arithmetic(precision, self._survey.half, self._survey.has_softmax)

    def _sloppy(self, mode: Sloppy) -> list[Tensor]:
        return self._op.run(self._case, self._inputs(), mode)

    def peer(self, precision: str) -> list[Tensor]:
        """The outputs of the least careful honest kernel. It leaves `score_error` too."""
        outputs = self._sloppy(mode := Sloppy(self.arithmetic(precision), self._replayer()))
        self.score_error = mode.score_error
        return outputs

    def _slack_of_steps(self, precision: str) -> list[Tensor]:
        for step in self._log.values():
            step.margin = None
        self._sloppy(Sloppy(self.arithmetic(precision), self._replayer(_STEP_MARGIN)))
        exact = [step for step in self._log.values() if step.margin is None]
        self._distances(lambda: self._nudged(0, self._replayer(margin=1)))
        for step in exact:  # Nothing was rounded on the way to it, so every kernel must agree.
            step.margin = None
        modes = [Pushed(self._log, self._survey.selects, sign) for sign in (1, -1)]
        moves = self._furthest([lambda mode=mode: self._exact(mode) for mode in modes])
        if all(mode.bounds_the_outputs for mode in modes):
            return [move * (1 + 2**-6) for move in moves]
        slack = []
        for move, value in zip(moves, self.values, strict=True):
            size = local_scale(value).clamp(min=_SMALLEST_SCALE)
            moved = move > size * 2**-36
            usual = size * rms((move / size)[moved])
            slack.append(torch.maximum(move, usual).mul_(_UNBOUNDED_SLACK) * moved)
        return slack

    def _slack_of_spikes(self, precision: str) -> list[Tensor]:
        """A few elements may magnify errors far more than the rest, as at a near tie in a sharp
        softmax. What one run errs there is a matter of chance, so several noisier ones are made."""
        arithmetic = self.arithmetic(precision)
        modes = [
            Sloppy(arithmetic, self._replayer(), seed + 1, _SPIKE_GAIN)
            for seed in range(_SPIKE_RUNS)
        ]
        moves = self._furthest([lambda mode=mode: self._sloppy(mode) for mode in modes])
        for move, reference in zip(moves, self.references, strict=True):
            if reference.scale is not None:
                z = move / torch.maximum(magnitudes(reference.value), reference.scale)
                move.mul_(z > _SPIKE_RATIO * z.mean())
        return moves

    @cached_property
    def _selections(self) -> dict[int, Selection]:
        whole = (at for at, floats in enumerate(self._floats) if not floats)
        found = {at: Selection.behind(self.values[at], self._log.values()) for at in whole}
        return {at: selection for at, selection in found.items() if selection}

    def closer_look(
        self, outputs: Sequence[Tensor], precision: str
    ) -> tuple[list[Tensor], list[Reference]]:
        """For outputs that differ from the references: the same with their ties in the references'
        order, and references with the slack that each element has. It takes up to ten runs."""
        if precision not in self._slack:
            slack = self._slack_of_spikes(precision)
            if self._log:
                slack = list(map(torch.maximum, slack, self._slack_of_steps(precision)))
            vars(self).pop("_selections", None)  # They hold the margins of one precision class.
            self._slack = {
                precision: [
                    reference if at in self._selections else replace(reference, slack=slack[at])
                    for at, reference in enumerate(self.references)
                ]
            }
        outputs = with_the_references_ties(outputs, self.values, self._selections)
        return outputs, self._slack[precision]
