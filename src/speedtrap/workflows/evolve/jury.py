"""Sends an experiment's attempts to the stations, and stores one record for each."""

import secrets
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import asdict

from speedtrap.core.errors import Unavailable, UsageError
from speedtrap.core.record import Finding, Record
from speedtrap.formats.spec import problem_spec
from speedtrap.workflows.evolve import briefing, contest
from speedtrap.workflows.evolve.experiment import Attempt, Experiment
from speedtrap.workflows.evolve.keys import Keys
from speedtrap.workflows.evolve.population import ranking, score
from speedtrap.workflows.evolve.terms import Terms
from speedtrap.workflows.executors.job import Job, Lost, Reply
from speedtrap.workflows.executors.parcel import gather
from speedtrap.workflows.executors.pool import Pool
from speedtrap.workflows.executors.results import failure, unpack


class Jury:
    def __init__(
        self,
        pool: Pool,
        experiment: Experiment,
        terms: Terms,
        keys: Keys,
        seed: int,
        on_record: Callable[[Record], None],
    ) -> None:
        self.experiment = experiment
        self._pool, self._keys, self._seed, self._on_record = pool, keys, seed, on_record
        self._terms = asdict(terms)
        self._files = gather([], terms.problem if problem_spec(terms.problem).outside else None)
        try:
            self.brief = pool.submit(
                Job.of(briefing.brief, self._files, terms=self._terms)
            ).result()
        except Lost as loss:
            raise Unavailable(f"cannot prepare {terms.problem}: {loss}") from None
        (self.blank,), self._problem = unpack(self.brief)
        self.suffix: str = self.brief["suffix"]

    def submit(self, attempt: Attempt, final: bool = False) -> "Future[Reply]":
        if attempt.flaw:
            nothing: Future[Reply] = Future()
            nothing.set_result({})
            return nothing
        best = max(map(score, ranking(self.experiment.judged())), default=0.0)
        job = Job.of(
            contest.judge,
            self._files,
            terms=self._terms,
            name=self.experiment.kernel_name(attempt.number),
            source=self.experiment.source_of(attempt).encode(),
            # The winner's inputs are ones that no proposer can have foreseen.
            seed=secrets.randbits(31) if final else self._seed + attempt.number,
            bar=None if final else best,
        )
        return self._pool.submit(job)

    def _records(
        self, attempt: Attempt, reply: "Future[Reply]"
    ) -> tuple[list[Record], list[bytes]]:
        name = self.experiment.kernel_name(attempt.number)
        try:
            if not attempt.flaw:
                return unpack(self._keys.redact(reply.result()))
            kind, message = attempt.flaw
        except Lost as loss:
            kind, message = "crash", f"took down its judge twice: {loss}"
        except UsageError as error:  # The terms are known to be good, so the source is not.
            kind, message = "build", str(error)
        source = {name + self.suffix: attempt.source} if attempt.source else {}
        message = self._keys.redact(message)
        return [failure(self.blank, kind, message, kernel=name, source=source)], self._problem

    def settle(self, attempt: Attempt, reply: "Future[Reply]", final: bool = False) -> None:
        (record, *baselines), blobs = self._records(attempt, reply)
        twins = (it for it in self.experiment.judged() if it.source == attempt.source)
        if attempt.source and not final and (twin := next(twins, None)):
            text = f"has the same source as attempt {twin.number}"
            record.findings.append(Finding("duplicate", text, "note"))
        for baseline in baselines:
            self.experiment.store.append(baseline, *blobs)
        self.experiment.settle(attempt, record, *blobs, final=final)
        self._on_record(record)

    def winner(self, on_start: Callable[[Attempt], None]) -> Attempt | None:
        """The best that passes again on fresh inputs. The search's own figure for it is the
        highest of many noisy ones, so only the new one is to be quoted."""
        while ranked := ranking(self.experiment.judged()):
            if (best := ranked[0]).final:
                return best
            on_start(best)
            self.settle(best, self.submit(best, final=True), final=True)
        return None
