"""A problem in an outside format as an Op: its references, its cases and its size."""

from contextlib import nullcontext
from copy import deepcopy
from itertools import chain, islice
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map

from speedtrap.core.case import Case
from speedtrap.core.errors import UsageError
from speedtrap.core.op import Inputs, Reference
from speedtrap.formats.outside import drawing, state
from speedtrap.formats.outside.arithmetic import LONGEST_SUM, Float64, Sloppy
from speedtrap.formats.outside.calling import STEPS, VARIED, caller, step_count
from speedtrap.formats.outside.drawing import GIVEN, LARGE, SIGNED, is_float
from speedtrap.formats.outside.model_op import ModelOp
from speedtrap.formats.outside.survey import tensors_of
from speedtrap.formats.results import leaves

_SHORTEST_REDUCTION = 64
"""Leaves room for the few ulps of a fast exp or rsqrt, where nothing is summed."""


class OutsideProblem(ModelOp):
    """The reference is its own code, run in float64."""

    def run(self, case: Case, inputs: Inputs, mode: Any, model: nn.Module | None = None) -> Any:
        """The problem's own outputs, under a mode that changes its arithmetic."""
        device = self._device_of(inputs)
        hints, model = self.hints(case, device), model or self.model(case, device)
        snapshot = state.Snapshot(model)
        call = caller(model, snapshot, case, device, hints)
        try:
            with self.own_code(), drawing.seeded(0, device), drawing.placed(device), mode:
                result = call(*inputs)
            return [x.clone() if hints.state else x for x in leaves(result)]
        finally:
            snapshot.restore()

    @staticmethod
    def _device_of(inputs: Inputs) -> str:
        return next((x.device.type for x in tensors_of(inputs)), "cpu")

    def eager(self, *inputs: Any) -> Any:
        case = self.bench_cases(self.dtypes[0], "cpu")[0]
        return self.model(case, self._device_of(inputs))(*inputs)

    def peer_on(self, case: Case, inputs: Inputs, precision: str) -> Any:
        return self.run(case, inputs, Sloppy(precision))

    def _exact(self, case: Case, inputs: Inputs, device: str) -> list[Tensor]:
        def widened(x: Any) -> Any:
            return state.cast(x, torch.float64) if isinstance(x, Tensor) and x.itemsize > 1 else x

        with self.own_code():
            wide = state.move(deepcopy(self.model(case, device)), device, torch.float64)
            wide_inputs = tree_map(widened, inputs)
        try:
            return list(self.run(case, wide_inputs, Float64(), wide))
        except UsageError:  # It reinterprets bits, or uses an operator that has no float64 form.
            return list(self.run(case, inputs, nullcontext()))

    def reference(self, case: Case, inputs: Inputs) -> list[Reference]:
        device = self._device_of(inputs)
        found, outputs = self._survey(case, device), self._exact(case, inputs, device)
        names = [""] * len(outputs)
        if case.distribution == STEPS:
            groups = [*dict.fromkeys(state.group_name(name) for name, _ in found.state)]
            each = (len(outputs) - len(groups)) // step_count(case)
            names = [
                f"the output of step {at // each + 1}" for at in range(each * step_count(case))
            ]
            names += [f"the state `{group}`" for group in groups]
        reduction = min(max(found.reduction, _SHORTEST_REDUCTION), LONGEST_SUM)
        return [
            Reference(
                x.double(),
                reduction=reduction,
                ulps=None if is_float(x) or found.flops else 0,
                name=name,
            )
            for x, name in zip(outputs, names, strict=True)
        ]

    def _in_domain(self, case: Case, device: str) -> bool:
        try:
            return self._survey_anew(case, device).finite
        except UsageError:
            return False

    def stronger(self, case: Case, device: str) -> list[Case]:
        """The same sizes with signed and large inputs, where the problem's results stay finite,
        with varied weights where it has blank ones, and over several steps where it has state."""
        found = self._survey(case, device)

        def first_possible(*kinds: str) -> list[str]:
            possible = (it for it in kinds if self._in_domain(case.but(distribution=it), device))
            return [*islice(possible, 1)]

        kinds = first_possible(SIGNED)
        if not kinds and found.inputs > 1:
            kinds = [it for at in range(found.inputs) for it in first_possible(f"{SIGNED}:{at}")]
        kinds += first_possible(f"{SIGNED}+{LARGE}", LARGE)
        kinds += [VARIED] * bool(found.blanks) + [STEPS] * bool(found.state)
        return [case.but(distribution=kind) for kind in kinds]

    def check_cases(self, dtype: str, device: str) -> list[Case]:
        given = self.given_cases(dtype, timed=False)
        return [it for case in given for it in (case, *self.stronger(case, device))]

    def probes_on(self, case: Case, device: str) -> list[Case]:
        return [case, *self.stronger(case, device)]

    def bench_cases(self, dtype: str, device: str) -> list[Case]:
        return self.given_cases(dtype, timed=True)

    def default_dtype(self, device: str) -> str:
        return self.dtypes[0]

    def sketch(self, case: Case) -> tuple[list[Tensor], list[Tensor]]:
        """Its inputs and weights with no memory behind them; none if its code needs values."""
        _ = self.module  # Loaded under no mode of ours.
        try:
            with self.own_code(), torch.device("meta"), drawing.placed("meta"):
                model = self.new_model(case)
                held = [*model.parameters(), *state.state_of(model).values()]
                return tensors_of(list(self.given_inputs(case, 0))), held
        except UsageError:
            return [], []

    def flops(self, case: Case) -> int | None:
        found = self._surveys.get(str(case.but(distribution=GIVEN)))
        return (found.flops or None) if found else None

    def bytes(self, case: Case) -> int:
        """Its outputs count once it has run."""
        key, dtype = str(case.but(distribution=GIVEN)), self._dtype(case)
        if key not in self._sizes:
            sizes = [
                (x.numel(), dtype if dtype and is_float(x) else x.dtype)
                for x in chain(*self.sketch(case))
            ]
            self._sizes[key] = sum(count * kind.itemsize for count, kind in sizes)
        found = self._surveys.get(key)
        return found.bytes if found else self._sizes[key]
