"""Makes .venv and installs speedtrap into it. Usage: prepare.py [EXTRA]...

It needs only the standard library, and does nothing if .venv is already up to date.
"""

import hashlib
import importlib.util
import re
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
# Triton's interpreter, which stands in for a GPU in the tests, is known to work with these.
WITHOUT_GPU = {"triton": ["triton==3.6.*", "numpy<2.4"]}


def output(*command):
    """What a command prints, or None if it fails."""
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return None


def say(message):
    print(message, file=sys.stderr)


def make_venv():
    say(f"Creating {VENV}")
    venv.create(VENV, with_pip=importlib.util.find_spec("ensurepip") is not None, symlinks=True)
    if importlib.util.find_spec("torch"):
        say("Using the PyTorch that this Python already has")
        (folder,) = VENV.glob("lib/python*/site-packages")
        (folder / "outer.pth").write_text("".join(f"{path}\n" for path in site.getsitepackages()))


def pip(*arguments):
    """The command that runs pip on .venv, also where uv made it and left pip out."""
    if output(PYTHON, "-m", "pip", "--version"):
        return [PYTHON, "-m", "pip", *arguments]
    if output(PYTHON, "-m", "ensurepip") is None:
        sys.exit("This Python cannot install pip into .venv; on Debian, install python3-venv.")
    return pip(*arguments)


def cpu_torch():
    """The newest CPU build of PyTorch that pip can find, as a list of requirements."""
    if output(PYTHON, "-c", "import importlib.metadata as m; m.version('torch')") is not None:
        return []
    versions = output(*pip("index", "versions", "torch")) or ""
    for found in re.finditer(r"\b(\d+)\.(\d+)\.\d+\+cpu", versions):
        if (int(found[1]), int(found[2])) >= (2, 11):
            return [f"torch=={found[0]}"]
    say("pip finds no CPU-only PyTorch (see PIP_EXTRA_INDEX_URL), so it takes the usual build")
    return []


def install(extras, gpu):
    target = ["-e", f"{ROOT}[{','.join(extras)}]" if extras else str(ROOT)]
    offline = ["--no-index", "--no-build-isolation"]  # Enough where all dependencies are present.
    if output(*pip("install", *offline, "--dry-run", *target)) is not None:
        target += offline
    elif not gpu:
        target += cpu_torch() + [pin for extra in extras for pin in WITHOUT_GPU.get(extra, [])]
    say(f"Installing speedtrap{' with ' * bool(extras)}{', '.join(extras)}")
    return subprocess.run(pip("install", "--quiet", *target), stdout=sys.stderr).returncode == 0


def main(extras):
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit("speedtrap needs Python 3.10 or later; name one in PYTHON.")
    gpu = "GPU" in (output("nvidia-smi", "-L") or "")
    extras = {*extras, *(["triton", "nvcc"] if gpu else [])}
    if gpu and (shutil.which("nvcc") or Path("/usr/local/cuda/bin/nvcc").exists()):
        extras.discard("nvcc")
    project = f"{ROOT} {hashlib.sha256((ROOT / 'pyproject.toml').read_bytes()).hexdigest()}"
    stamp = VENV / "installed.txt"
    noted, *done = stamp.read_text().splitlines() if stamp.exists() and PYTHON.exists() else [""]
    if noted == project and extras <= set(done):
        return
    done = done if noted == project else []
    if not PYTHON.exists():
        make_venv()
    wanted = sorted(extras - set(done))
    if not install(wanted, gpu):
        if not wanted or not install([], gpu):
            sys.exit("pip could not install speedtrap; its reason is above.")
        failed = [extra for extra in wanted if not install([extra], gpu)]
        say(f"Going on without {', '.join(failed) or 'nothing'}; what needs that is skipped.")
        wanted = [extra for extra in wanted if extra not in failed]
    stamp.write_text("\n".join([project, *done, *wanted]))


if __name__ == "__main__":
    main(sys.argv[1:])
