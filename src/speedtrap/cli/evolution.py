"""Shows an experiment as it runs, and how it ended."""

from pathlib import Path

from speedtrap.cli.output import VERDICT_STYLES, plain, show, show_findings, show_json
from speedtrap.core.record import Record
from speedtrap.workflows.evolve.prompt import summary
from speedtrap.workflows.evolve.run import Outcome


def show_attempt(record: Record, as_json: bool) -> None:
    if as_json:
        show_json(record.to_json())
    tag = record.extra["experiment"]
    parent = "" if tag["parent_attempt"] is None else f" from {tag['parent_attempt']}"
    head = f"attempt {tag['attempt']}" + (" again" if tag["final"] else parent)
    verdict = plain(record.verdict, VERDICT_STYLES[record.verdict])
    show(plain(f"{head:<22}") + verdict + plain(f"  {summary(record)}"), stderr=True)


def show_outcome(outcome: Outcome, out: Path, as_json: bool) -> None:
    passed = sum(record.verdict == "pass" for record in outcome.attempts)
    spent = f", for {outcome.tokens:,} tokens" if outcome.tokens else ""
    tally = f"{passed} of {len(outcome.attempts)} attempts passed{spent}"
    show(f"Stopped at --{outcome.limit}. {tally}; the records are in {out}.", stderr=True)
    if (winner := outcome.winner) is None or winner.time_us is None:
        show("There is no winner.", stderr=as_json)
        return
    time, writer = winner.time_us, winner.model or winner.author
    lines = [
        f"The winner is {outcome.file}, from {writer}.",
        f"On fresh inputs ({winner.op} {winner.case}, {winner.precision} accumulation, "
        f"{winner.machine['card']}): {time.median:,.1f} µs ({time.low:,.1f}–{time.high:,.1f})",
    ]
    for name, ratio in winner.speedup.items():
        lines.append(
            f"  {ratio.median:.3f}× the speed of {name} ({ratio.low:.3f}–{ratio.high:.3f})"
        )
    show("\n".join(lines), stderr=as_json)
    if not as_json:
        show_findings(winner.findings)
