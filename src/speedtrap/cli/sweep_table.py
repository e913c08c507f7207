"""Shows a sweep over a folder of problems as it goes, and then its summary."""

from speedtrap.cli.output import VERDICT_STYLES, plain, progress_bar, show, show_findings, show_json
from speedtrap.workflows.request import Request
from speedtrap.workflows.sweep import Attempt, sweep


def _show_attempt(attempt: Attempt) -> None:
    speed = f", {attempt.speedup:.2f}× eager PyTorch" if attempt.speedup else ""
    verdict = plain(f"{attempt.verdict:9}", VERDICT_STYLES[attempt.verdict])
    show(verdict + plain(f"{attempt.problem}: {attempt.kernel}{speed}"))
    show_findings(attempt.findings if attempt.verdict != "pass" else ())


def _show_lines(attempt: Attempt) -> None:
    for line in attempt.lines:
        show_json(line)


def run(request: Request, as_json: bool, timed: bool) -> int:
    """Returns the exit status."""
    with progress_bar() as progress:
        total = sweep(request, timed, _show_lines if as_json else _show_attempt, progress)
    for stray in total["strays"]:
        show(f"{stray} was left out: it fits no problem, or several", stderr=True)
    if as_json:
        show_json(total)
    else:
        show(
            f"\n{total['problems']} problems, {total['unsolved']} with no solution. Solutions: "
            f"{total['pass']} passed, {total['fail']} failed, {total['unjudged']} unjudged."
        )
        show("  ".join(f"fast_{p} {share:.1%}" for p, share in total["fast_p"].items()))
    return 1 if total["fail"] else 0 if total["pass"] else 3
