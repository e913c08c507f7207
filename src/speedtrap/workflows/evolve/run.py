"""One run of `evolve`, from its options to the winner."""

import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from speedtrap.core.errors import Unavailable, UsageError, unknown
from speedtrap.core.record import Record
from speedtrap.formats.native_file import LANGUAGES
from speedtrap.formats.python_file import language_of
from speedtrap.workflows.cases import many
from speedtrap.workflows.dispatch import Dispatch
from speedtrap.workflows.evolve.evaluator import Evaluator
from speedtrap.workflows.evolve.experiment import Attempt, Experiment
from speedtrap.workflows.evolve.keys import Keys
from speedtrap.workflows.evolve.limits import Limits
from speedtrap.workflows.evolve.proposal import Proposer
from speedtrap.workflows.evolve.request import SUFFIXES, SearchRequest
from speedtrap.workflows.evolve.search import Search
from speedtrap.workflows.executors import open_pool
from speedtrap.workflows.executors.judge_process import Message
from speedtrap.workflows.request import Request

_NO_SANDBOX = (
    "Candidates are NOT sandboxed: {}. They get no API key in their environment, but they can use "
    "the network, and read and change whatever you can, a key in a file or in your shell included."
)


@dataclass(frozen=True)
class Outcome:
    winner: Record | None
    """From its second judging."""
    file: Path | None
    """A copy of the winner's source."""
    attempts: list[Record]
    tokens: int
    limit: str


def _sandbox_check(require_sandbox: bool, say: Callable[[str], None]) -> Callable[[Message], None]:
    said: set[str] = set()
    lock = threading.Lock()

    def on_start(handshake: Message) -> None:
        with lock:
            if (reason := handshake["unconfined"]) and require_sandbox:
                raise Unavailable(f"--require-sandbox is set, and {reason}")
            if reason and reason not in said:
                said.add(reason)
                say(_NO_SANDBOX.format(reason))

    return on_start


def _read_start(start: Path) -> str:
    try:
        text = start.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise UsageError(f"cannot read {start}: {getattr(error, 'strerror', error)}") from error
    if start.suffix not in SUFFIXES.values():
        raise UsageError(f"{start} must end in {', '.join(dict.fromkeys(SUFFIXES.values()))}")
    return text


def _language(wanted: str | None, start: Path | None, source: str, device: str) -> str:
    if wanted is not None and wanted not in SUFFIXES:
        raise unknown("language", wanted, SUFFIXES)
    if start is None:
        return wanted or ("triton" if device == "cuda" else "python")
    found = LANGUAGES.get(start.suffix) or language_of(source)
    return wanted or (found if found in SUFFIXES else "python")


def _copy_source(source: str, file: Path) -> None:
    """A copy that is there already may have been edited, and is left alone."""
    if file.exists():
        return
    try:
        file.write_text(source, encoding="utf-8")
    except OSError as error:
        file.unlink(missing_ok=True)
        raise UsageError(f"cannot write the winner to {file}: {error.strerror}") from error


def evolve(
    request: Request,
    proposer: Proposer,
    keys: Keys,
    limits: Limits,
    *,
    language: str | None = None,
    name: str | None = None,
    start: Path | None = None,
    require_sandbox: bool = False,
    say: Callable[[str], None] = lambda text: None,
    on_record: Callable[[Record], None] = lambda record: None,
) -> Outcome:
    """Starts the experiment in the request's `out`, or goes on with it."""
    assert request.run.out is not None
    out, judge = Path(request.run.out), request.judge
    source = _read_start(start) if start else ""
    with ExitStack() as stack:
        stack.enter_context(closing(proposer))
        stack.enter_context(keys.hidden())
        experiment = stack.enter_context(closing(Experiment(out)))
        pool = open_pool(request.run.executor, request.run.address, judge.device, confined=True)
        pool.on_start = _sandbox_check(require_sandbox, say)
        stack.enter_context(pool)
        wanted = language or (None if start else experiment.header.get("language"))
        language = _language(wanted, start, source, pool.device)
        regime = experiment.header.get(
            "regime", request.race.regime
        )  # Its attempts share one ranking.
        search = SearchRequest(request.but(device=pool.device, regime=regime), language)
        dispatch = Dispatch(pool, request.run, experiment.store)
        evaluator = Evaluator(dispatch, experiment, search, keys, on_record)
        if start and start.suffix != evaluator.suffix:
            raise UsageError(f"{start} must end in {evaluator.suffix}, as this run's candidates do")
        fixed = {
            "case": evaluator.description["case_name"],
            "language": language,
            "device": pool.device,
        }
        fixed |= {"precision": judge.precision, "no_library": judge.no_library, "regime": regime}
        # Our own ops go by name, since their files change between releases.
        problem = request.problem.op or [
            *evaluator.blank.problem.values(),
            *many(request.problem.set),
        ]
        experiment.begin(name, {"problem": problem, **fixed})

        if experiment.attempts:
            say(f"Resuming {out}: {len(experiment.judged())} attempts are judged.")
        key = experiment.keep(keys.redact(source)) if start else None
        if start and all(attempt.source != key for attempt in experiment.attempts.values()):
            number = max(experiment.attempts, default=-1) + 1
            experiment.add(Attempt(number, None, f"file {start.name}", source=key))
        limit = Search(evaluator, proposer, keys, limits, judge.seed).run(
            limits.parallel or pool.width
        )
        proposer.close()  # One that is still at work would disturb the winner's race.

        winner = evaluator.winner(
            lambda it: say(f"Judging attempt {it.number} again on fresh inputs.")
        )
        file = None
        if winner:
            file = out.with_name(experiment.kernel_name(winner.number) + evaluator.suffix)
            _copy_source(experiment.source_of(winner), file)
        records = [attempt.record for attempt in experiment.judged() if attempt.record]
        final = winner.final if winner else None
        return Outcome(final, file, records, experiment.tokens, limit)
