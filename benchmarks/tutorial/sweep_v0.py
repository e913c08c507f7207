"""Races schedules of rung 0, each as a loose kernel. The winner is `V0_SCHEDULE`.

python benchmarks/tutorial/sweep_v0.py results/published/ladder-v0-sweep.jsonl
"""

import argparse
from pathlib import Path

import speedtrap

SCHEDULES = [  # The block's tile (M, N, K), and a warp's part of it (M, N).
    (128, 64, 64, 64, 32),
    (128, 128, 64, 64, 32),
    (128, 128, 64, 64, 64),
    (128, 128, 128, 64, 64),
    (128, 256, 64, 64, 64),
]


def loose_kernel(schedule: tuple[int, ...]) -> Path:
    file = Path("build", "v0_{}x{}x{}_{}x{}.py".format(*schedule))
    file.parent.mkdir(exist_ok=True)
    file.write_text(
        "from speedtrap.ops.matmul.ladder.kernels import v0\n\n"
        f"matmul = v0{schedule}.program.load()\n"
    )
    return file


def sweep(out: Path, size: int) -> None:
    for record in speedtrap.bench(
        "matmul",
        kernel=[loose_kernel(schedule) for schedule in SCHEDULES],
        baseline="torch",
        device="cuda",
        shape="x".join([str(size)] * 3),
        dtype="fp16",
        repeat=6,
        out=out,
    ):
        print(f"{record.kernel:24} {record.verdict} {record.tflops or 0:.0f} TFLOPS")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--size", type=int, default=8192)
    given = parser.parse_args()
    sweep(given.out, given.size)
