"""Times one turn of one kernel, inside its worker."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from time import perf_counter, sleep
from typing import Any

import torch
from torch import Tensor

from speedtrap.core.op import Inputs
from speedtrap.core.record import MOST_CONTENTION
from speedtrap.formats.gradients.passes import Passes
from speedtrap.timing.blocking_kernel import BlockingKernel
from speedtrap.timing.cpu_contention import CoreWait
from speedtrap.timing.flush import Flush
from speedtrap.timing.gpu_contention import PROBE_SECONDS, ContentionProbe
from speedtrap.timing.method import TurnPlan
from speedtrap.timing.partition import green_multiprocessors
from speedtrap.timing.spacer import Spacer
from speedtrap.timing.telemetry import read_sensors
from speedtrap.toolchains.driver import Event, enter_device
from speedtrap.torch_internals import tree_map_only

_SHORTEST_SECONDS = 1e-7
"""A call that launches nothing leaves only noise, of either sign, once spacers are taken off."""


@dataclass
class Turn:
    seconds: float
    """For one call: device time on a GPU, wall time on a CPU."""
    host_seconds: float
    gated: bool = False
    """Whether a blocking kernel held the stream until every call was queued."""
    sensors: dict[str, Any] = field(default_factory=dict)
    contention: float = 0.0
    """The share of the time for which other processes had a core or the GPU that it needed."""
    multiprocessors: int | None = None
    """The SMs that it had, if it ran in a green context."""

    @property
    def disturbed(self) -> bool:
        return self.contention > MOST_CONTENTION


def _copy(x: Tensor) -> Tensor:
    """Unlike `clone`, keeps gaps, offsets and broadcasting."""
    return x.new_empty(0).set_(x.untyped_storage().clone(), x.storage_offset(), x.shape, x.stride())


def two_steps(function: Any) -> tuple[Callable[..., Inputs], Callable[..., Any]]:
    """What makes a timed call's arguments from the inputs, and that call. A backward pass needs its
    forward pass first."""
    if isinstance(function, Passes):
        return function.untimed, function.timed
    return lambda *inputs: inputs, function


class Stopwatch:
    """For the CPU. `results` holds the outputs of the last turn, one for each set of inputs."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._untimed, self._function = two_steps(function)
        self.results: list[Any] = []

    def _call(self, sets: Sequence[Inputs], count: int) -> float:
        """Outputs stay alive, so that they too rotate through memory. Returns host time a call."""
        function, results, size = self._function, self.results, len(sets)
        started = perf_counter()
        for call in range(-count, 0):  # Ends on the last set.
            results[call % size] = function(*sets[call % size])
        return (perf_counter() - started) / max(count, 1)

    def turn(self, sets: Sequence[Inputs], plan: TurnPlan) -> Turn:
        self.results = [None] * len(sets)
        sets = [self._untimed(*it) for it in sets]
        sleep(plan.rest)
        self._call(sets, plan.lead_in)
        wait = CoreWait()
        seconds = self._call(sets, plan.calls)
        contention = wait.share()
        self.results[-1] = tree_map_only(Tensor, torch.clone, self.results[-1])
        return Turn(seconds, seconds, contention=contention)


class GpuStopwatch(Stopwatch):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        enter_device(torch.cuda.current_device())
        self._blocker, self._flush, self._spacer = BlockingKernel(), Flush(), Spacer()
        self._probe = ContentionProbe()
        self._start, self._end = Event(), Event()
        self._synchronises = False

    def turn(self, sets: Sequence[Inputs], plan: TurnPlan) -> Turn:
        if plan.gated and not self._synchronises:
            for _ in range(2):  # A one-off, such as loading a module, can also time it out.
                turn = self._attempt(sets, plan, gated=True)
                if turn.gated:
                    return turn
            self._synchronises = True
        return self._attempt(sets, plan, gated=False)

    def _call_spaced(self, sets: Sequence[Inputs], count: int, stream: int) -> float:
        """As `_call`, with a spacer before each call. The host's time is that of the calls only."""
        function, results, size, host_seconds = self._function, self.results, len(sets), 0.0
        for call in range(-count, 0):
            self._spacer.before(call + count, count, stream)
            started = perf_counter()
            results[call % size] = function(*sets[call % size])
            host_seconds += perf_counter() - started
        return host_seconds / count

    def _time_spacers(self, count: int, stream: int) -> float:
        """The time between the two events with the calls left out."""
        self._blocker.block(stream)
        try:
            self._start.record(stream)
            for index in range(count):
                self._spacer.before(index, count, stream)
            self._end.record(stream)
        finally:
            self._blocker.unblock()
        return self._end.seconds_since(self._start)

    def _attempt(self, sets: Sequence[Inputs], plan: TurnPlan, gated: bool) -> Turn:
        self.results = [None] * len(sets)
        torch.cuda.synchronize()
        self._flush.unpin()
        contention = self._probe.share() if plan.probed else 0.0
        sleep(max(0.0, plan.rest - PROBE_SECONDS * plan.probed))  # One thread is rest enough.
        wait = CoreWait() if plan.probed and not gated else None  # Then the host is timed too.
        stream = torch.cuda.current_stream().cuda_stream
        if gated:
            self._blocker.block(stream)
        try:
            # The inputs are copied in behind the blocking kernel, and the last output is copied
            # as the clock stops.
            # Work that escapes to another stream, earlier or later, so gives a wrong result.
            arrived = [self._untimed(*it) for it in tree_map_only(Tensor, _copy, sets)]
            self._flush()
            self._call(arrived, plan.lead_in)
            self._start.record(stream)
            if plan.spaced:
                host_seconds = self._call_spaced(arrived, plan.calls, stream)
            else:
                host_seconds = self._call(arrived, plan.calls)
            self._end.record(stream)
            self.results[-1] = tree_map_only(Tensor, torch.clone, self.results[-1])
        finally:
            self._blocker.unblock()
        seconds = self._end.seconds_since(self._start)
        contention = max(contention, wait.share() if wait else 0.0)
        sensors = read_sensors()
        torch.cuda.synchronize()
        gated = gated and not self._blocker.timed_out
        if plan.spaced:  # The shortest, so that no interruption is taken off the kernel's time.
            seconds -= min(self._time_spacers(plan.calls, stream) for _ in range(3))
            seconds = max(seconds, _SHORTEST_SECONDS * plan.calls)
        return Turn(
            seconds / plan.calls, host_seconds, gated, sensors, contention, green_multiprocessors()
        )
