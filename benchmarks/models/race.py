"""Races `accelerate` against eager PyTorch and torch.compile on a model's step. Needs transformers.
Prints one JSON object for each scene of scenes.py that is named, or for all.

    python benchmarks/models/race.py llama-prefill bert >> results/published/models.ndjson

Each way has its own copy of the model. They take turns in shuffled order, and a turn's time is the
wall time of a few steps, up to the end of their work on the GPU.
"""

import argparse
import copy
import json
import time
from dataclasses import asdict

import torch
import transformers
from scenes import SCENES, Scene, Step

import speedtrap
from speedtrap.timing.race import turn_order
from speedtrap.timing.stats import median_interval, speedup
from speedtrap.workflows.machine import describe

BASELINES = ("eager", "compile")
WAYS = (*BASELINES, "accelerate", "accelerate+compile")
TURN_SECONDS = 0.05


def prepared(way: str, scene: Scene, model: torch.nn.Module, graph: bool) -> Step:
    model = copy.deepcopy(model)
    if "accelerate" in way:
        speedtrap.accelerate(model, keep_logits=scene.keep_logits)
    return Step(scene, model, torch.compile(model) if "compile" in way else model, graph)


def microseconds(step: Step, count: int) -> float:
    step.rewind()
    wait = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    wait()
    started = time.perf_counter()
    for _ in range(count):
        step()
    wait()
    return (time.perf_counter() - started) / count * 1e6


def peak_mib(step: Step) -> float:
    """Above the weights and the cache. A graph's own memory is not seen."""
    step.rewind()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    step()
    return (torch.cuda.max_memory_allocated() - before) / 2**20


def race(scene: Scene, ways: list[str], rounds: int, graph: bool) -> dict[str, object]:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.compiler.reset()
    model = scene.build(device)
    steps = {way: prepared(way, scene, model, graph and device == "cuda") for way in ways}
    count = round(TURN_SECONDS * 1e6 / microseconds(steps[ways[0]], 1))
    count = max(1, min(count, scene.tokens // 32))  # Each step of decode lengthens the cache.
    times: dict[str, list[float]] = {way: [] for way in ways}
    for _, way in turn_order(ways, rounds, seed=0):
        times[way].append(microseconds(steps[way], count))
    fastest = min(
        (it for it in ways if it in BASELINES), key=lambda it: median_interval(times[it]).median
    )
    first = steps[ways[0]].result
    return {
        "version": 1,
        "scene": asdict(scene) | {"graph": graph},
        "baseline": fastest,
        "ways": {
            way: {
                "times_us": times[way],
                "time_us": median_interval(times[way]).median,
                "speedup": asdict(speedup([times[fastest]], [times[way]])),
                "peak_mib": peak_mib(step) if device == "cuda" else None,
                "relative_difference": float((step.result - first).norm() / first.norm()),
            }
            for way, step in steps.items()
        },
        "machine": describe(device),
        "transformers": transformers.__version__,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("scenes", nargs="*", metavar="SCENE", help=", ".join(SCENES))
    parser.add_argument("--way", action="append", choices=WAYS, help="Default: all. Repeatable.")
    parser.add_argument("--rounds", type=int, default=12)
    parser.add_argument("--no-graph", action="store_true", help="Decode with no CUDA graph.")
    parser.add_argument("--tiny", action="store_true", help="Tiny models, to try this program.")
    given = parser.parse_args()
    if unknown := [it for it in given.scenes if it not in SCENES]:
        parser.error(f"there is no scene {unknown[0]}")
    if given.way and not {*given.way} & {*BASELINES}:
        parser.error("one --way must be eager or compile")
    for name in given.scenes or SCENES:
        scene = SCENES[name].tiny() if given.tiny else SCENES[name]
        record = race(scene, given.way or [*WAYS], given.rounds, not given.no_graph)
        print(json.dumps({"name": name, **record}), flush=True)
