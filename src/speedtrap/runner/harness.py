"""Puts contenders through one case: trials before the judge, then a race."""

import hashlib
import secrets
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from speedtrap.core.case import BACKWARD, Case
from speedtrap.core.op import Op
from speedtrap.core.record import GIVEN_INPUTS, Finding
from speedtrap.judge.comparison import Comparison
from speedtrap.judge.expectation import Expectation
from speedtrap.judge.threads import one_thread_if_small
from speedtrap.judge.trial import Trial
from speedtrap.runner import warm_workers
from speedtrap.runner.contender import Contender, launch_all, release_all
from speedtrap.runner.loop import time_in_a_loop
from speedtrap.timing.method import Method, TurnPlan
from speedtrap.timing.race import turn_order
from speedtrap.timing.stopwatch import Turn

_ROUGH_PLAN = TurnPlan(calls=1, sets=1)
_LARGEST_PREPARED = 1 << 20
_CROWDING = 24

TimedOutputs = dict[int, dict[Contender, list[Tensor]]]
"""By the seed of the inputs."""


def _running(contenders: Sequence[Contender]) -> list[Contender]:
    return [contender for contender in contenders if contender.running]


def _judge(contender: Contender, trial: Trial, expectation: Expectation) -> Comparison:
    comparison = expectation.compare(trial.outputs, contender.result.precision)
    for clues in comparison.clues.values() if trial.stale else ():
        clues["cause"] = "it returned the result of an earlier call, whose inputs were different"
    return comparison


def _unrepeatable(repeats: Comparison, held: bool) -> list[Finding]:
    kind, when = "race", "was right once, but in a repeat on the same inputs"
    if held:
        kind, when = "escaped-work", "works on another stream without waiting for its inputs:"
    return [
        Finding(kind, f"{when} {it.message}", details={"where": it.details.get("where", "")})
        for it in repeats.conclude()[:1]
    ]


class Harness:
    """Hands out seeds, never the same one twice. `seed` and the case alone fix their order, so
    that one case can be repeated without those before it."""

    def __init__(self, op: Op, device: str, seed: int) -> None:
        self._op, self._device, self._seed = op, device, seed
        self._used: Counter[str] = Counter()
        self._ahead: int | None = None
        """The seed of the next trial, if the worker has been asked for it already."""
        self._prepared: dict[tuple[Case, int], Expectation] = {}

    def _seed_of(self, case: Case, count: int) -> int:
        key = f"{self._seed} {case} {count}".encode()
        return int.from_bytes(hashlib.sha256(key).digest()[:7], "big")

    def _next_seed(self, case: Case) -> int:
        self._used[str(case)] += 1
        return self._seed_of(case, self._used[str(case)])

    def _crowds(self, case: Case) -> bool:
        """Whether the GPU has room for only one process's copies of the case at a time."""
        if self._device != "cuda":
            return False
        card = torch.cuda.get_device_properties(torch.cuda.current_device())
        return bool(self._op.bytes(case) * _CROWDING > card.total_memory)

    def _fits_beside_a_worker(self, case: Case) -> bool:
        """Whether the judge can work on it beside a worker, and not compete for memory or cores."""
        return self._op.is_small(case) and not self._crowds(case)

    def prepare(self, contender: Contender, cases: Sequence[Case]) -> None:
        """Starts a lone contender on the first case, which must be examined next. A first call
        often compiles, so until it returns the judge works out what the cases expect."""
        contender.begin(cases[0])
        launch_all([contender])
        if not contender.running or not self._fits_beside_a_worker(cases[0]):
            return
        seeds = [self._seed_of(it, self._used[str(it)] + 1) for it in cases]
        self._ahead = self._ask([contender], cases[0])
        for case, seed in zip(cases, seeds, strict=True):
            if contender.has_replied():
                break
            if self._fits_beside_a_worker(case) and self._op.bytes(case) <= _LARGEST_PREPARED:
                with one_thread_if_small(self._op, case):
                    expectation = Expectation(self._op, case, seed, self._device)
                    expectation.peer_errors(contender.precision_on(case))
                self._prepared[case, seed] = expectation

    def examine(
        self, contenders: Sequence[Contender], case: Case, following: Case | None = None
    ) -> None:
        """Judges the contenders on one case. They run at the same time, if there is room.

        A lone contender may start on `following` meanwhile. Unless it fails, that case must be
        examined next.
        """
        self._examine_each(contenders, [case], following)

    def examine_probes(self, contenders: Sequence[Contender], case: Case) -> None:
        """Judges them on all that they must pass before they are timed on a case."""
        given = contenders[0].spec.problem.inputs == GIVEN_INPUTS
        self._examine_each(contenders, [case] if given else self._op.probes_on(case, self._device))

    def _examine_each(
        self, contenders: Sequence[Contender], cases: Sequence[Case], following: Case | None = None
    ) -> None:
        launch_all(contenders)
        for case in cases:
            with one_thread_if_small(self._op, case):
                self._examine(contenders, case, following)
        for contender in contenders:
            contender.result.require_evidence()

    def _ask(self, contenders: Sequence[Contender], case: Case) -> int:
        """For a trial. Returns its seed."""
        seed, self._ahead = self._ahead, None
        if seed is None:
            seed = self._next_seed(case)
            for contender in contenders:
                contender.ask("trial", case, seed=seed)
        return seed

    def _ask_ahead(self, contender: Contender, case: Case, upcoming: Case | None) -> None:
        """Keeps the worker busy while its outputs on `case`, which the judge has copied, are
        compared. Another dtype may be one that the kernel does not take."""
        if upcoming is None or not contender.running or upcoming.dtype != case.dtype:
            return
        if self._fits_beside_a_worker(case) and self._fits_beside_a_worker(upcoming):
            self._ahead = self._ask([contender], upcoming)

    def _examine(self, contenders: Sequence[Contender], case: Case, following: Case | None) -> None:
        pooled = {contender: Comparison() for contender in _running(contenders)}
        repeats = {contender: Comparison() for contender in pooled}
        held: set[Contender] = set()
        done, needed = 0, 1
        while done < needed and (running := _running(contenders)):
            crowded = self._crowds(case)
            seed = self._ask(() if crowded else running, case)
            expectation = self._prepared.pop((case, seed), None) or Expectation(
                self._op, case, seed, self._device
            )
            expectation.peer_errors(running[0].result.precision)  # While the workers work.
            done, needed = done + 1, expectation.seeds_needed
            for contender in running:
                if crowded:
                    torch.cuda.empty_cache()
                    contender.ask("trial", case, seed=seed, frugal=True)
                trial = contender.receive_trial(case)
                contender.note_declining(expectation.signature, case)
                if trial is None:
                    continue
                if len(contenders) == 1:
                    self._ask_ahead(contender, case, case if done < needed else following)
                pooled[contender].pool(first := _judge(contender, trial, expectation))
                if trial.deviant:
                    first = expectation.compare(trial.deviant, contender.result.precision)
                    held |= {contender} if trial.held and first.clues else set()
                repeats[contender].pool(first)
                del trial
            del expectation
        for contender, comparison in pooled.items():
            contender.result.settle(comparison, case)
            if contender.running:
                contender.result.add(_unrepeatable(repeats[contender], contender in held), case)
            if contender.running and not comparison.doubt():
                contender.passed.add(case)
            if self._ahead is not None and not contender.running:
                self._ahead = None
                contender.stop()  # Nobody will read its next reply.

    def _take_seeds(self, case: Case, plan: TurnPlan) -> list[int]:
        return [self._next_seed(case) for _ in range(plan.sets)]

    def _turn(
        self, contender: Contender, case: Case, plan: TurnPlan, seeds: list[int]
    ) -> Turn | None:
        if not contender.running:
            return None
        if frugal := self._crowds(case):
            torch.cuda.empty_cache()
        contender.ask("turn", case, extra_seconds=plan.rest, seeds=seeds, plan=plan, frugal=frugal)
        return contender.receive_turn()

    def _warm_up(self, contenders: Sequence[Contender], case: Case, plan: TurnPlan) -> list[float]:
        """Two untimed turns each, the first with no blocking kernel. Returns the second's times."""
        turns = []
        for step in (replace(plan, gated=False), plan):
            seeds = self._take_seeds(case, step)
            turns = [
                self._turn(contender, case, replace(step, rest=0), seeds)
                for contender in contenders
            ]
        return [turn.seconds for turn in turns if turn]

    def plan(self, contenders: Sequence[Contender], case: Case, method: Method) -> TurnPlan | None:
        """None if no contender is left to race."""
        warm_workers.dismiss()
        rough = self._warm_up(contenders, case, _ROUGH_PLAN)
        return method.plan(self._device, self._op.bytes(case), rough) if rough else None

    def race(
        self,
        contenders: Sequence[Contender],
        case: Case,
        plan: TurnPlan,
        rounds: int,
        on_round: Callable[[int], None],
    ) -> TimedOutputs:
        """Adds a list of turns to each result. Returns the outputs of two of each contender's
        timed calls, for `judge_timed_calls`.

        A turn that other processes disturbed is taken again, at most `rounds` times in all for
        each contender.
        """
        self._warm_up(contenders, case, replace(plan, calls=plan.sets, lead_in=0))
        seeds = [self._take_seeds(case, plan) for _ in range(rounds)]
        # The last call, and one that cannot be foreseen from the seed.
        watched = {(rounds - 1, plan.sets - 1)}
        watched.add((secrets.randbelow(rounds), secrets.randbelow(plan.sets)))
        kept: TimedOutputs = {}
        retakes: Counter[Contender] = Counter()
        for contender in contenders:
            contender.result.turns.append([])
        for round_, contender in turn_order(_running(contenders), rounds, self._next_seed(case)):
            on_round(round_)
            turn = self._turn(contender, case, plan, used := seeds[round_])
            while turn and turn.disturbed and retakes[contender] < rounds:
                retakes[contender] += 1
                turn = self._turn(contender, case, plan, used := self._take_seeds(case, plan))
            if turn:
                contender.result.turns[-1].append(turn)
            for index, seed in enumerate(used):
                if (round_, index) in watched and contender.running:
                    contender.send("timed_output", index=index)
                    trial = contender.receive_trial(case, "cpu" if self._crowds(case) else None)
                    kept.setdefault(seed, {})[contender] = trial.outputs if trial else []
        for contender in _running(contenders):
            if case.direction != BACKWARD:
                time_in_a_loop(contender, partial(self._turn, contender, case, seeds=seeds[0][:1]))
        for contender in _running(contenders) if case.direction else ():
            contender.ask("memory", case, seed=seeds[0][0])
            contender.result.peak_bytes = contender.receive(lambda reply: int(reply["bytes"]))
        release_all(contenders)
        return kept

    def trace(self, contender: Contender, case: Case) -> dict[str, Any] | None:
        """One call under PyTorch's profiler: see `record_trace`. None if the kernel fails."""
        launch_all([contender])
        if not contender.running:
            return None
        contender.ask("trace", case, seed=self._next_seed(case))
        trace: dict[str, Any] | None = contender.receive(lambda reply: reply)
        return trace

    def judge_timed_calls(
        self, contenders: Sequence[Contender], case: Case, kept: TimedOutputs
    ) -> None:
        """After the race, so that the judge's own work warms nobody's turn."""
        pooled = {contender: Comparison() for contender in _running(contenders)}
        for seed, outputs in kept.items() if pooled else ():
            expectation = Expectation(self._op, case, seed, self._device)
            for contender in filter(pooled.__contains__, outputs):
                timed = [x.to(self._device) for x in outputs[contender]]
                pooled[contender].pool(expectation.compare(timed, contender.result.precision))
            del expectation
        for contender, comparison in pooled.items():
            for finding in comparison.conclude():
                text = f"passed its check, but in a timed call {finding.message}"
                contender.result.add([Finding("wrong-when-timed", text)])
