"""Tilus. It lowers a script to CUDA C++, which is built here without its runtime."""

import re
from pathlib import Path
from typing import Any

from speedtrap.core.toolchain import Toolchain
from speedtrap.toolchains.generated import GeneratedLibrary, serve, version_with_nvcc
from speedtrap.toolchains.native import PACKAGE

TOOLCHAIN = Toolchain(
    "tilus",
    lambda: version_with_nvcc("tilus"),
    "`pip install '.[tilus]'` in speedtrap's clone (Linux), with nvcc or the `nvcc` extra",
)


class TilusLibrary(GeneratedLibrary):
    """`kernel(**defines)` returns a `tilus.Script` class and the arguments to construct it with."""

    toolchain = TOOLCHAIN
    glue = PACKAGE / "native" / "tilus_host.cuh"

    def flags(self) -> list[str]:
        return [*super().flags(), "--diag-suppress=39,177,179,550"]  # Unused generated names.


def _generate(kernel: Any, folder: Path) -> None:
    """The steps of Tilus's own build, which wants a GPU, as far as the CUDA source."""
    from tilus import drivers, target
    from tilus.backends.codegen import generate_ir_module
    from tilus.hidet.backend.codegen import codegen
    from tilus.ir.prog import Program
    from tilus.ir.tools import verify
    from tilus.lang.transpiler import Transpiler

    target.set_current_target(target.nvgpu_sm90a)
    script_class, arguments = kernel
    script = object.__new__(script_class)  # Calling the class gives an autotuner instead.
    script_class.__init__(script, *arguments)
    program = Program.create({"script": Transpiler().transpile(script, {}, {}).with_name("script")})
    verify(program)
    program = drivers.optimize_program(program, drivers.BuildOptions(), folder)
    module = drivers.optimize_ir_module(generate_ir_module(program), folder)
    host = folder / "host.cu"
    codegen(module, str(host), "cuda")
    source = re.sub(r"^#include <(tvm|tilus)/.*\n", "", host.read_text(), flags=re.M)
    # Tilus 0.2 spells out this default of TMA loads, which ptxas accepts only after Hopper.
    source = source.replace(".cta_group::1", "")
    host.write_text(f'#include <cudaTypedefs.h>\n#include "native/tilus_host.cuh"\n{source}')


if __name__ == "__main__":
    serve(_generate)
