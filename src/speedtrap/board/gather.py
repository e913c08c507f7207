"""Groups results into problems, kernels, contests and experiments."""

import json
import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from speedtrap.board import ranking
from speedtrap.board.model import (
    Attempt,
    Contender,
    Contest,
    Entry,
    Experiment,
    Problem,
    Result,
    in_package,
)
from speedtrap.board.names import natural, page_url, token

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def _problem_key(result: Result) -> Hashable:
    """Two outside problems of one name are one only if their files are the same."""
    record = result.record
    if in_package(record.problem):
        return record.op
    return record.op, record.level, record.task, *record.problem.values()


def _kernel_key(result: Result) -> Hashable:
    """A kernel of the package keeps its name as it is edited. Files can only share one."""
    record = result.record
    if experiment := result.experiment:
        return experiment["id"], experiment["attempt"], record.kernel, record.precision
    named = record.baseline or in_package(record.source)
    who = () if named else (record.author, record.model, *result.revision)
    return record.kernel, record.baseline, record.precision, record.given_only, *who


def _contest_key(result: Result) -> tuple[str, str, str]:
    record, case = result.record, result.record.case
    if not (record.method or record.time_us):
        return result.card, "", ""
    what = [case.shape, case.dtype, case.layout, case.distribution, case.options]
    what += [case.direction] * bool(case.direction)
    return result.card, str(record.method.get("regime", "burst")), json.dumps(what, sort_keys=True)


def _meet_rivals(results: Sequence[Result]) -> None:
    """A run may race one case many times; the command tells those races apart."""
    for run in grouped(results, lambda it: it.record.run).values():
        baselines = {it.label: it for it in run if it.record.baseline}
        for race in grouped(run, lambda it: it.record.command).values():
            rivals = {it.label: it for it in race if it.record.baseline}
            for result in race:  # An experiment stores the baselines of its winner's race alone.
                result.rivals = rivals or ({} if result.experiment else baselines)


def _find_parents(kernels: Sequence[Contender]) -> None:
    by_name = grouped(kernels, lambda it: it.name)
    by_experiment = {(it.name, it.experiment): it for it in kernels}
    for kernel in kernels:
        kernel.variant = kernel.url[-17:-11] if len(by_name[kernel.name]) > 1 else ""
        name = kernel.record.parent or ""
        parent = by_experiment.get((name, kernel.experiment)) or by_experiment.get((name, None))
        if (trial := kernel.latest.experiment) and kernel.experiment:
            attempt = kernel.experiment.attempts.get(trial.get("parent_attempt", -1))
            parent = attempt.entry.kernel if attempt else parent
        elif len(by_name.get(name, ())) == 1:
            parent = by_name[name][0]
        ancestor = parent
        while kernel.children and ancestor and ancestor is not kernel:
            ancestor = ancestor.parent
        if parent and ancestor is not kernel:  # Records can claim a circle.
            kernel.parent = parent
            parent.children.append(kernel)


def _claim_to_win(final: Attempt) -> tuple[bool, str]:
    """A leader may fail its second judging, and a resumed search may find a better one."""
    return final.result.record.verdict == "pass", final.result.record.created


def _find_experiments(problem: Problem, contests: Sequence[Contest]) -> None:
    found: dict[str, Experiment] = {}
    for entry in (entry for contest in contests for entry in contest.entries):
        for result in entry.history:
            if not (trial := result.experiment):
                continue
            if trial["id"] not in found:
                name = str(trial.get("name") or trial["id"])
                url = page_url("experiments", name, problem.url, trial["id"])
                found[trial["id"]] = Experiment(name, url, problem)
            experiment = entry.kernel.experiment = found[trial["id"]]
            attempt = Attempt(trial["attempt"], trial.get("parent_attempt"), entry, result)
            if trial.get("final"):
                experiment.final = max(attempt, experiment.final or attempt, key=_claim_to_win)
            if not trial.get("final") or attempt.number not in experiment.attempts:
                experiment.attempts[attempt.number] = attempt
    for experiment in found.values():
        experiment.attempts = dict(sorted(experiment.attempts.items()))
    problem.experiments = list(found.values())


def _prominence(contest: Contest) -> tuple[bool, int, bool, int]:
    """An experiment counts as one kernel, however many attempts it made."""
    size = math.prod(contest.case.shape.values()) if contest.case else 0
    field = {entry.kernel.experiment or entry.kernel for entry in contest.ranked}
    return not contest.case, -len(field), contest.regime != "burst", -size


def _problem(key: Hashable, results: Sequence[Result]) -> Problem:
    last = results[-1].record
    url = page_url("problems", last.op, key)
    problem = Problem(last.op, last.level, last.task, in_package(last.problem), url, results[-1])
    kernels: dict[Result, Contender] = {}
    wrong: dict[Hashable, Result] = {}
    for identity, own in grouped(results, _kernel_key).items():
        url = page_url("kernels", own[-1].record.kernel, key, identity)
        problem.kernels.append(kernel := Contender(problem, url, own[-1]))
        kernels.update(dict.fromkeys(own, kernel))
        for it in own:
            if not it.record.baseline and ranking.is_wrong(it):
                wrong[kernel, it.card, it.record.case.dtype, it.revision] = it

    contests = []
    for (card, regime, case), own in grouped(results, _contest_key).items():
        _meet_rivals(own)
        anchor = "case-" + token(card, regime, case)
        contests.append(Contest(card, own[-1].record.case if case else None, regime, anchor))
        for kernel, history in grouped(own, kernels.__getitem__).items():
            it = ranking.result_that_counts(history)
            fault = wrong.get((kernel, card, it.record.case.dtype, it.revision))
            failed = it.record.verdict == "fail"
            entry = Entry(kernel, contests[-1], it, history, it if failed else fault)
            contests[-1].entries.append(entry)
        ranking.settle(contests[-1])
    _find_experiments(problem, contests)
    contests.sort(key=_prominence)
    for entry in (entry for contest in contests for entry in contest.entries):
        entry.kernel.entries.append(entry)
    for kernel in problem.kernels:
        for entry in kernel.entries:
            own_page = page_url("entries", kernel.name, kernel.url, entry.contest.anchor)
            entry.url = own_page if len(kernel.entries) > 1 else kernel.url
    problem.cards = grouped(contests, lambda contest: contest.card)
    _find_parents(problem.kernels)
    return problem


def gather(results: Sequence[Result]) -> list[Problem]:
    """The problems by level and task, built-in ops first. `results` are oldest first."""
    problems = [_problem(key, own) for key, own in grouped(results, _problem_key).items()]
    namesakes = Counter((it.name, it.level, it.task) for it in problems)
    for it in problems:
        it.variant = it.url[-17:-11] if namesakes[it.name, it.level, it.task] > 1 else ""
    return sorted(
        problems,
        key=lambda it: (not it.built_in, not it.level, *map(natural, (it.level, it.task, it.name))),
    )
