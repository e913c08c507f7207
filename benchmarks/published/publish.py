"""Puts the files that measure.py wrote in place of the published ones, deletes the sources that no
record refers to any more, and writes the docs' tables again."""

import argparse
import json
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

from parts import GROUPS

from speedtrap.records import blobs

ROOT = Path(__file__).parents[2]


def publish(folder: Path, published: Path) -> None:
    for name in (name for parts in GROUPS.values() for part in parts for name in part.files):
        if (file := folder / name).is_file() and file.stat().st_size:
            shutil.copyfile(file, published / name)
            print(name)
    if (races := published / "models.ndjson").exists():  # Scenes are timed in no fixed order.
        order = [*runpy.run_path(ROOT / "benchmarks/models/scenes.py")["SCENES"]]
        lines = races.read_text().splitlines(keepends=True)
        races.write_text("".join(sorted(lines, key=lambda it: order.index(json.loads(it)["name"]))))
    stored = published / blobs.FOLDER
    stored.mkdir(exist_ok=True)
    for blob in (folder / blobs.FOLDER).glob("*.gz"):
        shutil.copyfile(blob, stored / blob.name)
    texts = (it.read_text() for it in published.iterdir() if it.is_file())
    used = {key for text in texts for key in re.findall(r"\b[0-9a-f]{64}\b", text)}
    for blob in stored.glob("*.gz"):
        if blob.stem not in used:
            blob.unlink()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    publish(parser.parse_args().folder, ROOT / "results/published")
    sys.exit(subprocess.call([sys.executable, ROOT / "docs/tools/generate.py"]))
