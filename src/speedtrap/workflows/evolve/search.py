"""The loop: ask for kernels and have them judged, several at once, until a limit is reached."""

import random
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from itertools import count
from typing import Any

from speedtrap.core.errors import SpeedtrapError, UsageError
from speedtrap.workflows.evolve.evaluator import Evaluator
from speedtrap.workflows.evolve.experiment import Attempt
from speedtrap.workflows.evolve.keys import Keys
from speedtrap.workflows.evolve.limits import Limits
from speedtrap.workflows.evolve.population import choose_parent
from speedtrap.workflows.evolve.prompt import make_request
from speedtrap.workflows.evolve.proposal import Proposal, Proposer, guess_tokens, read_kernel

_ERRORS_IN_A_ROW = 3
_FEWEST_REPLY_TOKENS, _FIRST_REPLY_TOKENS, _MOST_REPLY_TOKENS = 256, 4096, 65536


def _in_thread(work: Callable[[], Proposal]) -> "Future[Proposal]":
    """Not in a thread pool, which would hold up the exit until a slow model had replied."""
    future: Future[Proposal] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class Search:
    """All that is stored is stored by the calling thread."""

    def __init__(
        self, evaluator: Evaluator, proposer: Proposer, keys: Keys, limits: Limits, seed: int
    ):
        self._evaluator, self._experiment = evaluator, evaluator.experiment
        self._proposer, self._keys, self._limits, self._seed = proposer, keys, limits, seed
        self._asking: dict[Future[Proposal], tuple[Attempt, str]] = {}
        """Until a reply comes, an attempt's `tokens` are the most that it can cost."""
        self._judging: set[Future[Any]] = set()
        self._errors = 0
        self._reply_tokens = limits.reply_tokens or _FIRST_REPLY_TOKENS
        self._failure: SpeedtrapError | None = None

    def _seconds_left(self) -> float | None:
        return self._limits.seconds and max(0.0, self._limits.seconds - self._experiment.seconds)

    def _ask(self) -> str | None:
        """Asks for one more kernel, or returns the limit that forbids it."""
        experiment, limits = self._experiment, self._limits
        under_way = {attempt.number: attempt for attempt, _ in self._asking.values()}
        if len(experiment.attempts) + len(under_way) >= limits.attempts:
            return "attempts"
        if self._seconds_left() == 0:
            return "seconds"
        number = next(n for n in count() if n not in experiment.attempts and n not in under_way)
        chance = random.Random(f"{self._seed} {number}")
        parent = choose_parent(experiment, chance)
        request = make_request(
            experiment, self._evaluator.description, number, parent, chance.getrandbits(31)
        )
        asking = guess_tokens(self._proposer.prompt(request))
        room = self._reply_tokens
        if limits.tokens:
            promised = experiment.tokens + sum(it.tokens for it in under_way.values())
            room = min(room, limits.tokens - promised - asking)
            if room < min(self._reply_tokens, _FEWEST_REPLY_TOKENS):
                return "tokens"
        request["reply_tokens"] = room
        attempt = Attempt(number, parent.number if parent else None, self._proposer.label)
        attempt.model, attempt.temperature = self._proposer.model, self._proposer.temperature
        attempt.tokens = asking + room
        future = _in_thread(partial(self._proposer.propose, request))
        self._asking[future] = attempt, self._proposer.prompt(request)
        return None

    def _receive(self, future: "Future[Proposal]") -> None:
        (attempt, prompt), keep = self._asking.pop(future), self._experiment.keep
        try:
            proposal = Proposal(**self._keys.redact(vars(future.result())))
        except SpeedtrapError as error:
            self._failure = error
            return
        source, attempt.flaw = read_kernel(proposal, self._evaluator.description["entry"])
        if source is None and proposal.cut_off and not self._limits.reply_tokens:
            had = attempt.tokens - guess_tokens(prompt)
            self._reply_tokens = max(self._reply_tokens, min(4 * had, _MOST_REPLY_TOKENS))
        attempt.prompt, attempt.reply = keep(self._keys.redact(prompt)), keep(proposal.reply)
        attempt.source, attempt.tokens = source and keep(source), proposal.tokens
        self._experiment.add(attempt)
        self._judging.add(self._evaluator.submit(attempt))
        self._errors = self._errors + 1 if proposal.error else 0
        if self._errors == _ERRORS_IN_A_ROW:
            text = f"the proposer failed {self._errors} times in a row: {proposal.error}"
            self._failure = UsageError(text)

    def run(self, width: int) -> str:
        """Returns the name of the limit that ended it. What was proposed is always judged."""
        for _, attempt in sorted(self._experiment.attempts.items()):
            if attempt.record is None:
                self._judging.add(self._evaluator.submit(attempt))
        while True:
            limit = None
            while not (limit or self._failure) and len(self._asking) + len(self._judging) < width:
                limit = self._ask()
            if self._seconds_left() == 0 and not any(it.done() for it in self._asking):
                limit = "seconds" if self._asking else limit
                self._asking.clear()
            if not self._asking and not self._judging:
                break
            patience = self._seconds_left() if self._asking else None
            done, _ = wait([*self._asking, *self._judging], patience, FIRST_COMPLETED)
            for future in done:
                if future in self._asking:
                    self._receive(future)
                else:
                    self._judging.remove(future)
                    self._evaluator.collect(future)
            self._experiment.mark_time()
        if self._failure:
            raise self._failure
        return limit or "seconds"
