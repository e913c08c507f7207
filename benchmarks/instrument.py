"""Measures the instrument itself.

python benchmarks/instrument.py noise --device cuda     # a kernel against itself, 100 times
python benchmarks/instrument.py busy --device cpu       # 200 times, as a load comes and goes
python benchmarks/instrument.py signal                  # against one that does 2% more work
python benchmarks/instrument.py verdict cuda triton     # seconds from an edit to its verdict
python benchmarks/instrument.py verdict triton --watch  # the same under `check --watch`

`--out FILE` stores the races as records, or the seconds with the name of the card or the CPU.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from pathlib import Path
from subprocess import PIPE
from typing import IO

from speedtrap.runner import fork_server

SIZES = {"cuda": range(256, 2561, 96), "cpu": range(128, 321, 8)}
BUSY_SIZES = {"cuda": SIZES["cuda"], "cpu": range(64, 257, 8)}
SECONDS_TO_EDIT = 4
LOAD = """
import os, random, sys, time
work, parent = lambda: None, os.getppid()
if sys.argv[1] == "cuda":
    import torch
    x = torch.randn(4096, 4096, device="cuda")
    work = lambda: (x @ x).sum().item()
random.seed(sys.argv[2])
while os.getppid() == parent:
    seconds = 3 * 10 ** random.uniform(-3, 0)
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        work()
    time.sleep(seconds)
"""


def noise(options: argparse.Namespace) -> None:
    """25 sizes, in each of four pairs of fresh workers."""
    fork_server.start()
    from speedtrap.workflows.compare import compare

    found = []
    for seed in range(4):
        shapes = [str(size) for size in SIZES[options.device]]
        found += compare("torch", "torch", shape=shapes, seed=seed, **race(options))
        ratios = sorted(it.ratio for it in found if it.ratio)
        print(dict(Counter(it.outcome for it in found)), f"{ratios[0]:.4f} to {ratios[-1]:.4f}")


@contextmanager
def load_that_comes_and_goes(device: str) -> Iterator[None]:
    """A process for each core, or one on the GPU. Each works, then rests, for 3 ms to 3 s."""
    count = 1 if device == "cuda" else len(os.sched_getaffinity(0))
    commands = ([sys.executable, "-c", LOAD, device, str(seed)] for seed in range(count))
    loads = [*map(subprocess.Popen, commands)]
    try:
        yield
    finally:
        for load in loads:
            load.kill()
            load.wait()


def busy(options: argparse.Namespace) -> None:
    """Two identical files, on 25 sizes in each of eight pairs of fresh workers."""
    fork_server.start()
    from speedtrap.workflows.compare import compare

    found, shapes = [], [str(size) for size in BUSY_SIZES[options.device]]
    with tempfile.TemporaryDirectory() as folder, load_that_comes_and_goes(options.device):
        os.chdir(folder)
        for name in ("a.py", "b.py"):
            Path(name).write_text("def matmul(a, b):\n    return a @ b\n")
        for seed in range(8):
            found += compare("a.py", "b.py", shape=shapes, seed=seed, **race(options))
            disturbed = sum(any(f.kind == "disturbed" for f in it.findings) for it in found)
            print(dict(Counter(it.outcome for it in found)), f"{disturbed} disturbed", flush=True)


def signal(options: argparse.Namespace) -> None:
    """The CUDA starter, and a copy that computes one element in fifty twice."""
    fork_server.start()
    from speedtrap.formats.starters import starter
    from speedtrap.workflows.compare import compare

    _, text = starter("matmul", "cuda")
    text = text.replace("if (item < count) compute<T>(p, item);", "compute<T>(p, item % count);")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)  # So that the records name no path of this machine.
        Path("plain.cu").write_text(text)
        Path("more.cu").write_text(text.replace("ceil_div(count,", "ceil_div(count * 102 / 100,"))
        (found,) = compare("plain.cu", "more.cu", shape="4096x2048x128", **race(options))
    print(found.outcome, f"{found.ratio:.4f} ({found.low:.4f} to {found.high:.4f})")


def edited_starter(language: str, folder: str) -> Path:
    """Writes the matmul starter, edited so that no cache holds it.

    `triton-specialised` is that starter, compiled anew for each pattern of sizes.
    """
    from speedtrap.formats.starters import starter

    suffix, text = starter("matmul", language.removesuffix("-specialised"))
    if language.endswith("-specialised"):
        text = re.sub(r"\(do_not_specialize=.*", "", text)
    mark = uuid.uuid4().hex
    text = text.replace("    total = tl.zeros", f"    # {mark}\n    total = tl.zeros")
    text += f"{'//' if language in ('cuda', 'cpp') else '#'} {mark}\n"
    (path := Path(folder, f"edited{suffix}")).write_text(text)
    return path


def seconds_to_verdicts(language: str, device: str, watch: bool) -> Iterator[float]:
    """Of `speedtrap check` after each edit: a new command, or one that stays with `--watch`."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:

        def start(*more: str) -> IO[str]:
            command = [sys.executable, "-m", "speedtrap", "check", edited_starter(language, folder)]
            command += ["--device", device, "--json", *more]
            process = stack.enter_context(subprocess.Popen(command, stdout=PIPE, text=True))
            stack.callback(process.terminate)
            return process.stdout

        if watch:
            (verdicts := start("--watch")).readline()
        while True:
            time.sleep(SECONDS_TO_EDIT)
            started = time.monotonic()
            if watch:
                edited_starter(language, folder)
            if json.loads((verdicts if watch else start()).readline())["verdict"] != "pass":
                sys.exit(f"the {language} starter did not pass, so its time would mean nothing")
            yield round(time.monotonic() - started, 2)


def verdict(options: argparse.Namespace) -> None:
    """`--out` is a JSON list, to which each run adds its times."""
    from speedtrap.workflows.machine import describe

    out, found = options.out, {}
    rows = json.loads(out.read_text()) if out and out.exists() else []
    for language in options.languages:
        with closing(seconds_to_verdicts(language, options.device, options.watch)) as seconds:
            times = [*islice(seconds, options.repeat or 1)]
        print(f"{language} on {options.device}: {', '.join(f'{it:.1f}' for it in times)} s")
        found[language + " --watch" * options.watch] = times
    if out:
        machine = describe(options.device) | {"cores": len(os.sched_getaffinity(0))}
        out.write_text(json.dumps([*rows, {"machine": machine, "seconds": found}], indent=1) + "\n")


def race(options: argparse.Namespace) -> dict[str, object]:
    return {name: getattr(options, name) for name in ("device", "repeat", "rest", "out")}


if __name__ == "__main__":
    measures = {it.__name__: it for it in (noise, busy, signal, verdict)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("languages", nargs="*", default=["python"])
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--repeat", type=int)
    parser.add_argument("--watch", action="store_true")
    parser.add_argument("--rest", type=float)
    parser.add_argument("--out", type=lambda name: Path(name).absolute())
    arguments = parser.parse_args()
    measures[arguments.measure](arguments)
