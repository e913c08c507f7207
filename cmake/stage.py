"""Installs the package into FOLDER/site, and puts its kernels, built, into FOLDER/cache.

Usage: stage.py FOLDER
"""

import importlib.util
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def install(site):
    """From a fresh copy of the sources, so that what an earlier build left cannot fill a gap."""
    if importlib.util.find_spec("pip"):
        command = [sys.executable, "-m", "pip", "install"]
    else:
        command = ["uv", "pip", "install", "--python", sys.executable]
    with tempfile.TemporaryDirectory() as copy:
        litter = shutil.ignore_patterns("*.egg-info", "__pycache__")
        shutil.copytree(ROOT / "src", Path(copy, "src"), ignore=litter)
        for name in ("pyproject.toml", "README.md", "LICENSE"):
            shutil.copy(ROOT / name, copy)
        command += ["--quiet", "--no-deps", "--target", site, copy]
        offline = [*command, "--no-index", "--no-build-isolation"]
        if subprocess.run(offline, capture_output=True).returncode:
            subprocess.run(command, check=True)


def prebuild(site, cache):
    """The kernels that calls choose on this machine, from the installed sources. They are built in
    the usual cache, which may have them already, and copied."""
    sys.path.insert(0, str(site))
    import torch

    from speedtrap.library.choice import choices
    from speedtrap.ops.registry import get_op, op_names
    from speedtrap.workflows.build import build

    devices = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
    chosen = [
        next(choices(get_op(op), torch.device(device), dtype))[0]
        for op in op_names()
        for dtype in get_op(op).dtypes
        for device in devices
    ]
    for built in build([*{(it.op, it.name): it for it in chosen}.values()]):
        if built.error:
            sys.exit(f"{built.kernel.op} {built.kernel.name}: {built.error}")
        for binary in built.binaries:
            shutil.copytree(binary.parent, cache / binary.parent.name, dirs_exist_ok=True)
        print(f"staged {built.kernel.op} {built.kernel.name}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    site, cache = (Path(sys.argv[1], name).resolve() for name in ("site", "cache"))
    for folder in (site, cache):
        shutil.rmtree(folder, ignore_errors=True)
    install(site)
    prebuild(site, cache)
