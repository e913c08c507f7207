"""Makes records out of what a run found."""

import os
import statistics
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from speedtrap.core.op import Op
from speedtrap.core.record import Finding, Record
from speedtrap.core.redaction import redact
from speedtrap.records.blobs import digest
from speedtrap.runner.contender import CaseResult, Contender
from speedtrap.timing import roofline, stats, telemetry
from speedtrap.timing.disturbance import disturbance
from speedtrap.timing.method import SUSTAINED, Method, TurnPlan
from speedtrap.toolchains.native import PACKAGE, Binary
from speedtrap.workflows.machine import describe


def _name(path: Path, main: Path) -> str:
    """Relative to the package or to the main file, so that it is the same on another machine."""
    return os.path.relpath(path, PACKAGE if PACKAGE in path.parents else main.parent)


def _hashes(files: Mapping[Path, bytes]) -> dict[str, str]:
    return {_name(path, next(iter(files))): digest(text) for path, text in files.items()}


def _fingerprints(contender: Contender) -> dict[str, str]:
    return {_name(path, next(iter(contender.sources))): it for path, it in contender.data.items()}


def _macros(contender: Contender) -> dict[str, str]:
    """Those that all builds of one of our CUDA kernels share. Two rungs may differ in no more."""
    if contender.spec.path or contender.kernel.language != "cuda":
        return {}
    builds = [it.defines for it in contender.kernel.program.units() if isinstance(it, Binary)]
    builds = [*filter(None, builds)] or [{}]
    shared = (it for it in builds[0].items() if all(it in other.items() for other in builds))
    return {name: str(value) for name, value in shared}


def _times_us(case_result: CaseResult) -> list[list[float]]:
    return [[round(turn.seconds * 1e6, 4) for turn in turns] for turns in case_result.turns]


def _note_disturbances(timed: Sequence[Contender]) -> None:
    """A disturbed baseline spoils every speedup of the race."""
    reasons = {it: reason for it in timed if (reason := disturbance(it.result.turns))}
    baseline = next((it.label for it in reasons if it.kernel.baseline), None)
    for contender in timed:
        if baseline or contender in reasons:
            reason = reasons.get(contender) or f"the baseline {baseline} was disturbed"
            text = f"{reason}, so this race decides nothing; race again on a quiet machine"
            contender.result.add([Finding("disturbed", text, "warning")])


class Recorder:
    """The records of one run."""

    def __init__(self, op: Op, device: str, seed: int) -> None:
        self._op, self._seed = op, seed
        self._problem = {path: redact(path.read_bytes()) for path in op.sources()}
        self._run = uuid.uuid4().hex[:12]
        self.machine = describe(device)

    def verdict(self, contender: Contender, case_result: CaseResult, command: str) -> Record:
        kernel = contender.kernel
        return Record(
            op=self._op.name,
            kernel=contender.label,
            language=kernel.language,
            baseline=kernel.baseline,
            case=case_result.case,
            verdict=case_result.verdict,
            precision=case_result.precision,
            inputs=contender.spec.problem.inputs,
            findings=case_result.findings,
            max_difference=case_result.max_difference,
            allowance_used=case_result.allowance_used,
            id=uuid.uuid4().hex[:16],
            run=self._run,
            created=datetime.now(timezone.utc).isoformat(timespec="seconds"),
            machine=self.machine,
            seed=self._seed,
            command=command,
            description=kernel.description,
            source=_hashes(contender.sources),
            data=_fingerprints(contender),
            problem=_hashes(self._problem),
            level=self._op.level,
            task=self._op.task,
            parent=kernel.parent,
            author=kernel.author,
            extra={"macros": macros} if (macros := _macros(contender)) else {},
        )

    def describes(self, record: Record, contender: Contender) -> bool:
        """Whether a stored record is of this problem, on this card, and has each file that the
        kernel is known to load as it is now."""
        now = (self._op.name, _hashes(self._problem), self._seed)
        same = (record.op, record.problem, record.seed) == now
        same &= _hashes(contender.sources).items() <= record.source.items()
        same &= _fingerprints(contender).items() <= record.data.items()
        here = record.machine.get("card") == self.machine["card"]
        return (
            same
            and here
            and (record.precision, record.inputs)
            == (contender.precision_on(record.case), contender.spec.problem.inputs)
        )

    def _place(self, contender: Contender, plan: TurnPlan) -> dict[str, Any] | None:
        """The roofline of a timed contender, which fails if its time is impossible."""
        case_result, case = contender.result, contender.result.case
        if plan.gated and contender.device == "cuda" and not case_result.turns[-1][-1].gated:
            text = "waits for the GPU or queues too many launches, so its time includes the host's"
            case_result.add([Finding("synchronises", text, "warning")])
        work = (self._op.flops(case) or 0, self._op.bytes(case))
        median = stats.pooled_interval(_times_us(case_result)).median
        machine = self.machine
        if count := case_result.turns[-1][-1].multiprocessors:  # A green context, maybe its own.
            machine = {**machine, "multiprocessors": count}
        place, findings = roofline.place(machine, case.dtype, case_result.precision, *work, median)
        if not self._op.least_work:  # It may have found a way that needs less.
            findings = [replace(it, severity="warning") for it in findings]
        case_result.add(findings)
        return place

    def race(
        self, contenders: Sequence[Contender], method: Method, plan: TurnPlan | None, command: str
    ) -> list[Record]:
        """A record for each contender of one case, with a time only if it passed."""
        places = {it: self._place(it, plan) for it in contenders if plan and it.running}
        times = {it: _times_us(it.result) for it in places if it.running}
        _note_disturbances([*times])
        for lost in (it for it in contenders if it.kernel.baseline and it.result.verdict == "fail"):
            text = f"the baseline {lost.label} failed, so there is no speedup over it"
            for contender in times:
                contender.result.add([Finding("baseline-failed", text, "warning")])
        records = [self.verdict(contender, contender.result, command) for contender in contenders]
        for contender, record in zip(contenders, records, strict=True):
            record.method = asdict(method)
            if plan is None or contender not in times:
                continue
            turns = [turn for process in contender.result.turns for turn in process]
            record.method |= {"calls": plan.calls, "gated": all(turn.gated for turn in turns)}
            record.time_us = time = stats.pooled_interval(times[contender])
            record.samples_us = [sample for process in times[contender] for sample in process]
            record.host_us = round(statistics.median(it.host_seconds for it in turns) * 1e6, 2)
            if loop := contender.result.loop_seconds:
                record.loop_us = round(loop * 1e6, 2)
            record.peak_bytes = contender.result.peak_bytes
            record.speedup = {
                other.label: stats.speedup(
                    times[other], times[contender], stats.OFFSET_US[contender.device]
                )
                for other in times
                if other.kernel.baseline and other is not contender
            }
            flops = self._op.flops(record.case)
            record.tflops = None if flops is None else flops / time.median / 1e6
            record.gbps = self._op.bytes(record.case) / time.median / 1e3
            record.roofline = places[contender]
            record.telemetry = telemetry.summarise([turn.sensors for turn in turns])
            if record.telemetry and method.regime == SUSTAINED:
                record.telemetry["energy_j"] = record.telemetry["power_w"] * time.median / 1e6
        return records

    def blobs(self, contenders: Sequence[Contender]) -> list[bytes]:
        """The files whose hashes the records of these contenders hold."""
        sources = (source for contender in contenders for source in contender.sources.values())
        return [*sources, *self._problem.values()]
