"""Measures the records of results/published again, on a Hopper card. From the repository's root:

    python benchmarks/published/measure.py FOLDER [GROUP | PART]...
    python benchmarks/published/publish.py FOLDER

Groups run one after another, in the order given. The parts of a group check and compile side by
side, and time one at a time, under the lock of SPEEDTRAP_CARD_LOCK. A race is stored as soon as it
ends, and a part's output is in its .log file. Baselines of other projects race where installed.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import groupby
from pathlib import Path

from parts import GROUPS, RANDOM_RUNS, RANDOM_SEED, RANDOM_SHAPES, Part

from speedtrap.timing import card_lock

HERE = Path(__file__).parent
Started = list[tuple[Part, subprocess.Popen[bytes]]]


def batches(names: list[str]) -> list[list[Part]]:
    """Each holds parts that run together."""
    chosen = [
        (group if part.takes_turns else part.name, part)
        for name in names
        for group, parts in GROUPS.items()
        for part in parts
        if name in (group, part.name)
    ]
    unique = {part.name: (key, part) for key, part in chosen}.values()
    return [[part for _, part in its] for _, its in groupby(unique, lambda it: it[0])]


def write_random_shapes(scratch: str) -> None:
    command = [sys.executable, HERE.parent / "gemm/shapes.py", f"{RANDOM_SHAPES}", f"{RANDOM_SEED}"]
    head, *rows = subprocess.check_output(command, text=True).splitlines()
    for it in range(RANDOM_RUNS):
        Path(scratch, f"random-{it}.csv").write_text("\n".join([head, *rows[it::RANDOM_RUNS]]))


def start(parts: list[Part], folder: Path, scratch: str, cleanup: ExitStack) -> Started:
    """The processes import, and then wait."""
    started = []
    for part in parts:
        out, log = folder / part.file, folder / f"{part.name}.log"
        for name in (*part.files, log.name):
            (folder / name).unlink(missing_ok=True)
        for run in part.runs:
            words = [it.format(out=out, scratch=scratch) for it in run.words]
            with log.open("a") as errors, (out if run.prints else log).open("a") as output:
                process = subprocess.Popen(
                    [sys.executable, HERE / "run.py", *words],
                    stdin=subprocess.PIPE,
                    stdout=output,
                    stderr=errors,
                )
            cleanup.callback(process.terminate)
            started.append((part, process))
    return started


def measure(all_batches: list[list[Part]], folder: Path, limit: float | None) -> int:
    began, failed = time.monotonic(), []

    def finish(part: Part, process: subprocess.Popen[bytes]) -> None:
        try:
            process.wait(limit)
        except subprocess.TimeoutExpired:
            process.terminate()
        failed.extend([part.name] * bool(process.wait()))
        outcome = f"failed with status {process.returncode}" if process.returncode else "done"
        print(f"{time.monotonic() - began:4.0f} s  {part.name}: {outcome}", flush=True)

    with ThreadPoolExecutor(64) as pool, ExitStack() as cleanup:
        scratch = cleanup.enter_context(tempfile.TemporaryDirectory())
        os.environ.setdefault(card_lock.VARIABLE, f"{scratch}/card.lock")
        write_random_shapes(scratch)
        ahead = start(all_batches[0], folder, scratch, cleanup)
        for parts, following in zip(all_batches, [*all_batches[1:], []], strict=True):
            waits = [pool.submit(finish, *it) for it in ahead]
            for _, process in ahead:
                with suppress(BrokenPipeError):  # It has failed already.
                    os.write(process.stdin.fileno(), b"\n")
            if not parts[0].takes_turns:  # It may time the host, which imports would disturb.
                waits[0].result()
            ahead = start(following, folder, scratch, cleanup)
            for it in waits:
                it.result()
    return int(bool(failed))


def main() -> int:
    listing = "\n".join(
        f"{group}: {', '.join(f'{it.name} ({it.seconds})' for it in parts)}"
        for group, parts in GROUPS.items()
    )
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"The parts, with an estimate of the seconds that each times for:\n{listing}",
        formatter_class=argparse.RawTextHelpFormatter,
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="GROUP|PART", help="Default: all.")
    parser.add_argument("--limit", type=float, metavar="SECONDS", help="The longest a group runs.")
    given = parser.parse_intermixed_args()
    if unknown := [it for it in given.names if not batches([it])]:
        parser.error(f"there is no group or part {unknown[0]}")
    given.folder.mkdir(parents=True, exist_ok=True)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    return measure(batches(given.names or [*GROUPS]), given.folder, given.limit)


if __name__ == "__main__":
    sys.exit(main())
