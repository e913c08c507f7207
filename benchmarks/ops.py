"""Figures that `speedtrap bench` has no contender for: bandwidth against a plain copy, and what a
call costs in a Python loop, through the public functions. Prints one JSON object a line.

    python benchmarks/ops.py > results/published/ops-yardsticks.json
"""

import json
from dataclasses import asdict
from time import perf_counter

import torch

import speedtrap
from speedtrap.formats.shapes import read_shapes
from speedtrap.ops.registry import get_op
from speedtrap.timing import card_lock
from speedtrap.timing.method import TurnPlan
from speedtrap.timing.race import turn_order
from speedtrap.timing.stats import median_interval, speedup
from speedtrap.timing.stopwatch import GpuStopwatch

ROUNDS = 12
LOOP_CALLS = 200
VOCABULARIES = [(2048, 50257), (2048, 50304), (32, 151936)]


def race(figure, case, turns):
    """`turns` maps each name to a function that times one turn. The first is the yardstick."""
    seconds = {name: [] for name in turns}
    with card_lock.alone():
        for turn in turns.values():
            turn(), turn()
        for _, name in turn_order(list(turns), ROUNDS, seed=0):
            seconds[name].append(turns[name]())
    yardstick = next(iter(turns))
    for name, times in seconds.items():
        line = {
            "version": 1,
            "figure": figure,
            "case": str(case),
            "contender": name,
            "time_us": asdict(median_interval([it * 1e6 for it in times])),
            "yardstick": yardstick,
            "speedup": asdict(speedup([seconds[yardstick]], [times])),
            "rounds": ROUNDS,
            "regime": "burst",
            "card": torch.cuda.get_device_name(),
            "torch": torch.__version__,
        }
        print(json.dumps(line), flush=True)


def on_device(function, sets, plan):
    watch = GpuStopwatch(function)
    return lambda: watch.turn(sets, plan).seconds


def in_a_loop(function, inputs):
    """Wall time a call, until the GPU has finished too."""

    def turn():
        torch.cuda.synchronize()
        started = perf_counter()
        for _ in range(LOOP_CALLS):
            function(*inputs)
        torch.cuda.synchronize()
        return (perf_counter() - started) / LOOP_CALLS

    return turn


def bandwidth():
    op = get_op("rms_norm")
    cases = [op.case(sizes, "bf16") for sizes in VOCABULARIES]
    cases += [it for it in read_shapes(op, op.suites, "bf16") if it.suite == "bandwidth"]
    functions = {
        "copy": lambda x, *_: x.clone(),
        "speedtrap.softmax": lambda x, *_: speedtrap.softmax(x),
        "speedtrap.rms_norm": speedtrap.rms_norm,
    }
    for case in cases:
        calls = 4 if op.bytes(case) > 1e8 else 32
        plan = TurnPlan(calls, sets=calls, rest=0.005, spaced=True)
        sets = [op.make_inputs(case, seed, "cuda") for seed in range(plan.sets)]
        for function in functions.values():  # Builds its kernel, before the card is taken.
            function(*sets[0])
        race("device time", case, {it: on_device(f, sets, plan) for it, f in functions.items()})
        del sets
        torch.cuda.empty_cache()


def loop(name, sizes, theirs):
    op = get_op(name)
    case = op.case(sizes, "fp32")
    inputs = op.make_inputs(case, 0, "cuda")
    functions = {"torch": theirs, f"speedtrap.{name}": getattr(speedtrap, name)}
    getattr(speedtrap, name)(*inputs)  # Builds its kernel, before the card is taken.
    race("python loop", case, {it: in_a_loop(f, inputs) for it, f in functions.items()})


def main():
    with card_lock.shared():
        bandwidth()
        loop("add", [1024], torch.add)
        loop("rnn_cell", [8, 1024, 256, 128], get_op("rnn_cell").eager)


if __name__ == "__main__":
    main()
