"""Builds a wheel, and prints its path. With --prebuilt, it holds compiled kernels too."""

import argparse
import platform
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BACKEND = (
    "import sys; from setuptools.build_meta import build_wheel; "
    "build_wheel('dist', {'--build-option': sys.argv[1:]})"
)


def copy_project(folder):
    """A fresh copy, since setuptools packs whatever an earlier build left in build/."""
    litter = shutil.ignore_patterns("*.egg-info", "__pycache__", ".*", "*~")
    shutil.copytree(ROOT / "src", folder / "src", ignore=litter)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)


def kernels_named(word):
    from speedtrap.core.errors import UsageError, unknown
    from speedtrap.ops.registry import all_kernels, get_kernel
    from speedtrap.toolchains.native import Binary

    op, _, name = word.partition(":")
    if name:
        kernel = get_kernel(op, name)
        if reason := kernel.program.missing():
            raise UsageError(f"cannot prebuild {word}: {reason}")
        if not any(isinstance(unit, Binary) for unit in kernel.program.units()):
            raise UsageError(f"cannot prebuild {word}: it runs through {kernel.language}")
        return [kernel]
    groups = {}
    for kernel in all_kernels():
        if kernel.rank and kernel.language in ("cpp", "cuda"):
            for group in ("all", kernel.op, *kernel.devices):
                groups.setdefault(group, []).append(kernel)
    if word not in groups:
        raise unknown("op or device", word, groups)
    return groups[word]


def prebuild(words, project):
    """Builds in the usual cache, which may have the binaries already, and copies them."""
    sys.path.insert(0, str(project / "src"))
    sys.dont_write_bytecode = True
    from speedtrap.cli.output import progress_bar
    from speedtrap.core.errors import SpeedtrapError
    from speedtrap.toolchains.cache import PREBUILT
    from speedtrap.workflows.build import build

    try:
        kernels = {(it.op, it.name): it for word in words for it in kernels_named(word)}
    except SpeedtrapError as error:
        sys.exit(str(error))
    entries = set()
    with progress_bar() as progress:
        for built in build(list(kernels.values()), progress):
            if built.error:
                sys.exit(f"cannot prebuild {built.kernel.op}:{built.kernel.name}: {built.error}")
            entries |= {binary.parent for binary in built.binaries}
    for entry in entries:
        shutil.copytree(entry, PREBUILT / entry.name)


def platform_tag():
    """With it, pip refuses the wheel where the C library is older than the one it was built on."""
    library, version = platform.libc_ver()
    if library != "glibc":
        return sysconfig.get_platform()
    return "_".join(["manylinux", *version.split(".")[:2], platform.machine()])


def main():
    parser = argparse.ArgumentParser(prog="scripts/wheel", description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "dist", metavar="DIR")
    parser.add_argument(
        "--prebuilt",
        nargs="+",
        action="extend",
        metavar="WHAT",
        help="all, cpu, cuda or an op, for its ranked C++ and CUDA kernels; or OP:KERNEL",
    )
    options = parser.parse_args()
    try:
        options.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot write to {options.out}: {error.strerror}")
    with tempfile.TemporaryDirectory() as name:
        project, command = Path(name), [sys.executable, "-c", BACKEND]
        copy_project(project)
        if options.prebuilt:
            prebuild(options.prebuilt, project)
            command += ["--plat-name", platform_tag()]
        done = subprocess.run(command, cwd=project, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        (wheel,) = project.glob("dist/*.whl")
        print(shutil.copy(wheel, options.out))


if __name__ == "__main__":
    main()
