"""C++ for the CPU."""

import os
import shutil
from pathlib import Path

from speedtrap.core.errors import BuildError
from speedtrap.core.toolchain import Toolchain
from speedtrap.toolchains.native import Library, run_compiler, version_output


def _compiler() -> str | None:
    names = [os.environ["CXX"]] if os.environ.get("CXX") else ["c++", "g++", "clang++"]
    return next(filter(None, map(shutil.which, names)), None)


def _version() -> str | None:
    compiler = _compiler()
    return (version_output(compiler).partition("\n")[0] or None) if compiler else None


TOOLCHAIN = Toolchain("cpp", _version, "install g++ or clang++, or name a C++17 compiler in CXX")


class CppLibrary(Library):
    """Built for the baseline instruction set: a kernel picks wider ones at run time."""

    toolchain = TOOLCHAIN

    def compiler(self) -> str:
        return str(_compiler())

    def flags(self) -> list[str]:
        return ["-std=c++17", "-O3", "-ffp-contract=fast", "-shared", "-fPIC"]

    def compile(self, arguments: list[str], scratch: Path) -> str:
        # OpenMP shares PyTorch's thread pool; a second pool would fight it for the cores.
        try:
            return run_compiler([self.compiler(), "-fopenmp", *arguments], self.source, scratch)
        except BuildError as error:
            if not any(word in str(error) for word in ("fopenmp", "omp.h", "-lomp", "-lgomp")):
                raise
        log = run_compiler([self.compiler(), *arguments], self.source, scratch)
        return f"This compiler has no OpenMP, so the kernel uses one thread.\n{log}"
