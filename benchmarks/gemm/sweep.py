"""Times the likely plans of the GEMM on many shapes, for fit.py. Needs a Hopper GPU.

    python benchmarks/gemm/sweep.py SHAPES.csv > SWEEP.jsonl

Calls are kept apart as by the default timer. But it is quicker and rougher than `speedtrap bench`,
and no published speed comes from it. Processes prepare launches, and take turns on the card.
"""

import json
import multiprocessing
import random
import statistics
import sys
import time
from itertools import cycle

import torch

from speedtrap.library.codegen import compile_launch
from speedtrap.ops.matmul.cuda.builds import cubin_for
from speedtrap.ops.matmul.cuda.native_planner import rank_offered
from speedtrap.ops.registry import get_kernel, get_op
from speedtrap.timing.blocking_kernel import BlockingKernel
from speedtrap.timing.spacer import Spacer
from speedtrap.toolchains.driver import Event
from speedtrap.toolchains.parallel import build_ahead
from speedtrap.workflows.cases import CaseOptions

CONTENDING, MOST_CONTENDERS = 1.05, 6  # Only those are timed again, for longer.
BURST_US = 2000  # In a longer one the card lowers its clock.
QUEUE = 160  # Calls that a held stream can take.
PROCESSES = 10  # Each holds two rings, 4 GiB of the card's memory.
RING = 1 << 30  # Elements.


class Ring:
    """Hands out memory in rotation, so that no call finds its operands in L2."""

    def __init__(self):
        self.values, self.at = torch.randn(RING, device="cuda", dtype=torch.bfloat16), 0

    def matrix(self, rows, cols, letter="n"):
        size = -(-rows * cols // 256) * 256
        self.at = (self.at if self.at + size <= RING else 0) + size
        strides = (cols, 1) if letter == "n" else (1, rows)
        return self.values.as_strided((rows, cols), strides, self.at - size)


class Sweeper:
    def __init__(self, card_lock):
        self.card_lock, self.inputs, self.outputs = card_lock, Ring(), Ring()
        self.blocker, self.spacer = BlockingKernel(), Spacer()
        self.events = [(Event(), Event()) for _ in range(QUEUE + 1)]
        self.kernel = get_kernel("matmul", "hopper").program.load()

    def operands(self, m, n, k, layout):
        a, b = self.inputs.matrix(m, k, layout[0]), self.inputs.matrix(k, n, layout[1])
        return a, b, self.outputs.matrix(m, n)

    def turns(self, launches, sets, calls, least):
        """The microseconds of a call of each launch. `sets` is an endless iterator. A turn of
        short calls starts with an untimed one, which fetches the kernel's code."""
        stream, times, lead = torch.cuda.current_stream().cuda_stream, [], int(least < 60)
        count = max(1, min(QUEUE // (calls + lead), int(BURST_US / least / (calls + lead))))
        for first in range(0, len(launches), count):
            some = [*launches[first : first + count], lambda *_: None]
            pairs = self.events[: len(some)]
            self.blocker.block(stream)
            for launch, (start, end) in zip(some, pairs, strict=True):
                for call in range(-lead, calls):
                    if call == 0:
                        start.record(stream)
                    self.spacer.before(call, calls, stream)
                    launch(*next(sets))
                end.record(stream)
            self.blocker.unblock()
            *found, spacers = (end.seconds_since(start) for start, end in pairs)
            times += [(it - spacers) * 1e6 / calls for it in found]
            time.sleep(sum(found) * (least > 60))
        return times

    def candidates(self, problem, card):
        """The likeliest by the planner, and a sample of the others that it thinks of."""
        ranked = rank_offered(problem, card)
        least, near = ranked[0].microseconds, [it.plan for it in ranked]
        count = 2 * int(max(8, min(24, 900 / least)))
        sure, rest = near[: count // 2], near[count // 2 :]
        return least, sure + random.sample(rest, min(len(rest), count // 2))

    def wrong_plans(self, launches, a, b, c):
        expected = a @ b
        errors = [
            torch.dist(it(a, b, c.fill_(torch.nan)), expected, torch.inf)
            for it in launches.values()
        ]
        pairs = zip(launches, torch.stack(errors).tolist(), strict=True)
        return [plan for plan, error in pairs if not error <= 0.1 * a.shape[1] ** 0.5]

    def sweep(self, *case):
        a, b, c = self.operands(*case)
        ((problem, card, *_),) = self.kernel.steps((a, b), c).notes
        least, likely = self.candidates(problem, card)
        build_ahead((cubin_for(problem, it) for it in likely), "the sweep")
        launches = {it: prepared(self.kernel.with_tuning(it).steps((a, b), c)) for it in likely}
        size = a.nbytes + b.nbytes
        sets = cycle([self.operands(*case) for _ in range(min(600, 2 + (1 << 28) // size))])
        # Short products need an even number of calls, to average slow and fast launches: spacer.py.
        calls = 4 if least < 50 else 2 if least < 200 else 1
        with self.card_lock:
            for plan in self.wrong_plans(launches, a, b, c):
                print(f"{plan} is WRONG on {problem}", file=sys.stderr)
            first = self.turns([*launches.values()], sets, calls, least)
            times = dict(zip(likely, first, strict=True))
            near = [
                it for it in sorted(likely, key=times.get) if times[it] < CONTENDING * min(first)
            ]
            again = {it: [] for it in [*near[:MOST_CONTENDERS], None]}
            launches[None] = lambda a, b, c: torch.mm(a, b, out=c)
            order = [plan for _ in range(2) for plan in random.sample([*again], len(again))]
            for plan, it in zip(
                order, self.turns([*map(launches.get, order)], sets, calls, least), strict=True
            ):
                again[plan].append(it)
        times |= {plan: statistics.mean(it) for plan, it in again.items()}
        cublas = round(times.pop(None), 2)
        times_us = [(plan, round(it, 2)) for plan, it in times.items()]
        return {"card": card, "problem": problem, "cublas_us": cublas, "times_us": times_us}


def prepared(steps):
    """Without the test that `out` is apart from the operands, which takes longer than a launch."""
    del steps.recorded[0]
    return compile_launch(steps)


def start_worker(card_lock):
    global sweeper
    with card_lock:
        sweeper = Sweeper(card_lock)


def sweep_one(case):
    return json.dumps(sweeper.sweep(*case))


if __name__ == "__main__":
    cases = CaseOptions(shapes=sys.argv[1]).cases(get_op("matmul"), "bf16")
    context = multiprocessing.get_context("spawn")
    with context.Pool(PROCESSES, start_worker, [context.Lock()]) as pool:
        for line in pool.imap_unordered(
            sweep_one, [(*it.shape.values(), it.layout) for it in cases]
        ):
            print(line, flush=True)
