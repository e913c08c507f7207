"""What one more Python candidate costs once its judge process is warm. Prints one JSON object.

The candidates do next to no work, so the time from one result to the next is all overhead.
Usage: overhead.py [--publish] check|evolve [OPTION]..., such as --executor ray.
With --publish, the row replaces that of the same command and device in the published figures.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from typing import Any

PUBLISHED = Path(__file__).parents[1] / "results/published/overhead.json"
CANDIDATES = 16
PROBLEM = """
import torch
class Model(torch.nn.Module):
    def forward(self, x):
        return x * 3
def get_inputs():
    return [torch.randn(64, 64)]
def get_init_inputs():
    return []
"""
SOLUTION = PROBLEM.partition("def get_inputs")[0].replace("Model", "ModelNew")


def measure(command: str, *options: str) -> dict[str, Any]:
    load = os.getloadavg()[0]
    with tempfile.TemporaryDirectory() as name:
        folder, files = Path(name), [f"k{index}.py" for index in range(CANDIDATES)]
        (folder / "problem.py").write_text(PROBLEM)
        for file in files:
            (folder / file).write_text(SOLUTION)
        (folder / "proposer.py").write_text(f"print({SOLUTION!r}, '#', hash(input()))")
        search = ["--proposer", "proposer.py", "--attempts", str(CANDIDATES), "--baseline", "torch"]
        arguments = {
            "check": [*files, "--problem", "problem.py"],
            "evolve": ["problem.py", "--language", "python", *search],
        }[command]
        line = [sys.executable, "-m", "speedtrap", command, *arguments, *options]
        line += ["--json", "--out", "out.jsonl"]
        with subprocess.Popen(line, cwd=folder, stdout=subprocess.PIPE) as process:
            arrivals = [time.monotonic() for _ in process.stdout or ()][:CANDIDATES]
        if process.returncode:
            sys.exit(process.returncode)
        machine = json.loads((folder / "out.jsonl").read_text().splitlines()[0])["machine"]
    gaps = [round(later - earlier, 3) for earlier, later in pairwise(arrivals)]
    return {
        "command": [command, *options],
        "device": machine["device"],
        "card": machine["card"],
        "median_s": round(statistics.median(gaps), 3),
        "gaps_s": gaps,
        "conditions": f"{len(os.sched_getaffinity(0))} cores, load average {load:.1f} at the start",
    }


def publish(row: dict[str, Any]) -> None:
    rows = {(it["device"], *it["command"]): it for it in [*json.loads(PUBLISHED.read_text()), row]}
    PUBLISHED.write_text("[\n" + ",\n".join(map(json.dumps, rows.values())) + "\n]\n")


if __name__ == "__main__":
    result = measure(*(word for word in sys.argv[1:] if word != "--publish"))
    print(json.dumps(result))
    if "--publish" in sys.argv:
        publish(result)
