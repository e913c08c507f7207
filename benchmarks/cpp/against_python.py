"""Races the C++ API's products against Python's, by device time, and prints one JSON object.

    just build-cpp && python benchmarks/cpp/against_python.py build/cmake

Both run in this process, take turns in random order, and are timed as `speedtrap bench` times a
burst. They must first give the same bits. A speedup above 1 means that C++ is the faster.
"""

import argparse
import json
import statistics
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from pathlib import Path

import torch
from from_python import CppApi

from speedtrap.ops.registry import get_kernel, get_op
from speedtrap.timing import card_lock, stats
from speedtrap.timing.method import BURST, Method
from speedtrap.timing.race import turn_order
from speedtrap.timing.stopwatch import GpuStopwatch
from speedtrap.workflows.machine import describe

METHOD = Method.of(BURST, repeat=16, rest=0.01, processes=1)
CASES = [
    ("matmul", (4096, 4096, 4096), "bf16", "nn"),
    ("matmul", (1280, 1280, 1280), "fp16", "nt"),
    ("matmul", (768, 3072, 768), "bf16", "tn"),
    ("matmul", (256, 512, 16384), "bf16", "nt"),
    ("matmul", (1031, 1101, 2051), "bf16", "nn"),
    ("matmul", (2048, 2048, 2048), "fp32", "nn"),
    ("linear", (8192, 3072, 768), "bf16", "nt"),
    ("linear", (16, 4096, 4096), "bf16", "nt"),
    ("swiglu", (2048, 14336, 4096), "bf16", "nt"),
    ("swiglu", (8, 14336, 4096), "bf16", "nt"),
    ("embed_matmul", (8192, 2048, 1024), "bf16", "nn"),
    ("grouped_matmul", (16384, 1536, 2048, 32), "bf16", "nt"),
    ("grouped_matmul", (128, 1536, 2048, 32), "bf16", "nt"),
]


def prepare(api, python, name, sizes, dtype, layout):
    """The case, its inputs, and its two functions, which have built their kernels."""
    op = get_op(name)
    case = op.case(sizes, dtype, layout=layout)
    inputs = op.make_inputs(case, 0, "cuda")
    wanted = python(*inputs)

    def cpp(*inputs):
        return api(name, *inputs, out=torch.empty_like(wanted))

    if not torch.equal(cpp(*inputs), wanted):
        raise SystemExit(f"{name} {case}: C++ and Python give different results")
    return op, case, inputs, (python, cpp)


def race(op, case, inputs, functions):
    watches, times = [*map(GpuStopwatch, functions)], ([], [])
    size = sum(x.nbytes for x in inputs if isinstance(x, torch.Tensor))
    trial = replace(METHOD.plan("cuda", size, [1e-3]), rest=0)
    rough = [it.turn([inputs] * trial.sets, trial).seconds for it in watches]
    plan = METHOD.plan("cuda", size, rough)
    turns = []
    for round_, index in turn_order(range(2), METHOD.repeat + 1, seed=0):
        turn = watches[index].turn([inputs] * plan.sets, plan)
        if round_:  # The first fills the allocators' pools.
            turns.append(turn)
            times[index].append(turn.seconds * 1e6)
    return {
        "op": op.name,
        "case": str(case),
        "python_us": asdict(stats.median_interval(times[0])),
        "cpp_us": asdict(stats.median_interval(times[1])),
        "speedup": asdict(stats.speedup([times[0]], [times[1]])),
        "disturbed_turns": sum(it.disturbed or not it.gated for it in turns),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("build", type=Path, help="CMake's build folder")
    api = CppApi(parser.parse_args().build.resolve() / "from_python.so")
    kernels = [get_kernel(name, "hopper").program.load() for name, *_ in CASES]
    with card_lock.shared(), ThreadPoolExecutor(len(CASES)) as pool:
        prepared = [*pool.map(lambda kernel, it: prepare(api, kernel, *it), kernels, CASES)]
    with card_lock.alone():
        races = [race(*it) for it in prepared]
    speedups = [it["speedup"]["median"] for it in races]
    summary = {"geometric_mean": statistics.geometric_mean(speedups), "least": min(speedups)}
    record = {"machine": describe("cuda"), "method": asdict(METHOD), **summary, "races": races}
    print(json.dumps(record, indent=1))


if __name__ == "__main__":
    main()
