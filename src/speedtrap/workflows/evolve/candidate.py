"""The job that judges and times one candidate of an experiment."""

import json
import os
import tempfile
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path

from speedtrap.core.errors import StorageError, UsageError
from speedtrap.core.record import Finding, Record
from speedtrap.formats.outside.function_problem import FunctionProblem
from speedtrap.formats.spec import assignments, kernel_spec
from speedtrap.library.baselines import EAGER
from speedtrap.runner.contender import CaseResult, Contender, stopping
from speedtrap.runner.harness import Harness
from speedtrap.workflows.cases import cases_to_check, check_fits, many
from speedtrap.workflows.commands import case_flags, command_line
from speedtrap.workflows.evolve.request import SUFFIXES, SearchRequest
from speedtrap.workflows.executors.job import JobContext, Reply
from speedtrap.workflows.jobs.check import check_kernel, examine_all, overall
from speedtrap.workflows.jobs.profile import summarise
from speedtrap.workflows.jobs.race import RaceSession, race_case
from speedtrap.workflows.lineup import baselines_for
from speedtrap.workflows.machine import require
from speedtrap.workflows.progress import silent
from speedtrap.workflows.recording import Recorder


class SearchSession:
    """An experiment's problem and case, and the baseline's worker, which stays loaded."""

    def __init__(self, search: SearchRequest) -> None:
        request = search.request
        assert request.judge.device
        self.device, self.language = request.judge.device, search.language
        require(self.device)
        self.spec = request.problem_spec()
        self.op = op = self.spec.load()
        usual = op.default_dtype(self.device)
        named = replace(request.cases, option=assignments(request.cases.option, "--option"))
        self.case = named.cases(op, usual, op.bench_cases(usual, self.device))[-1]
        self.case = self.case.but(direction=op.directions[-1] if op.directions else "")
        check_fits(op, [self.case], self.device)
        # Such a solution is a Python class, which compiles any CUDA or C++ inline.
        self.suffix = ".py" if op.entry == "ModelNew" else SUFFIXES[self.language]
        self.request = request.but(shape=self.case.size if op.dims else None, dtype=self.case.dtype)
        if isinstance(op, FunctionProblem):  # A winner must be right on all its sizes.
            self.request = request.but(dtype=self.case.dtype)
        self._baselines = [EAGER, *baselines_for(op, self.device, many(request.race.baseline))]
        self._method = request.race.method
        self._baseline = self._contender(EAGER)

    def close(self) -> None:
        self._baseline.stop()

    def _contender(self, kernel: str) -> Contender:
        judge = self.request.judge
        spec = kernel_spec(self.spec, kernel, judge.precision)
        return Contender(spec, self.op, self.device, judge.timeout, judge.no_library)

    def _command(self, file: Path, seed: int, timed: bool) -> str:
        judge = replace(self.request.judge, seed=seed)
        flags = case_flags(self.op, self.case) | judge.flags(self.device)
        if not timed:
            return command_line(["check", file.name], flags)
        words = ["bench", str(flags.pop("op"))] if "op" in flags else ["bench"]
        race = {"kernel": file.name, "baseline": EAGER, **asdict(self._method)}
        return command_line(words, race | flags)

    def _race(self, candidate: Contender, recorder: Recorder, seed: int, command: str) -> Record:
        candidate.begin(self.case)
        Harness(self.op, self.device, seed).examine([candidate], self.case)
        # Most that fail do so here, and then the baseline need not run.
        if not (candidate.running or candidate.result.dropped):
            return recorder.verdict(candidate, candidate.result, command)
        harness, contenders = Harness(self.op, self.device, seed), [candidate, self._baseline]
        plan = race_case(harness, self.op, contenders, self.case, self._method, silent)
        record, _ = recorder.race(contenders, self._method, plan, command)
        if not self._baseline.running:
            reasons = "; ".join(finding.message for finding in self._baseline.result.findings)
            raise RuntimeError(f"PyTorch itself did not finish the race: {reasons}")
        return record

    def _check(self, candidate: Contender, harness: Harness) -> CaseResult:
        return overall(
            examine_all(harness, candidate, cases_to_check(self.op, candidate, self.request.cases))
        )

    def attempt(self, file: Path, seed: int, bar: float) -> Reply:
        """One whose speedup is above `bar` is also checked on the other cases, and profiled."""
        candidate = self._contender(str(file))
        recorder = Recorder(self.op, self.device, seed)
        with stopping([candidate]):
            record = self._race(candidate, recorder, seed, self._command(file, seed, timed=True))
            if record.verdict == "pass" and record.speedup[EAGER].median > bar:
                harness = Harness(self.op, self.device, seed)
                if (total := self._check(candidate, harness)).verdict == "fail":
                    record = recorder.verdict(candidate, total, self._command(file, seed, False))
                else:
                    _add_findings(record, total.findings)
                    candidate.begin(self.case)
                    trace = harness.trace(candidate, self.case)
                    record.profile = trace and summarise(trace)
        if record.verdict == "unjudged" and any(it.kind == "declined" for it in record.findings):
            record.findings = [replace(it, severity="error") for it in record.findings]
            record.verdict = "fail"  # It declines the one case that counts.
            record.command = f"{self._command(file, seed, timed=False)} --only"
        return Reply([record], recorder.blobs([candidate]))

    def confirm(self, file: Path, seed: int) -> Reply:
        """`check` and then `bench`, with nothing kept from before. The kernel's record is first."""
        self._baseline.stop()
        request = self.request.but(
            kernel=file, seed=seed, baseline=self._baselines, repeat=None, rest=None
        )
        checked = check_kernel(JobContext(), request)
        if checked.records[0].verdict != "pass":
            return checked
        with closing(RaceSession(request)) as session:
            raced = session.race(self.case, silent)
        raced.records.sort(key=lambda record: record.baseline)
        _add_findings(raced.records[0], checked.records[0].findings)
        return raced


def _add_findings(record: Record, findings: list[Finding]) -> None:
    """Adds what only a check sees, such as that the kernel takes few other cases."""
    known = {finding.kind for finding in record.findings}
    record.findings = [*record.findings, *(it for it in findings if it.kind not in known)]


def judge_candidate(
    context: JobContext,
    search: SearchRequest,
    name: str,
    source: bytes,
    seed: int,
    bar: float | None,
) -> Reply:
    """With no `bar`, it is the winner's second judging."""
    session = context.session(SearchSession, search)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        file = Path(folder, name + session.suffix)
        file.write_bytes(source)
        try:
            reply = session.confirm(file, seed) if bar is None else session.attempt(file, seed, bar)
        except StorageError:
            raise
        except UsageError as error:  # The request is known to be good, so the source is not.
            reply = Reply(unusable=str(error))
    return Reply.from_json(json.loads(json.dumps(reply.to_json()).replace(folder + os.sep, "")))
