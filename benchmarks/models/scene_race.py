"""Prepares the ways of one scene, times them in turn, and makes the record."""

import gc
import statistics
import sys
import time
import traceback
from collections import Counter
from dataclasses import asdict
from datetime import datetime, timezone
from importlib import metadata
from typing import Any

import torch
from scenes import BASELINES, DECODE, LIGER, OURS, Scene
from steps import Step, build, first_line

from speedtrap.timing import telemetry
from speedtrap.timing.gpu_contention import ContentionProbe
from speedtrap.timing.race import turn_order
from speedtrap.timing.stats import median_interval, speedup
from speedtrap.workflows.machine import describe

TURN_SECONDS = 0.03
REST_SECONDS = 0.025


def _version(package: str) -> dict[str, str]:
    try:
        return {package: metadata.version(package)}
    except metadata.PackageNotFoundError:
        return {}


class SceneRace:
    def __init__(self, name: str, scene: Scene) -> None:
        self._name, self._scene, self._on_gpu = name, scene, torch.cuda.is_available()
        device = "cuda" if self._on_gpu else "cpu"
        self._machine = describe(device)
        self._machine["versions"] |= _version("transformers")
        self._machine["versions"] |= _version("liger-kernel") if LIGER in scene.ways else {}
        self._probe = ContentionProbe() if self._on_gpu else None
        model = build(scene, device)
        self._weight_bytes = sum(x.nbytes for x in model.parameters())
        self._steps: dict[str, Step] = {}
        self.failed: dict[str, str] = {}
        # `accelerate` moves the weights that all share, so it comes before any graph is captured.
        for way in sorted(scene.ways, key=lambda it: it != OURS):
            self._prepare(way, model)

    def _prepare(self, way: str, model: Any) -> None:
        started = time.monotonic()
        try:
            self._steps[way] = Step(self._scene, way, model)
        except Exception as error:
            traceback.print_exc()
            self.failed[way] = first_line(error)
        model.zero_grad()
        gc.collect()
        torch.cuda.empty_cache()  # Other scenes are being prepared beside this one.
        print(f"{self._name}: {way} took {time.monotonic() - started:.0f} s", file=sys.stderr)

    def _microseconds(self, step: Step, count: int) -> float:
        """A step's wall time, up to the end of its work on the GPU."""
        wait = torch.cuda.synchronize if self._on_gpu else lambda: None
        step.rewind()
        wait()
        started = time.perf_counter()
        for _ in range(count):
            step()
        wait()
        return round((time.perf_counter() - started) / count * 1e6, 2)

    def _steps_a_turn(self) -> int:
        """Also lets the allocator grow to what every way needs."""
        for step in self._steps.values():
            self._microseconds(step, 1)
        fastest = min(self._microseconds(step, 1) for step in self._steps.values())
        count = round(TURN_SECONDS * 1e6 / fastest)
        if self._scene.kind == DECODE:  # Each step lengthens the cache.
            count = min(count, self._scene.tokens // 32)
        return max(1, count)

    def run(self, rounds: int) -> dict[str, Any]:
        ways = [it for it in self._scene.ways if it in self._steps]
        count = self._steps_a_turn()
        times, sensors, contention = ({way: [] for way in ways} for _ in range(3))
        gc.freeze()  # A full collection of the compiler's objects takes longer than a turn.
        for _, way in turn_order(ways, rounds, seed=0):
            time.sleep(REST_SECONDS)
            contention[way].append(self._probe.share() if self._probe else 0.0)
            times[way].append(self._microseconds(self._steps[way], count))
            sensors[way].append(telemetry.read_sensors() if self._on_gpu else {})
        rivals = [it for it in ways if it in (*BASELINES, LIGER)]
        first = self._steps[ways[0]].result

        def result(way: str) -> dict[str, Any]:
            step = self._steps[way]
            return {
                "time_us": asdict(median_interval(times[way])),
                "samples_us": times[way],
                "speedup": {
                    it: asdict(speedup([times[it]], [times[way]])) for it in rivals if it != way
                },
                "peak_bytes": step.peak_bytes,
                "relative_difference": float((step.result - first).norm() / first.norm()),
                "graph_break": step.graph_break,
                "contention": statistics.mean(contention[way]),
                "telemetry": telemetry.summarise(sensors[way]),
            }

        return {
            "version": 1,
            "name": self._name,
            "created": datetime.now(timezone.utc).isoformat(timespec="seconds"),
            "scene": asdict(self._scene),
            "method": {"repeat": rounds, "steps": count, "rest": REST_SECONDS},
            "weight_bytes": self._weight_bytes,
            "ways": {way: result(way) for way in ways},
            "failed": self.failed,
            "machine": self._machine,
        }

    def release(self) -> None:
        """Gives the GPU's memory back now, which at exit would disturb the next scene."""
        self._steps.clear()
        torch.cuda.empty_cache()

    def kernels(self, way: str) -> list[dict[str, Any]]:
        """The GPU's kernels in one step, the slowest first."""
        step, times, calls = self._steps[way], Counter[str](), Counter[str]()
        step.rewind()
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            self._microseconds(step, 1)
        for event in profile.events():
            if event.device_type == torch.autograd.DeviceType.CUDA:
                times[event.name[:120]] += event.device_time_total
                calls[event.name[:120]] += 1
        return [
            {"name": name, "calls": calls[name], "time_us": round(time_us, 1)}
            for name, time_us in times.most_common()
        ]
