"""A kernel that is being judged or raced: its worker, and what is known of it on one case."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from speedtrap.core.case import BACKWARD, Case
from speedtrap.core.dtypes import FULL_PRECISION, lowest_class
from speedtrap.core.op import Op
from speedtrap.core.record import Finding, Verdict
from speedtrap.core.redaction import redact
from speedtrap.formats.callables.files import FunctionFile
from speedtrap.formats.outside.function_problem import FunctionProblem
from speedtrap.formats.python_file import PythonFile
from speedtrap.formats.source import takes_triton_as_it_is
from speedtrap.formats.spec import KernelSpec
from speedtrap.judge.comparison import DOUBTS, Comparison
from speedtrap.judge.trial import Trial
from speedtrap.library.kernels import obstacle
from speedtrap.runner import fork_server
from speedtrap.runner.loaded_files import fingerprint, parse_notes
from speedtrap.runner.warm_workers import new_worker, retire
from speedtrap.runner.worker import Worker, WorkerFailure
from speedtrap.timing.partition import green_multiprocessors
from speedtrap.timing.stopwatch import Turn

_EXCUSES = {"declined": "declined", "unavailable": "unavailable", "memory-taken": "unavailable"}
"""The kinds of failure that are no fault of the kernel's, each with the kind of its finding."""


def _in_backward(finding: Finding) -> Finding:
    """Some libraries write gradients over what they were given, to save memory. The forward pass
    has been checked not to."""
    if finding.kind != "input-changed":
        return finding
    text = (
        "its backward pass overwrites an input or an upstream gradient, which others may still need"
    )
    return Finding(finding.kind, text, "warning")


@dataclass
class CaseResult:
    """What the judge has found on one case."""

    case: Case
    verdict: Verdict = "pass"
    findings: list[Finding] = field(default_factory=list)
    max_difference: float | None = None
    allowance_used: float | None = None
    turns: list[list[Turn]] = field(default_factory=list)
    """A list for each process."""
    loop_seconds: float | None = None
    """For one call of many in a Python loop."""
    peak_bytes: int | None = None
    failed_on: Case | None = None
    """The case, or the probe of it, that gave the first error."""
    precision: str = FULL_PRECISION
    """The class that it is judged in."""
    evidence: bool = False
    """Whether it has passed a probe that a wrong kernel would have failed."""
    lacked_memory: bool = False
    """Whether the GPU's memory ran out in the worker, whoever held it."""

    @property
    def declined(self) -> bool:
        return any(finding.kind == "declined" for finding in self.findings)

    @property
    def dropped(self) -> bool:
        """Whether the case cannot tell right from wrong."""
        return self.verdict == "unjudged" and any(it.kind in DOUBTS for it in self.findings)

    def add(self, findings: Iterable[Finding], case: Case | None = None) -> None:
        for finding in findings:
            finding = replace(finding, case=str(case or self.case))
            mild = finding.severity != "error"
            if not any(
                it == finding or (mild and it.message == finding.message) for it in self.findings
            ):
                self.findings.append(finding)
            if finding.severity == "error":
                self.verdict, self.failed_on = "fail", self.failed_on or case or self.case

    def excuse(self, kind: str, reason: str) -> None:
        """The kernel is not at fault, but cannot be judged here."""
        self.add([Finding(kind, reason, "note")])
        if self.verdict == "pass":
            self.verdict = "unjudged"

    def settle(self, comparison: Comparison, case: Case) -> None:
        self.add(comparison.conclude(), case)
        if self.verdict == "pass":
            if doubt := comparison.doubt():
                return self.add([doubt] if case == self.case else [])
            self.evidence = True
        if comparison.errors:
            self.allowance_used = max(self.allowance_used or 0.0, *comparison.shares())
            if self.verdict == "fail" or case.distribution == self.case.distribution:
                differences = (errors.largest_difference for errors in comparison.errors)
                self.max_difference = max(self.max_difference or 0.0, *differences)

    def require_evidence(self) -> None:
        """After the last probe."""
        if self.verdict == "pass" and not self.evidence:
            self.verdict = "unjudged"


class Contender:
    """No failure of its kernel raises: each goes into `result`, and `running` turns false."""

    def __init__(
        self, spec: KernelSpec, op: Op, device: str, timeout: float, no_library: bool = False
    ) -> None:
        self.spec = spec
        self.kernel = spec.load(op)
        self.label = self.kernel.name
        """Unique within a race."""
        self.sources = {path: redact(path.read_bytes()) for path in self.kernel.program.sources()}
        """As they were when the run began; and then each other that a worker loads."""
        self.data: dict[Path, str] = {}
        """The fingerprint of each other file of the user's that a worker has read."""
        if isinstance(program := self.kernel.program, FunctionFile):  # What it closes over.
            self.data[program.path] = fingerprint(program.path)
        self.device = device
        self.broken: WorkerFailure | None = None
        """Why it cannot be loaded, on any case."""
        if reason := obstacle(self.kernel, device):
            self.broken = WorkerFailure("unavailable", reason)
        self.op, self._timeout, self.no_library = op, timeout, no_library
        self._worker: Worker | None = None
        self._grace: float = 0
        self._takes: dict[str, bool] = {}
        self.passed: set[Case] = set()

    @property
    def running(self) -> bool:
        return self.result.verdict == "pass"

    def precision_on(self, case: Case) -> str:
        """The class that it declares, or the problem's own if that is lower."""
        if self.broken:
            return self.kernel.precision
        return lowest_class(self.kernel.precision, self.op.precision(case, self.device))

    def note_declining(self, signature: str, case: Case) -> None:
        """After a trial. A kernel may decline shapes, dtypes and layouts, but never values."""
        takes = not self.result.declined
        if (self.running or not takes) and self._takes.setdefault(signature, takes) != takes:
            text = "declines some values, and takes others of the same shapes, dtypes and layouts"
            self.result.add([Finding("declined-by-value", text)], case)

    def begin(self, case: Case) -> None:
        self.result, self._asked = CaseResult(case, precision=self.precision_on(case)), case
        if self.broken:
            self._note(self.broken)
        elif case.dtype not in self.kernel.dtypes:
            self.result.excuse("declined", f"takes {' or '.join(self.kernel.dtypes)} only")

    def _note(self, failure: WorkerFailure) -> None:
        self.result.lacked_memory |= failure.kind in ("out-of-memory", "memory-taken")
        if failure.kind in _EXCUSES:
            self.result.excuse(_EXCUSES[failure.kind], str(failure))
        else:
            finding = Finding(failure.kind, str(failure), details=failure.details)
            self.result.add([finding], self._asked)

    def launch(self) -> bool:
        """Starts loading in a new worker, unless there is one. If so, `await_launch` follows."""
        if self._worker or not self.running:
            return False
        index = torch.cuda.current_device() if self.device == "cuda" else 0
        takes_triton = any(takes_triton_as_it_is(str(it)) for it in [*self.sources][:1])
        if self.spec.problem.backward or isinstance(self.op, FunctionProblem):
            fork_server.preload_symbolic_shapes()
        self._worker = new_worker(self.device, self._timeout, index, takes_triton)
        threads = torch.get_num_threads()
        green = green_multiprocessors() if self.device == "cuda" else None
        place = {"device": self.device, "index": index, "threads": threads, "green": green}
        program = self.kernel.program
        slow = program.build_seconds
        self._grace = slow if isinstance(program, PythonFile) and program.builds_late else 0
        self.send("load", extra_seconds=slow, spec=self.spec, no_library=self.no_library, **place)
        return True

    def await_launch(self) -> None:
        if self.receive(lambda reply: reply) is None:
            self.broken = self._last_failure
            self.stop()

    def send(self, request: str, **arguments: Any) -> None:
        assert self._worker is not None
        self._worker.send(request, **arguments)

    def ask(self, request: str, case: Case, extra_seconds: float = 0, **arguments: Any) -> None:
        """Sends a request that calls the kernel. A worker's first may have to build it."""
        arguments["extra_seconds"] = extra_seconds + self._grace
        self._asked, self._grace = case, 0
        self.send(request, case=case, hints=self.op.hints(case, self.device), **arguments)

    def has_replied(self) -> bool:
        return self._worker is None or self._worker.has_replied()

    def _note_loaded(self, notes: bytes) -> None:
        if notes:
            sources, data = parse_notes(notes)
            known = {*self.sources, *self.data, *self.op.sources()}
            self.sources |= {path: redact(it) for path, it in sources.items() if path not in known}
            self.data |= {path: it for path, it in data.items() if path not in known}

    def receive(self, read: Callable[[dict[str, Any]], Any]) -> Any:
        assert self._worker is not None
        try:
            try:
                reply = self._worker.receive()
            finally:
                self._note_loaded(self._worker.newly_loaded())
            try:
                return read(reply)
            except (KeyError, TypeError, ValueError, AttributeError) as error:
                raise WorkerFailure("tampering", f"garbled its worker's reply: {error}") from error
        except WorkerFailure as failure:
            self._last_failure = failure
            self._note(failure)
            if failure.kind not in _EXCUSES:
                self.stop()  # After a GPU fault, for one, the process is of no more use.
            return None

    def receive_trial(self, case: Case, device: str | None = None) -> Trial | None:
        """None if it has failed already."""
        writable = self.op.writable(case, self.device)

        def read(reply: dict[str, Any]) -> Trial:
            assert self._worker is not None
            found = [Finding(**finding) for finding in reply["findings"]]
            found = [it for it in found if it.details.get("input") not in writable]
            self.result.add(map(_in_backward, found) if case.direction == BACKWARD else found, case)
            tensors, count = (
                self._worker.outputs(reply["outputs"], device or self.device),
                reply["count"],
            )
            return Trial(tensors[:count], [], reply["stale"], tensors[count:], reply["held"])

        trial: Trial | None = self.receive(read)
        return trial if self.running else None

    def receive_turn(self) -> Turn | None:
        def read(reply: dict[str, Any]) -> Turn:
            if not 0 < reply["seconds"] < 1e6:
                raise ValueError(f"a time of {reply['seconds']} s")
            return Turn(**reply)

        turn: Turn | None = self.receive(read)
        return turn

    def release(self) -> bool:
        """Has its worker, if there is one, free its memory. If so, a reply follows."""
        if self._worker:
            self.send("release")
        return bool(self._worker)

    def hang_up(self) -> None:
        if self._worker:
            self._worker.hang_up()

    def give_up_worker(self) -> Worker | None:
        """The caller must end it."""
        worker, self._worker = self._worker, None
        return worker

    def stop(self) -> None:
        if self._worker:
            self._worker.close()
            self._worker = None


def launch_all(contenders: Sequence[Contender]) -> None:
    for contender in [contender for contender in contenders if contender.launch()]:
        contender.await_launch()


def release_all(contenders: Sequence[Contender]) -> None:
    for contender in [contender for contender in contenders if contender.release()]:
        contender.receive(lambda reply: reply)


def stop_all(contenders: Sequence[Contender]) -> None:
    for contender in contenders:
        contender.hang_up()
    for contender in contenders:
        contender.stop()


def retire_all(contenders: Sequence[Contender]) -> None:
    """As `stop_all`, for a caller that times nothing next."""
    retire([worker for it in contenders if (worker := it.give_up_worker())])


@contextmanager
def stopping(contenders: Sequence[Contender]) -> Iterator[None]:
    try:
        yield
    finally:
        stop_all(contenders)
