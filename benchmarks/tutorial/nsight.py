"""Cross-checks the ladder's times under Nsight Compute, a timer apart from `speedtrap bench`.

python benchmarks/tutorial/nsight.py results/published/ladder-nsight.json
"""

import argparse
import csv
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

KERNELS = ["torch", *(f"hopper_v{rung}" for rung in range(10)), "hopper", "torch_fp16_accumulate"]
LAUNCHES = 3
METRICS = {
    "time_ns": "gpu__time_duration.sum",
    "clock_hz": "sm__cycles_elapsed.avg.per_second",
    "tensor_percent": "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed",
    "dram_read_bytes": "dram__bytes_read.sum",
}


def launch(names: list[str], size: int, card_file: Path) -> None:
    """Runs under the profiler."""
    import torch

    from speedtrap.ops.registry import get_kernel, get_op

    op = get_op("matmul")
    a, b = op.make_inputs(op.case([size] * 3, "fp16"), 0, "cuda")
    functions = [get_kernel("matmul", name).program.load() for name in names]
    for function in functions:
        function(a, b)
    torch.cuda.synchronize()
    with torch.cuda.profiler.profile():
        for function in functions * LAUNCHES:
            function(a, b)
        torch.cuda.synchronize()
    card_file.write_text(torch.cuda.get_device_name())


def measure(names: list[str], size: int) -> dict[str, Any]:
    options = ["--clock-control=none", "--profile-from-start=off", "--csv", "--page=raw"]
    options += ["--print-units=base", f"--metrics={','.join(METRICS.values())}"]
    with tempfile.TemporaryDirectory() as folder:
        log, card = Path(folder, "log"), Path(folder, "card")
        child = [sys.executable, __file__, "--launch", f"--size={size}", card]
        if subprocess.run(["ncu", *options, f"--log-file={log}", *child]).returncode:
            sys.exit(f"ncu failed:\n{log.read_text()}")
        lines = [line for line in log.read_text().splitlines() if line.startswith('"')]
        card_name = card.read_text()
    rows = [row for row in csv.DictReader(lines) if row["ID"]]  # The one with no ID has the units.
    if len(rows) != LAUNCHES * len(names):
        sys.exit(f"expected one launch a call, but saw {[row['Kernel Name'] for row in rows]}")
    kernels = {}
    for index, name in enumerate(names):
        own = rows[index :: len(names)]
        kernels[name] = {"function": own[0]["Kernel Name"]} | {
            key: statistics.median(float(row[metric].replace(",", "")) for row in own)
            for key, metric in METRICS.items()
        }
    setting = {"card": card_name, "size": size, "launches": LAUNCHES, "ncu_options": options}
    return {"schema": 1, **setting, "kernels": kernels}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--size", type=int, default=8192)
    parser.add_argument("--launch", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.launch:
        launch(KERNELS, given.size, given.out)
    else:
        given.out.write_text(json.dumps(measure(KERNELS, given.size), indent=1) + "\n")
