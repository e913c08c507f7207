"""Confines code that nobody has read: few environment variables and, with bubblewrap, no
network, no view of other processes and nothing to write to but a private /tmp."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from speedtrap.core.redaction import is_secret

_NEEDED = re.compile(
    r"PATH|HOME|USER|LOGNAME|LANG|TMPDIR|CC|CXX|CPATH|VIRTUAL_ENV|CONDA_PREFIX|XDG_CACHE_HOME"
    r"|(LD_)?LIBRARY_PATH|(PYTHON|TORCH|PYTORCH|CUDA|NVCC).*"
    r"|(LC|NVIDIA|CUBLAS|TRITON|OMP|MKL|MODULAR|SPEEDTRAP)_.*"
)
CACHE_VARIABLES = re.compile(r"TRITON_HOME|TORCH_EXTENSIONS_DIR|.*_CACHE(_DIR|_HOME|_PATH)?")
_HIDDEN = ("/tmp", "/run")
"""Services keep their sockets here, and a read-only mount does not stop a connection."""
_DRIVERS = ("/run/nvidia", "/run/opengl-driver", "/run/current-system")


def bare_environment(environment: Mapping[str, str]) -> dict[str, str]:
    """Only what compilers, PyTorch and the driver read."""
    return {k: v for k, v in environment.items() if _NEEDED.fullmatch(k) and not is_secret(k)}


def _still_needed() -> list[str]:
    """The folders of Python, its packages and the compilers that lie in a hidden one."""
    folders = [sys.prefix, sys.base_prefix, *sys.path, str(Path(__file__).parents[2]), *_DRIVERS]
    for name in ("PATH", "LD_LIBRARY_PATH", "CUDA_HOME"):
        folders += os.environ.get(name, "").split(os.pathsep)
    hidden = tuple(f"{folder}/" for folder in _HIDDEN)
    return sorted({it for it in map(os.path.normpath, folders) if it.startswith(hidden)})


def confine(command: Sequence[str]) -> list[str]:
    """The command under bubblewrap. Caches are private, since their contents are run later."""
    words = [shutil.which("bwrap") or "bwrap", "--unshare-all", "--cap-drop", "ALL"]
    words += ["--new-session", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    for device in [*Path("/dev").glob("nvidia*"), *Path("/dev").glob("dxg")]:
        words += ["--dev-bind", str(device), str(device)]
    for folder in filter(os.path.isdir, _HIDDEN):
        words += ["--tmpfs", folder]
    for folder in _still_needed():
        words += ["--ro-bind-try", folder, folder]
    for name in filter(CACHE_VARIABLES.fullmatch, os.environ):
        words += ["--unsetenv", name]
    words += ["--dir", "/tmp/home", "--setenv", "HOME", "/tmp/home", "--setenv", "TMPDIR", "/tmp"]
    return [*words, "--chdir", "/tmp", "--", *command]


def obstacle() -> str | None:
    """Why `confine` does not work on this machine, if it does not."""
    if not shutil.which("bwrap"):
        return "bubblewrap (bwrap) is not installed"
    try:
        trial = subprocess.run(
            confine([sys.executable, "-S", "-c", ""]),
            env=bare_environment(os.environ),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=60,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap does not start: {error}"
    return f"bubblewrap does not work here: {trial.stderr.strip()}" if trial.returncode else None
