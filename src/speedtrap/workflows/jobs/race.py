"""The jobs of `bench`: listing a request's cases, and racing its kernels on one of them."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict

import torch

from speedtrap.core.case import Case
from speedtrap.core.errors import UsageError
from speedtrap.core.op import Op
from speedtrap.core.record import Record
from speedtrap.formats.spec import kernel_spec
from speedtrap.library.baselines import MAX_AUTOTUNE
from speedtrap.runner.contender import Contender, release_all, stop_all
from speedtrap.runner.harness import Harness
from speedtrap.timing import card_lock
from speedtrap.timing.method import SUSTAINED, Method, TurnPlan
from speedtrap.workflows.cases import check_fits, many
from speedtrap.workflows.commands import case_flags, command_line
from speedtrap.workflows.executors.job import JobContext, Reply
from speedtrap.workflows.explaining import explain
from speedtrap.workflows.languages import note_costs
from speedtrap.workflows.lineup import Lineup, baselines_for, own_kernels, shared_devices
from speedtrap.workflows.machine import choose_device, require
from speedtrap.workflows.progress import Progress
from speedtrap.workflows.recording import Recorder
from speedtrap.workflows.request import Request
from speedtrap.workflows.resuming import Finished


def _make_room(contenders: Sequence[Contender]) -> None:
    """While this run waits for its turn, other runs on the card need the memory of its checks."""
    if card_lock.in_use():
        release_all(contenders)
        torch.cuda.empty_cache()


def race_case(
    harness: Harness,
    op: Op,
    contenders: Sequence[Contender],
    case: Case,
    method: Method,
    progress: Progress,
) -> TurnPlan | None:
    """Judges and then times the contenders, leaving what it finds in their results."""
    if method.regime == SUSTAINED and op.uses_up_inputs(case, contenders[0].device):
        why = "a backward pass, or a change in place, uses its inputs up"
        raise UsageError(f"the sustained regime repeats each call, but {why}")
    for contender in contenders:
        contender.begin(case)
    plan = None
    for process in range(method.processes):
        if process:
            stop_all(contenders)
        progress(f"checking {case}", process / method.processes)
        (harness.examine if process else harness.examine_probes)(contenders, case)

        def on_round(round_: int, process: int = process) -> None:
            progress(f"racing {case}", (process + round_ / method.repeat) / method.processes)

        _make_room(contenders)
        with card_lock.alone():
            if not (plan := plan or harness.plan(contenders, case, method)):
                release_all(contenders)
                break
            outputs = harness.race(contenders, case, plan, method.repeat, on_round)
        harness.judge_timed_calls(contenders, case, outputs)
    return plan


class RaceSession:
    """A request's problem and contenders, whose workers stay loaded from one case to the next."""

    def __init__(self, request: Request) -> None:
        self._request, judge, spec = request, request.judge, request.problem_spec()
        self.op = op = spec.load()
        self._kernels = [kernel_spec(spec, it, judge.precision).load(op) for it in request.kernels]
        self.device = device = choose_device(judge.device, shared_devices(self._kernels))
        require(device)
        self._baselines = baselines_for(op, device, many(request.race.baseline))
        if request.race.max_autotune and MAX_AUTOTUNE not in self._baselines:
            self._baselines.append(MAX_AUTOTUNE)
        self._lineup = Lineup(spec, op, device, judge.timeout, judge.precision, judge.no_library)
        self.harness = Harness(op, device, judge.seed)
        with ExitStack() as stack:
            stack.enter_context(card_lock.shared())
            stack.callback(stop_all, self._lineup.everyone)
            self._recorder = Recorder(op, device, judge.seed)
            self.close = stack.pop_all().close

    def cases(self) -> list[Case]:
        op, named = self.op, self._request.kernels
        usual = op.default_dtype(self.device)
        if self._kernels and not any(usual in kernel.dtypes for kernel in self._kernels):
            usual = self._kernels[0].dtypes[0]
        cases = self._request.cases.cases(op, usual, op.bench_cases(usual, self.device))
        cases = [case.but(direction=it) for case in cases for it in op.directions] or cases
        workers = max(1, len({*self._baselines, *named}) + (not named))
        check_fits(op, cases, self.device, workers)
        return cases

    def race(
        self,
        case: Case,
        progress: Progress,
        earlier: Sequence[Record] = (),
        annotate: Callable[[Contender, Record], list[bytes]] = lambda contender, record: [],
    ) -> Reply:
        """Returns the records of `earlier` if they hold this very race. `annotate` may add to each
        new record, and returns the large parts to store with it."""
        named, options = self._request.kernels, self._request.race
        ours = options.all or not named
        own = own_kernels(self.op, self.device, case.dtype, options.all) if ours else []
        # A name given twice races against itself; a baseline that is named too counts once.
        contenders = self._lineup.of(Counter(self._baselines) | Counter(named) | Counter(own))
        if not contenders:
            raise UsageError("there is nothing to race: name a --kernel or a --baseline")
        method, common = options.method, self._request.judge.flags(self.device)
        if finished := Finished(earlier, self._recorder, method).records(contenders, case):
            return Reply(finished)
        flags = {
            "kernel": [*named, *(name for name in own if name not in named)],
            "baseline": self._baselines or "none",
            **case_flags(self.op, case),
            **asdict(method),
            **common,
        }
        command = command_line(["bench", *many(flags.pop("op", None))], flags)
        plan = race_case(self.harness, self.op, contenders, case, method, progress)
        for contender in contenders:
            if contender.result.verdict == "fail" and not contender.kernel.baseline:
                explain(contender, self.op, self._lineup.names[contender], common, command)
        records, parts = self._recorder.race(contenders, method, plan, command), []
        for contender, record in zip(contenders, records, strict=True):
            parts += annotate(contender, record)
            if options.by_language:
                note_costs(contender, record)
        return Reply(records, [*parts, *self._recorder.blobs(contenders)])


def list_cases(context: JobContext, request: Request) -> Reply:
    cases = context.session(RaceSession, request).cases()
    return Reply(data={"cases": [case.to_json() for case in cases]})


def race(context: JobContext, request: Request, case: Case, earlier: Sequence[Record]) -> Reply:
    return context.session(RaceSession, request).race(case, context.progress, earlier)
