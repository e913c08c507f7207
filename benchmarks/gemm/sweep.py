"""Times the likely plans of the GEMM on many shapes, for fit.py. Needs a Hopper GPU.

    python benchmarks/gemm/sweep.py SHAPES.csv > SWEEP.jsonl

It is quicker and rougher than `speedtrap bench`, and no published speed comes from it.
"""

import json
import random
import statistics
import sys
import time

import torch

from speedtrap.ops.matmul.cuda.native_planner import estimate, plans
from speedtrap.ops.registry import get_kernel, get_op
from speedtrap.timing.blocking_kernel import BlockingKernel
from speedtrap.timing.flush import Flush
from speedtrap.toolchains.driver import Event
from speedtrap.workflows.cases import CaseOptions

NEAR = 1.4  # As kNear of the planner: a plan that is estimated further behind is not timed.
CONTENDING = 1.12  # A plan that is further behind the best is not timed again.
TURN_US, ROUNDS = 300, 3


class Sweeper:
    def __init__(self):
        self.values = torch.randn(2 << 30, device="cuda", dtype=torch.bfloat16)
        self.blocker, self.flush = BlockingKernel(), Flush()
        self.start, self.end = Event(), Event()

    def operands(self, m, n, k, layout, count):
        """`count` sets that share no memory."""
        at = 0
        for _ in range(count):
            pair = []
            for (rows, cols), letter in zip(((m, k), (k, n)), layout, strict=True):
                strides = (cols, 1) if letter == "n" else (1, rows)
                pair.append(self.values.as_strided((rows, cols), strides, at))
                at += -(-rows * cols // 256) * 256
            yield *pair, self.values.new_empty(m, n)

    def turn(self, launch, sets):
        stream = torch.cuda.current_stream().cuda_stream
        self.blocker.block(stream)
        self.flush()
        self.start.record(stream)
        for a, b, c in sets:
            launch(a, b, out=c)
        self.end.record(stream)
        self.blocker.unblock()
        seconds = self.end.seconds_since(self.start)
        time.sleep(seconds)
        return seconds * 1e6 / len(sets)

    def candidates(self, problem, card):
        every = plans(problem, card, every_tiling=True)
        estimates = {plan: estimate(problem, plan, card).total for plan in every}
        least = min(estimates.values())
        return least, [plan for plan, it in estimates.items() if it <= NEAR * least]

    def sweep(self, m, n, k, layout):
        a, b, c = next(self.operands(m, n, k, layout, 1))
        kernel = get_kernel("matmul", "hopper").program.load()
        ((problem, card, *_),) = kernel.steps((a, b), c).notes
        least, likely = self.candidates(problem, card)
        sets = list(self.operands(m, n, k, layout, min(12, max(2, int(TURN_US / least)))))
        launchers = {plan: kernel.with_tuning(plan) for plan in likely}
        expected = a @ b
        for plan, launch in launchers.items():
            launch(a, b, out=c.fill_(torch.nan))
            if not torch.dist(c, expected, torch.inf).item() <= 0.1 * k**0.5:
                sys.exit(f"{plan} is wrong on {problem}")
        launchers[None] = torch.mm
        times, running = {plan: [] for plan in launchers}, list(launchers)
        for _ in range(ROUNDS):
            for plan in random.sample(running, len(running)):
                times[plan].append(self.turn(launchers[plan], sets))
            best = min(min(times[plan]) for plan in likely)
            running = [it for it in running if it is None or min(times[it]) < CONTENDING * best]
        medians = {plan: round(statistics.median(it), 2) for plan, it in times.items()}
        cublas = medians.pop(None)
        return {
            "card": card,
            "problem": problem,
            "cublas_us": cublas,
            "times_us": [*medians.items()],
        }


if __name__ == "__main__":
    sweeper = Sweeper()
    for case in CaseOptions(shapes=sys.argv[1]).cases(get_op("matmul"), "bf16"):
        print(json.dumps(sweeper.sweep(*case.shape.values(), case.layout)), flush=True)
