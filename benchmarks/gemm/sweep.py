"""Times the likely plans of the GEMM on many shapes, for fit.py. Needs a Hopper GPU.

python benchmarks/gemm/sweep.py SHAPES.csv > SWEEP.jsonl
"""

import json
import statistics
import sys

from speedtrap.ops.registry import get_op
from speedtrap.workflows.cases import CaseOptions
from speedtrap.workflows.tune import Bench

if __name__ == "__main__":
    op = get_op("matmul")
    for case in CaseOptions(shapes=sys.argv[1]).cases(op, "bf16"):
        bench = Bench(op, case, seed=0)
        plans = bench.candidates()
        times = [round(statistics.median(it), 3) for it in bench.race_plans(plans, rounds=3)]
        timed = list(zip(plans, times, strict=True))
        print(json.dumps({"card": bench.card, "problem": bench.problem, "times_us": timed}))
