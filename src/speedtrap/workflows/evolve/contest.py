"""A station's side of an experiment: judges and times candidates, keeping the baseline warm."""

import json
import os
import tempfile
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from speedtrap.core.errors import UsageError
from speedtrap.core.record import Finding, Record
from speedtrap.formats.spec import kernel_spec, problem_spec
from speedtrap.ops.baselines import EAGER
from speedtrap.runner.contender import CaseResult, Contender, stopping
from speedtrap.runner.harness import Harness
from speedtrap.timing.method import Method
from speedtrap.workflows.batch import tasks
from speedtrap.workflows.bench import race_case
from speedtrap.workflows.cases import CaseOptions, cases_to_check, check_fits
from speedtrap.workflows.check import examine_all, overall
from speedtrap.workflows.commands import case_flags, command_line
from speedtrap.workflows.evolve.terms import SUFFIXES, Terms
from speedtrap.workflows.executors.job import Reply
from speedtrap.workflows.executors.results import pack, unpack
from speedtrap.workflows.lineup import baselines_for
from speedtrap.workflows.machine import require
from speedtrap.workflows.profile import summarise
from speedtrap.workflows.progress import silent
from speedtrap.workflows.recording import Recorder


class Contest:
    def __init__(self, terms: Terms) -> None:
        assert terms.device and terms.language
        self.terms, self.device = terms, terms.device
        require(self.device)
        self.spec = problem_spec(terms.problem, terms.set)
        self.op = op = self.spec.load()
        usual = op.default_dtype(self.device)
        named = CaseOptions(
            terms.shape, dtype=terms.dtype, layout=terms.layout, option=terms.option
        )
        self.case = named.cases(op, usual, op.bench_cases(usual, self.device))[-1]
        check_fits(op, [self.case], self.device)
        # Such a solution is a Python class, which compiles any CUDA or C++ inline.
        self.suffix = ".py" if op.entry == "ModelNew" else SUFFIXES[terms.language]
        shape = self.case.size if op.dims else None
        self._around = replace(named, shape=shape, dtype=self.case.dtype)
        self._baselines = [EAGER, *baselines_for(op, self.device, terms.baselines)]
        self._method = Method.of(terms.regime, terms.repeat, terms.rest, 1)
        self.pacer = self.contender(EAGER)

    def contender(self, kernel: str) -> Contender:
        spec = kernel_spec(self.spec, kernel, self.terms.precision)
        return Contender(spec, self.op, self.device, self.terms.timeout, self.terms.no_library)

    def options(self, seed: int = 0) -> tasks.Options:
        """Those of `check` and `bench` that stand for these terms."""
        terms, kind = self.terms, "problem" if self.spec.outside else "op"
        same = ("set", "device", "precision", "no_library", "timeout")
        shared = {name: getattr(terms, name) for name in same}
        return {kind: terms.problem, "seed": seed, **shared, **asdict(self._around)}

    def _command(self, file: Path, seed: int, timed: bool) -> str:
        flags = case_flags(self.op, self.case) | {"device": self.device, "seed": seed}
        flags |= {"precision": self.terms.precision, "no-library": self.terms.no_library}
        if not timed:
            return command_line(["check", file.name], flags)
        words = ["bench", str(flags.pop("op"))] if "op" in flags else ["bench"]
        race = {"kernel": file.name, "baseline": EAGER, **asdict(self._method)}
        return command_line(words, race | flags)

    def _race(self, candidate: Contender, recorder: Recorder, seed: int, command: str) -> Record:
        candidate.begin(self.case)
        Harness(self.op, self.device, seed).examine([candidate], self.case)
        if not candidate.running:  # As most that fail do, and then the baseline need not run.
            return recorder.verdict(candidate, candidate.result, command)
        harness, contenders = Harness(self.op, self.device, seed), [candidate, self.pacer]
        plan = race_case(harness, self.op, contenders, self.case, self._method, silent)
        record, _ = recorder.race(contenders, self._method, plan, command)
        if not self.pacer.running:
            reasons = "; ".join(finding.message for finding in self.pacer.result.findings)
            raise RuntimeError(f"PyTorch itself did not finish the race: {reasons}")
        return record

    def _check(self, candidate: Contender, harness: Harness) -> CaseResult:
        return overall(
            examine_all(harness, candidate, cases_to_check(self.op, candidate, self._around))
        )

    def attempt(self, file: Path, seed: int, bar: float) -> Reply:
        """One whose speedup is above `bar` is also checked on the other cases, and profiled."""
        candidate = self.contender(str(file))
        recorder = Recorder(self.op, self.device, seed, None)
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
        return pack(
            [record], [*candidate.sources.values(), *map(Path.read_bytes, self.op.sources())]
        )

    def confirm(self, file: Path, seed: int) -> Reply:
        """`check` and then `bench`, with nothing kept from before. The kernel's record is first."""
        self.pacer.stop()
        options = self.options(seed)
        checked = tasks.check_one(str(file), options)
        if checked["result"]["verdict"] != "pass":
            return checked
        del options["distribution"]
        options |= {"kernel": str(file), "baseline": self._baselines, "regime": self.terms.regime}
        records, blobs = unpack(tasks.race(self.case.to_json(), options))
        records.sort(key=lambda record: record.baseline)
        _add_findings(records[0], unpack(checked)[0][0].findings)
        return pack(records, blobs)


def _add_findings(record: Record, findings: list[Finding]) -> None:
    """Adds what only a check sees, such as that the kernel takes few other cases."""
    known = {finding.kind for finding in record.findings}
    record.findings = [*record.findings, *(it for it in findings if it.kind not in known)]


_contests: list[Contest] = []


def contest_for(terms: dict[str, Any]) -> Contest:
    if not _contests or _contests[0].terms != Terms(**terms):
        for old in _contests:
            old.pacer.stop()
        _contests[:] = [Contest(Terms(**terms))]
    return _contests[0]


def judge(terms: dict[str, Any], name: str, source: bytes, seed: int, bar: float | None) -> Reply:
    """With no `bar`, it is the winner's second judging."""
    contest = contest_for(terms)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        file = Path(folder, name + contest.suffix)
        file.write_bytes(source)
        try:
            reply = contest.confirm(file, seed) if bar is None else contest.attempt(file, seed, bar)
        except UsageError as error:
            raise UsageError(str(error).replace(folder + os.sep, "")) from None
    return dict(json.loads(json.dumps(reply).replace(folder + os.sep, "")))
