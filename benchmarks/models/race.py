"""Races `accelerate` against eager PyTorch, torch.compile and Liger on a model's step.
Needs transformers, and for one scene liger-kernel. Writes one line of JSON for each scene.

    python benchmarks/models/race.py llama-prefill bert --out results/models.ndjson

Each scene is prepared in a process of its own, side by side. Then they are timed one at a time.
The ways take turns in shuffled order, each after the same rest, and a turn's time is the wall time
of a few steps. A way that cannot run is named in the record, and the exit status is 1.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from scenes import BASELINES, OURS, SCENES, WAYS

from speedtrap.timing import card_lock


def race(name: str, given: argparse.Namespace) -> int:
    with card_lock.shared():
        from scene_race import SceneRace  # It takes seconds, in which nobody should be timing.

        scene = SCENES[name].tiny() if given.tiny else SCENES[name]
        if given.way:
            scene = replace(scene, ways=tuple(it for it in WAYS if it in {OURS, *given.way}))
        prepared = SceneRace(name, scene)
    with card_lock.alone():
        record = prepared.run(given.rounds)
        for way, result in record["ways"].items() if given.kernels else ():
            result["kernels"] = prepared.kernels(way)
        prepared.release()
    with open(given.out or sys.stdout.fileno(), "a") as file:
        print(json.dumps(record), file=file)
    return int(bool(prepared.failed))


def race_side_by_side(names: list[str], given: argparse.Namespace) -> int:
    options = [f"--rounds={given.rounds}", *(f"--way={it}" for it in given.way or ())]
    options += [f"--out={given.out}"] * bool(given.out)
    options += ["--tiny"] * given.tiny + ["--kernels"] * given.kernels
    with tempfile.TemporaryDirectory() as folder:
        variables = {
            card_lock.VARIABLE: f"{folder}/card.lock",
            "TORCHINDUCTOR_COMPILE_THREADS": str(1 + 2 * os.cpu_count() // len(names)),
            **os.environ,
        }
        commands = ([sys.executable, __file__, name, *options] for name in names)
        children = [subprocess.Popen(command, env=variables) for command in commands]
        signal.signal(signal.SIGTERM, lambda *_: [child.terminate() for child in children])
        return max(abs(child.wait()) for child in children)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("scenes", nargs="*", metavar="SCENE", help="\n".join(SCENES))
    parser.add_argument("--out", type=Path, help="Append to this file. Default: print.")
    parser.add_argument(
        "--way", action="append", choices=WAYS, help="Race `accelerate` against this. Repeatable."
    )
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--kernels", action="store_true", help="Add each way's GPU kernels.")
    parser.add_argument("--tiny", action="store_true", help="Tiny models, to try this program.")
    given = parser.parse_args()
    if unknown := [it for it in given.scenes if it not in SCENES]:
        parser.error(f"there is no scene {unknown[0]}")
    if given.way and not {*given.way} & {*BASELINES}:
        parser.error("one --way must be eager or compile")
    names = given.scenes or [*SCENES]
    return race(names[0], given) if len(names) == 1 else race_side_by_side(names, given)


if __name__ == "__main__":
    sys.exit(main())
