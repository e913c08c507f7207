"""Times `speedtrap board` on invented records, and its front page in Chromium.

Usage: python benchmarks/board_scale.py [kernels|problems|cases]... [--records N] [--publish]

--publish keeps the runs in results/published/board-scale.json, and puts them into docs/board.md.
"""

import argparse
import json
import os
import platform
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from speedtrap.core.case import Case
from speedtrap.core.record import Finding, Interval, Record
from speedtrap.records.blobs import Blobs

ROOT = Path(__file__).resolve().parent.parent
RECORD, PAGE = "results/published/board-scale.json", "docs/board.md"
MIXES = {
    "kernels": "each another kernel, on 250 problems",
    "problems": "a kernel and two baselines for each problem",
    "cases": "100 kernels on each case of one problem",
}
BASELINES = ["torch", "torch_compile"]
MACHINE = {"card": "Invented card", "device": "cuda", "versions": {"torch": "0", "cuda": "0"}}


@cache
def real_code() -> bytes:
    return b"".join(it.read_bytes() for it in sorted(Path(os.__file__).parent.glob("*.py")))


def source(name: str) -> bytes:
    """4.5 kB, or 1 kB for a problem, from anywhere in Python's own library. So it compresses as
    real code does, and has nothing in common with its parent."""
    length = 1000 if name.startswith("problem") else 4500
    start = random.Random(name).randrange(len(real_code()) - length)
    return f"# {name}\n".encode() + real_code()[start : start + length]


def races(mix: str) -> Iterator[tuple[int, int, list[str]]]:
    """A problem, a size and the contenders."""
    for index in range(sys.maxsize):
        if mix == "kernels":
            yield index % 250, 4096, [f"k{index}_{it}" for it in range(120)]
        elif mix == "problems":
            yield index, 4096, [*BASELINES, f"k{index}"]
        else:
            yield 0, 64 + 8 * index, [*BASELINES, *(f"k{it}" for it in range(98))]


def invent(path: Path, mix: str, count: int) -> None:
    blobs, draw, hashes = Blobs(path), random.Random(0), {}

    def stored(name: str) -> str:
        return hashes.get(name) or hashes.setdefault(name, blobs.put(source(name)))

    def near(value: float) -> Interval:
        return Interval(value, value * 0.995, value * 1.005)

    entries = ((race, at) for race in races(mix) for at in range(len(race[2])))
    with path.open("w") as file:
        for number, ((problem, size, names), at) in zip(range(count), entries, strict=False):
            name, case = names[at], Case(dict.fromkeys("mnk", size), "bf16", "nn")
            baseline, time_us = name in BASELINES, draw.uniform(100, 900)
            record = Record(f"problem{problem}", name, "cuda", baseline, case, "pass", "fp32")
            record.id, record.run, record.machine = str(number), f"{problem}-{size}", MACHINE
            record.level, record.task = str(problem % 3 + 1), str(problem)
            record.problem = {"problem.py": stored(record.op)}
            record.source = record.problem if baseline else {f"{name}.py": stored(name)}
            record.parent = names[draw.randrange(at)] if at > 2 else None
            record.method = {"regime": "burst", "repeat": 30, "rest": 0.05, "processes": 1}
            if mix == "kernels" and draw.random() < 0.2:
                record.verdict, record.findings = "fail", [Finding("mismatch", "wrong " * 30)]
            else:
                record.time_us, record.max_difference = near(time_us), draw.random()
                record.samples_us = [round(draw.gauss(time_us, 1), 4) for _ in range(30)]
                record.speedup = {it: near(300 / time_us) for it in BASELINES if it != name}
                record.tflops, record.gbps = 2e-6 * size**3 / time_us, 6e-3 * size**2 / time_us
                record.roofline = {"share": 0.5, "peak_tflops": 1000, "peak_gbps": 3000}
            print(json.dumps(record.to_json()), file=file)


def seconds_until_usable(page_file: Path) -> float | None:
    """From the start of loading until the rows are shown and a search has been answered."""
    if not (chromium := shutil.which("chromium")):
        return None
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page()
        page.goto(page_file.as_uri())
        page.fill("[name=q]", "problem0")
        if page.inner_text("[role=status]") != "Showing 1 of 1 row.":
            sys.exit("the search gave no answer")
        return round(float(page.evaluate("performance.now()")) / 1000, 2)


def measure(mix: str, count: int) -> dict[str, object]:
    load = os.getloadavg()[0]
    with tempfile.TemporaryDirectory() as folder:
        records, site = Path(folder, "records.jsonl"), Path(folder, "site")
        invent(records, mix, count)
        command = [sys.executable, "-m", "speedtrap", "board", str(records), "--out", str(site)]
        start = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=sys.stderr).pid, 0)
        seconds = time.perf_counter() - start
        if status:
            sys.exit("the board was not built")
        return {
            "version": 1,
            "mix": mix,
            "records": count,
            "seconds": round(seconds, 1),
            "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
            "largest_process_mb": round(usage.ru_maxrss * 1024 / 1e6),
            "site_mb": round(sum(it.stat().st_size for it in site.rglob("*")) / 1e6),
            "front_page_seconds": seconds_until_usable(site / "index.html"),
            "load_before": round(load, 2),
        }


def machine() -> dict[str, object]:
    """For after the runs: this imports PyTorch, and a child's peak memory starts at ours."""
    from speedtrap.workflows.machine import describe

    cores = len(os.sched_getaffinity(0))
    return {"cpu": describe("cpu")["card"], "cores": cores, "python": platform.python_version()}


def table(runs: list[dict]) -> str:
    lines = [
        "Single runs on {cores} cores of an {cpu}, with Python {python}".format(**runs[0]),
        f"and headless Chromium, as kept in `{RECORD}`:",
        "",
        "| Records | Build | Memory of the larger process | Site | Front page, to a first search |",
        "|---|---|---|---|---|",
    ]
    for run in runs:
        usable = "not measured" if (it := run["front_page_seconds"]) is None else f"{it:.2f} s"
        cells = "{seconds:.0f} s | {largest_process_mb} MB | {site_mb} MB".format(**run)
        lines.append(f"| {run['records']:,}: {MIXES[run['mix']]} | {cells} | {usable} |")
    return "\n".join(lines)


def publish(runs: list[dict], root: Path) -> None:
    (root / RECORD).write_text("".join(f"{json.dumps(run)}\n" for run in runs))
    block = r"(?s)(?<=<!-- generated: scale -->\n\n).*?(?=\n\n<!-- end -->)"
    (root / PAGE).write_text(re.sub(block, lambda _: table(runs), (root / PAGE).read_text()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog=str(MIXES))
    parser.add_argument("mixes", nargs="*", default=list(MIXES))
    parser.add_argument("--records", type=int, default=30_000)
    parser.add_argument("--publish", action="store_true")
    options = parser.parse_args()
    if set(options.mixes) - set(MIXES):
        parser.error(f"choose from {', '.join(MIXES)}")
    measured = []
    for chosen in options.mixes:
        measured.append(measure(chosen, options.records))
        print(json.dumps(measured[-1]), flush=True)
    if options.publish:
        publish([run | machine() for run in measured], ROOT)
