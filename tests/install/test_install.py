"""The package works once installed, away from the checkout, and holds just what it should."""

import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from support import json_lines

ROOT = Path(__file__).parents[2]
QUICK = ["--shape", 64, "--dtype", "bf16", "--baseline", "torch", "--repeat", 2, "--rest", 0]


def git(folder, *arguments):
    person = ["-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=0"]
    return subprocess.check_output(["git", *person, *arguments], cwd=folder, text=True)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed: so it lacks what .gitignore would keep out of a clone."""
    if not shutil.which("git"):
        pytest.skip("needs git")
    folder = tmp_path_factory.mktemp("repository")
    git(folder, "init", "--quiet")
    git(folder, f"--work-tree={ROOT}", "add", "--", "src", "pyproject.toml", "README.md", "LICENSE")
    git(folder, "commit", "--quiet", "--no-verify", "--message", "Start")
    git(folder, "checkout", "--quiet", ".")
    return folder


@pytest.fixture(scope="module")
def sources(repository):
    return set(git(repository / "src", "ls-files", "-z").split("\0")) - {""}


@pytest.fixture(scope="module")
def wheel(make_wheel):
    done = make_wheel()
    assert done.returncode == 0, done.stderr
    return Path(done.stdout.strip())


def race(environment, op, kernel, device):
    options = ["--kernel", kernel, "--device", device, "--json", *QUICK]
    records = json_lines(environment.run("speedtrap", "bench", op, *options))
    return {it["kernel"]: (it["verdict"], it["time_us"]["median"] > 0) for it in records}


@pytest.mark.parametrize(
    ("kernel", "device"),
    [("cpu_blocked", "cpu"), pytest.param("hopper", "cuda", marks=pytest.mark.hopper)],
)
def test_bench_runs_from_a_wheel(environment, wheel, kernel, device):
    environment.install(wheel)
    results = race(environment, "matmul", kernel, device)
    assert results == {"torch": ("pass", True), kernel: ("pass", True)}


def test_bench_runs_from_a_git_url(environment, repository):
    environment.install(f"git+{repository.as_uri()}")
    assert race(environment, "add", "cpu_vector", "cpu")["cpu_vector"] == ("pass", True)


def test_the_wheel_is_pure_and_holds_each_source_and_nothing_else(wheel, sources):
    assert wheel.name.endswith("-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == sources


def test_the_sdist_holds_each_source_and_no_litter(repository, sources, tmp_path):
    project = shutil.copytree(repository, tmp_path / "project")
    (project / "src/speedtrap/core/__pycache__").mkdir()
    (project / "src/speedtrap/core/__pycache__/case.cpython-310.pyc").touch()
    build = "from setuptools.build_meta import build_sdist; build_sdist('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=project, check=True, capture_output=True)
    with tarfile.open(*project.glob("dist/*")) as archive:
        names = {it.name.partition("/")[2] for it in archive if it.isfile()}
    around = {"pyproject.toml", "README.md", "LICENSE", "PKG-INFO", "setup.cfg"}
    assert {it for it in names if ".egg-info/" not in it} == around | {
        f"src/{it}" for it in sources
    }
