"""Plans a job for each attempt of an experiment, so that each gets one record."""

import secrets
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

from speedtrap.core.case import Case
from speedtrap.core.record import Finding, Record
from speedtrap.workflows.dispatch import Dispatch, Task
from speedtrap.workflows.evolve.candidate import judge_candidate
from speedtrap.workflows.evolve.description import describe_problem
from speedtrap.workflows.evolve.experiment import Attempt, Experiment
from speedtrap.workflows.evolve.keys import Keys
from speedtrap.workflows.evolve.population import ranking, score
from speedtrap.workflows.evolve.request import SearchRequest
from speedtrap.workflows.executors.job import Job, Reply


class Evaluator:
    def __init__(
        self,
        dispatch: Dispatch,
        experiment: Experiment,
        search: SearchRequest,
        keys: Keys,
        on_record: Callable[[Record], None],
    ) -> None:
        self.experiment = experiment
        self._dispatch, self._search, self._request = dispatch, search, search.request
        self._keys, self._on_record = keys, on_record
        self._tasks: dict[Future[Reply], Task] = {}
        self.description = dispatch.ask(self._request, Job.of(describe_problem, search=search)).data
        self.suffix: str = self.description["suffix"]
        self._case = Case.from_json(self.description["case"])
        # Asked for now, so that a failure need not wait for a free card later.
        (self.blank,) = dispatch.blank(self._request, self._case).records

    def submit(self, attempt: Attempt, final: bool = False) -> "Future[Reply]":
        """Starts judging an attempt. Pass the future to `collect`."""
        name = self.experiment.kernel_name(attempt.number)
        best = max(map(score, ranking(self.experiment.judged())), default=0.0)
        job = Job.of(
            judge_candidate,
            search=self._search,
            name=name,
            source=self.experiment.source_of(attempt).encode(),
            # The winner's inputs are ones that no proposer can have foreseen.
            seed=secrets.randbits(31) if final else self._request.judge.seed + attempt.number,
            bar=None if final else best,
        )
        task = Task(
            self._request,
            Finding(attempt.flaw[0], attempt.flaw[1]) if attempt.flaw else job,
            then=self._note,
            amend=partial(self._amend, attempt, final),
            blame=name,
            case=self._case,
        )
        future = self._dispatch.submit(task)
        self._tasks[future] = task
        return future

    def collect(self, future: "Future[Reply]") -> None:
        self._dispatch.collect(self._tasks.pop(future), future)

    def _amend(self, attempt: Attempt, final: bool, reply: Reply) -> Reply:
        reply = reply.redacted(self._keys.secrets)
        record, *baselines = reply.records
        if not record.source:  # No judge saw it, and it lies in no file.
            source = {record.kernel + self.suffix: attempt.source} if attempt.source else {}
            record = replace(record, source=source, language=self._search.language, command="")
        twins = (it for it in self.experiment.judged() if it.source == attempt.source)
        if attempt.source and not final and (twin := next(twins, None)):
            text = f"has the same source as attempt {twin.number}"
            record.findings.append(Finding("duplicate", text, "note"))
        self.experiment.label(attempt, record, final)
        return Reply([*baselines, record], reply.blobs)

    def _note(self, reply: Reply) -> None:
        self.experiment.attach(reply.records[-1])
        self._on_record(reply.records[-1])

    def winner(self, on_start: Callable[[Attempt], None]) -> Attempt | None:
        """The best that passes again on fresh inputs. The search's own figure for it is the
        highest of many noisy ones, so only the new one is to be quoted."""
        while ranked := ranking(self.experiment.judged()):
            if (best := ranked[0]).final:
                return best
            on_start(best)
            self.collect(self.submit(best, final=True))
        return None
