import os
import site
import subprocess
import sys
import venv
from importlib.util import find_spec

import pytest


class Environment:
    """A new virtual environment. It sees this one's packages, to spare installing PyTorch again."""

    def __init__(self, folder):
        self.folder, self.bin = folder, folder / "env/bin"
        venv.create(folder / "env", symlinks=True)
        (packages,) = folder.glob("env/lib/python*/site-packages")
        (packages / "outer.pth").write_text("\n".join(site.getsitepackages()))
        self.package = packages / "speedtrap"
        self.variables = {k: v for k, v in os.environ.items() if not k.startswith("PYTHON")}
        self.variables |= {"SPEEDTRAP_CACHE": str(folder / "cache"), "SPEEDTRAP_NO_JIT": "0"}
        self.variables["OMP_NUM_THREADS"] = "1"  # Threads that spin crawl on a busy machine.

    def run(self, program, *arguments):
        command = [self.bin / program, *map(str, arguments)]
        done = subprocess.run(
            command, cwd=self.folder, env=self.variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def install(self, target):
        offline = ["--no-index", "--no-build-isolation", "--no-deps", "--ignore-installed"]
        self.run("python", "-m", "pip", "install", "--no-compile", *offline, target)
        found = self.run("python", "-c", "import speedtrap; print(speedtrap.__path__[0])")
        assert os.path.samefile(found.strip(), self.package)

    def hide_compilers(self):
        for name in ("CC", "CXX", "NVCC_CCBIN", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"):
            self.variables.pop(name, None)
        self.variables["PATH"] = str(self.bin)


@pytest.fixture
def environment(tmp_path):
    if not find_spec("pip"):
        pytest.skip("needs pip")
    return Environment(tmp_path)


@pytest.fixture(scope="session")
def make_wheel(pytestconfig, tmp_path_factory):
    """Runs what scripts/wheel runs."""

    def make(*options, **variables):
        script = pytestconfig.rootpath / "scripts/make_wheel.py"
        command = [sys.executable, script, "--out", tmp_path_factory.mktemp("dist"), *options]
        return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)

    return make
