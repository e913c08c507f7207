"""Puts entrants through one case: trials before the judge, then a race."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count

from torch import Tensor

from speedtrap.core.case import Case
from speedtrap.core.op import Op
from speedtrap.core.record import Finding
from speedtrap.judge.expectation import Comparison, Expectation
from speedtrap.runner.entrant import Entrant, launch_all
from speedtrap.timing.method import Method, TurnPlan
from speedtrap.timing.race import turn_order
from speedtrap.timing.stopwatch import Turn

_ROUGH_PLAN = TurnPlan(calls=1, sets=1)


def _running(entrants: Sequence[Entrant]) -> list[Entrant]:
    return [entrant for entrant in entrants if entrant.running]


class Heats:
    """Hands out seeds, never the same one twice, in an order that `seed` fixes."""

    def __init__(self, op: Op, device: str, seed: int) -> None:
        self._op = op
        self._device = device
        self._seeds = count(seed * 1_000_003 % 2**62)

    def examine(self, entrants: Sequence[Entrant], case: Case) -> None:
        """Judges the entrants on one case. They run at the same time."""
        launch_all(entrants)
        pooled = {entrant: Comparison() for entrant in _running(entrants)}
        done, needed = 0, 1
        while done < needed and (running := _running(entrants)):
            seed = next(self._seeds)
            for entrant in running:
                entrant.send("trial", case=case, seed=seed)
            expectation = Expectation(self._op, case, seed, self._device)
            for entrant in running:
                if (outputs := entrant.receive_outputs(case, self._device)) is not None:
                    pooled[entrant].pool(expectation.compare(outputs, entrant.kernel.precision))
            done, needed = done + 1, expectation.seeds_needed
        for entrant, comparison in pooled.items():
            entrant.standing.settle(comparison, case)

    def _take_seeds(self, plan: TurnPlan) -> list[int]:
        return [next(self._seeds) for _ in range(plan.sets)]

    def _turn(self, entrant: Entrant, case: Case, plan: TurnPlan, seeds: list[int]) -> Turn | None:
        if not entrant.running:
            return None
        entrant.send("turn", extra_seconds=plan.rest, case=case, seeds=seeds, plan=plan)
        return entrant.receive_turn()

    def _warm_up(self, entrants: Sequence[Entrant], case: Case, plan: TurnPlan) -> list[float]:
        """Two untimed turns each, the first without the gate. Returns the times of the second."""
        turns = []
        for step in (replace(plan, gated=False), plan):
            seeds = self._take_seeds(step)
            turns = [
                self._turn(entrant, case, replace(step, rest=0), seeds) for entrant in entrants
            ]
        return [turn.seconds for turn in turns if turn]

    def plan(self, entrants: Sequence[Entrant], case: Case, method: Method) -> TurnPlan | None:
        """None if no entrant is left to race."""
        rough = self._warm_up(entrants, case, _ROUGH_PLAN)
        return method.plan(self._device, self._op.bytes(case), rough) if rough else None

    def race(
        self,
        entrants: Sequence[Entrant],
        case: Case,
        plan: TurnPlan,
        rounds: int,
        on_round: Callable[[int], None],
    ) -> None:
        """Adds a list of turns to each standing, and judges two of each entrant's timed calls."""
        self._warm_up(entrants, case, replace(plan, calls=plan.sets, lead_in=0))
        seeds = [self._take_seeds(plan) for _ in range(rounds)]
        # The last call, and one that cannot be foreseen from the seed.
        watched = {(rounds - 1, plan.sets - 1)}
        watched.add((secrets.randbelow(rounds), secrets.randbelow(plan.sets)))
        kept: dict[int, dict[Entrant, list[Tensor]]] = {seeds[r][i]: {} for r, i in watched}
        for entrant in entrants:
            entrant.standing.turns.append([])
        for round_, entrant in turn_order(_running(entrants), rounds, next(self._seeds)):
            on_round(round_)
            if turn := self._turn(entrant, case, plan, seeds[round_]):
                entrant.standing.turns[-1].append(turn)
            for index, seed in enumerate(seeds[round_]):
                if seed in kept and entrant.running:
                    entrant.send("timed_output", index=index)
                    kept[seed][entrant] = entrant.receive_outputs(case, self._device) or []
        self._judge_timed_calls(entrants, case, kept)

    def _judge_timed_calls(
        self, entrants: Sequence[Entrant], case: Case, kept: dict[int, dict[Entrant, list[Tensor]]]
    ) -> None:
        """After the race, so that the judge's own work warms nobody's turn."""
        pooled = {entrant: Comparison() for entrant in _running(entrants)}
        for seed, outputs in kept.items() if pooled else ():
            expectation = Expectation(self._op, case, seed, self._device)
            for entrant, comparison in pooled.items():
                comparison.pool(expectation.compare(outputs[entrant], entrant.kernel.precision))
        for entrant, comparison in pooled.items():
            for finding in comparison.conclude():
                text = f"passed its check, but in a timed call {finding.message}"
                entrant.standing.add([Finding("wrong-when-timed", text)])
