"""A problem in an outside format as an Op: its references, its cases and its size."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from torch import Tensor

from speedtrap.core.case import BACKWARD, Case
from speedtrap.core.errors import UsageError
from speedtrap.core.op import Inputs, Reference
from speedtrap.formats.outside.conditioning import Checksum, has_nan, is_well_conditioned
from speedtrap.formats.outside.distributions import GIVEN, SIGNED, STEPS, VARIED, series
from speedtrap.formats.outside.model_op import ModelOp, device_of
from speedtrap.formats.outside.operators import is_float, tensors_of
from speedtrap.formats.outside.oracle import ProblemOracle
from speedtrap.formats.source import Settings
from speedtrap.torch_internals import tree_map_only

Checker = Callable[[Sequence[Tensor]], bool]
"""A task's own verdict on the outputs for one set of inputs."""


@dataclass(frozen=True)
class _FirstSeed:
    """What a case gave for the seed 0."""

    inputs: list[Checksum]
    outputs: list[Checksum]
    has_nan: bool


def _checksums(value: Any) -> list[Checksum]:
    return [Checksum.of(x) for x in tensors_of(value)]


class OutsideProblem(ModelOp):
    """The reference is its own code, run in float64."""

    trusts_checker = False
    """Whether its checker was written to tell right from wrong, and is no loose `allclose`."""

    def __init__(self, path: Path, settings: Settings) -> None:
        super().__init__(path, settings)
        self._first_seeds: dict[tuple[str, str], _FirstSeed] = {}
        self._stronger: dict[tuple[str, str], list[Case]] = {}
        self.not_unique: set[int] = set()
        """The outputs for which its checker has vouched for an answer unlike its own."""

    def oracle(self, case: Case, seed: int, device: str) -> ProblemOracle:
        return ProblemOracle(self, case, lambda: self.make_inputs(case, seed, device), device)

    def _oracle_for(self, case: Case, inputs: Inputs) -> ProblemOracle:
        copy = lambda: tree_map_only(Tensor, Tensor.clone, inputs)  # noqa: E731
        return ProblemOracle(self, case, copy, device_of(inputs))

    def eager(self, *inputs: Any) -> Any:
        case = self.bench_cases(self.dtypes[0], "cpu")[0]
        return self.model(case, device_of(inputs))(*inputs)

    def peer_on(self, case: Case, inputs: Inputs, precision: str) -> Any:
        return self._oracle_for(case, inputs).peer(precision)

    def reference(self, case: Case, inputs: Inputs) -> list[Reference]:
        return self._oracle_for(case, inputs).references

    def precision(self, case: Case, device: str) -> str:
        return self.survey(case, device).precision

    def checker(self, case: Case, seed: int, device: str) -> Checker | None:
        """None if the task has no checker of its own."""
        return None

    def checker_sets_precision(self, device: str) -> bool:
        """Whether the problem's class is lower than its own code's, as its checker allows that."""
        return False

    def _first_seed(
        self, case: Case, device: str, oracle: ProblemOracle | None = None
    ) -> _FirstSeed:
        if (key := (str(case), device)) not in self._first_seeds:
            values = (oracle or self.oracle(case, 0, device)).values
            inputs = _checksums(self.make_inputs(case, 0, device))
            self._first_seeds[key] = _FirstSeed(inputs, _checksums(values), has_nan(values))
        return self._first_seeds[key]

    def constant_outputs(
        self, case: Case, inputs: Inputs, values: Sequence[Tensor], device: str
    ) -> list[bool]:
        """Which of the right outputs are all zero, or were the same for other inputs."""
        first, outputs = self._first_seed(case, device), _checksums(values)
        if len(outputs) != len(first.outputs) or _checksums(inputs) == first.inputs:
            return [not x.any() for x in values]
        return list(map(Checksum.matches, outputs, first.outputs))

    def _can_judge(self, case: Case, device: str) -> bool:
        """Not where the problem's own code breaks down. Inputs of another size than its own must
        also leave it well conditioned, and must really differ."""
        given = self._first_seed(case.but(distribution=GIVEN), device)
        mild = case.distribution.partition(":")[0] in (SIGNED, VARIED)
        with suppress(UsageError):
            if not mild and _checksums(self.make_inputs(case, 0, device)) == given.inputs:
                return False
            oracle = self.oracle(case, 0, device)
            if oracle.undefined or self._first_seed(case, device, oracle).has_nan > given.has_nan:
                return False
            return is_well_conditioned(oracle, self.precision(case, device), only_finite=mild)
        return False

    def _stronger_distributions(self, case: Case, device: str) -> Iterable[str]:
        def first_of(*names: str) -> list[str]:
            usable = (it for it in names if self._can_judge(case.but(distribution=it), device))
            return [*islice(usable, 1)]

        found = self.survey(case, device)
        yield from (signed := first_of(SIGNED))
        if not signed and found.inputs > 1:
            yield from (it for at in range(found.inputs) for it in first_of(f"{SIGNED}:{at}"))
        yield from [VARIED] * bool(found.blanks) + [STEPS] * bool(
            found.state and not case.direction
        )
        for names in series(case.dtype, bool(signed)):
            yield from first_of(*names)

    def stronger(self, case: Case, device: str) -> list[Case]:
        """The same sizes with other values, varied weights, and several steps."""
        if (key := (str(case), device)) not in self._stronger:
            names = self._stronger_distributions(case, device)
            self._stronger[key] = [case.but(distribution=name) for name in names]
        return self._stronger[key]

    def check_cases(self, dtype: str, device: str) -> list[Case]:
        return self.cases_around(self.given_cases(dtype, timed=False), device)

    def cases_around(self, named: Sequence[Case], device: str) -> list[Case]:
        """What `check` tries, for those that the problem or the user names."""
        return [it for case in named for it in (case, *self.stronger(case, device))]

    def is_small(self, case: Case) -> bool:
        """Its size does not tell its cost, and its inputs may depend on the number of threads."""
        return False

    def has_gradients_on(self, case: Case, device: str) -> bool:
        """Whether the backward pass of a stronger case is well conditioned too."""
        return case.distribution == GIVEN or (
            case.distribution != STEPS and self._can_judge(case.but(direction=BACKWARD), device)
        )

    def probes_on(self, case: Case, device: str) -> list[Case]:
        return [case, *self.stronger(case, device)]

    def bench_cases(self, dtype: str, device: str) -> list[Case]:
        return self.given_cases(dtype, timed=True)

    def default_dtype(self, device: str) -> str:
        return self.dtypes[0]

    def flops(self, case: Case) -> int | None:
        """Each product has two gradients."""
        found = self._surveys.get(str(case.plain().but(distribution=GIVEN)))
        return (found.flops * (2 if case.direction == BACKWARD else 1) or None) if found else None

    def bytes(self, case: Case) -> int:
        """Its outputs count once it has run. A backward pass reads the inputs and the gradients of
        the outputs, and writes those of the inputs."""
        if case.direction == BACKWARD:
            return self.bytes(case.plain()) + self._sizes[str(case.plain().but(distribution=GIVEN))]
        key, dtype = str(case.plain().but(distribution=GIVEN)), self._dtype(case)
        if key not in self._sizes:
            sizes = [
                (x.numel(), dtype if dtype and is_float(x) else x.dtype)
                for x in chain(*self.sketch(case))
            ]
            self._sizes[key] = sum(count * kind.itemsize for count, kind in sizes)
        found = self._surveys.get(key)
        return found.bytes if found else self._sizes[key]
