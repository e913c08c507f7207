"""Puts the problem and what the judge has said so far into a request for the next kernel."""

import json
import re
from dataclasses import asdict
from typing import Any

from speedtrap.core.record import Record
from speedtrap.workflows.evolve.experiment import Attempt, Experiment
from speedtrap.workflows.evolve.population import least_alike, score

PROTOCOL = 1
_RECENT = 6
_EXPLANATIONS = ("where", "cause", "smallest")
_LONGEST_TEXT = 3000
_RULES = (
    "You write fast, correct compute kernels. Reply with one complete source file in one fenced "
    "code block. It is compared with a float64 reference on fresh inputs of several shapes, "
    "layouts and scales, so it must do all the work on every call, at full precision, and leave "
    "its inputs unchanged. It runs with no network."
)


def _clip(text: str, limit: int = _LONGEST_TEXT) -> str:
    """Keeps both ends: a compiler's first error is at the top, and Python's at the bottom."""
    return text if len(text) <= limit else f"{text[: limit // 2]}\n[…]\n{text[-limit // 2 :]}"


def _fenced(source: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", source))])
    return f"{fence}\n{source.rstrip()}\n{fence}"


def _latest(attempt: Attempt) -> Record:
    record = attempt.final or attempt.record
    assert record is not None
    return record


def summary(record: Record) -> str:
    """One line on how a kernel did."""
    if record.time_us is None:
        first = min(record.findings, key=lambda finding: finding.severity != "error")
        return f"{first.kind}: {' '.join(first.message.split())[:160]}"
    ratios = (f"{it.median:.3g}× the speed of {name}" for name, it in record.speedup.items())
    return ", ".join([f"{record.time_us.median:,.1f} µs", *ratios])


def feedback(record: Record) -> str:
    lines = [f"It passed: {summary(record)}." if record.time_us else "It did not pass."]
    for finding in record.findings[:5]:
        where = f" on {finding.case}" if finding.case else ""
        lines.append(f"- {finding.severity}, {finding.kind}{where}: {_clip(finding.message)}")
        lines += [f"  {k}: {finding.details[k]}" for k in _EXPLANATIONS if k in finding.details]
        if finding.kind != "build" and (trace := finding.details.get("trace")):
            lines.append(_fenced(str(trace)[-_LONGEST_TEXT // 2 :]))
        if output := finding.details.get("output"):
            lines.append(f"It printed:\n{_fenced(_clip(str(output), 1000))}")
    if record.gbps:
        arithmetic = f"{record.tflops:.3g} TFLOPS and " if record.tflops else ""
        lines.append(f"It reaches {arithmetic}{record.gbps:.3g} GB/s.")
    if place := record.roofline:
        lines.append(f"That is {place['share']:.0%} of the card's {place['bound']} limit.")
    if record.profile:
        lines.append(f"Its profile: {_clip(json.dumps(record.profile))}")
    return "\n".join(lines)


def _task(experiment: Experiment, problem: dict[str, Any], parent: Attempt | None) -> str:
    parts = [
        f"Write a {problem['language']} kernel for this problem.\n{_fenced(problem['statement'])}",
        f"It is timed on {problem['card']}, on the case {problem['case_name']}, with the inputs:\n"
        + "\n".join(f"- {it}" for it in problem["inputs"]),
    ]
    if problem["no_library"]:
        parts.append("It must not call PyTorch's or a vendor library's own form of the operation.")
    if problem["starter"] and not (parent and score(parent)):
        parts.append(f"A file of the right form looks like this.\n{_fenced(problem['starter'])}")
    if recent := [it for it in experiment.judged()[-_RECENT:] if it is not parent]:
        lines = (f"- attempt {it.number}: {summary(_latest(it))}" for it in recent)
        parts.append("The latest attempts:\n" + "\n".join(lines))
    if parent is None:
        return "\n\n".join(parts)
    if score(parent) and (other := least_alike(experiment, parent)):
        source = _fenced(experiment.source_of(other))
        parts.append(f"Attempt {other.number} took another way ({summary(_latest(other))}).")
        parts[-1] += f"\n{source}"
    parts.append(f"Go on from attempt {parent.number}.\n{_fenced(experiment.source_of(parent))}")
    parts.append(feedback(_latest(parent)))
    parts.append("Make it faster." if score(parent) else "Correct it.")
    return "\n\n".join(parts)


def _describe(experiment: Experiment, attempt: Attempt) -> dict[str, Any]:
    record = _latest(attempt)
    return {
        "attempt": attempt.number,
        "source": experiment.source_of(attempt),
        "verdict": record.verdict,
        "speedup": score(attempt) or None,
        "time_us": record.time_us and record.time_us.median,
        "findings": [asdict(finding) for finding in record.findings],
        "profile": record.profile,
    }


def make_request(
    experiment: Experiment,
    problem: dict[str, Any],
    number: int,
    parent: Attempt | None,
    seed: int,
) -> dict[str, Any]:
    """What a proposer gets. docs/evolve.md lists the fields."""
    return {
        "protocol": PROTOCOL,
        "attempt": number,
        "seed": seed,
        **{key: problem[key] for key in ("op", "case", "language", "device", "card", "starter")},
        "parent": parent and _describe(experiment, parent),
        "tried": list(dict.fromkeys(it.source for it in experiment.attempts.values() if it.source)),
        "messages": [
            {"role": "system", "content": _RULES},
            {"role": "user", "content": _task(experiment, problem, parent)},
        ],
    }
