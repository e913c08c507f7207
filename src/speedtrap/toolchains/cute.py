"""CuTe DSL. It exports a function as an object file, which is linked with its small runtime."""

import shutil
import subprocess
from pathlib import Path
from typing import Any

from speedtrap.core.toolchain import Toolchain
from speedtrap.toolchains.cuda import find_tool
from speedtrap.toolchains.generated import GeneratedLibrary, serve, version_with_nvcc
from speedtrap.toolchains.native import PACKAGE

TOOLCHAIN = Toolchain(
    "cute",
    lambda: version_with_nvcc("nvidia-cutlass-dsl"),
    "`pip install '.[cute]'` in speedtrap's clone (Linux; under NVIDIA's own licence), with nvcc "
    "or the `nvcc` extra",
)


class CuteLibrary(GeneratedLibrary):
    """`kernel(**defines)` returns a `cute.jit` callable and examples of its arguments.

    Those are pointers and integers, and last a stream.
    """

    toolchain = TOOLCHAIN
    glue = PACKAGE / "native" / "cute_host.cuh"


def _generate(kernel: Any, folder: Path) -> None:
    from cutlass import cute
    from cutlass.cute.export import aot_config

    function, examples = kernel
    compiled = cute.compile(function, *examples, options="--gpu-arch sm_90a --keep-cubin")
    compiled.export_to_c(str(folder), "script")
    (cubin,) = folder.glob("*.cubin")
    image = f"--image3=kind=elf,sm=90a,file={cubin.name}"
    subprocess.run([str(find_tool("fatbinary")), "--create=script.fatbin", image], check=True)
    cubin.unlink()
    shutil.copy(Path(aot_config.get_libdir(), "libcuda_dialect_runtime_static.a"), folder)
    (folder / "host.cu").write_text('#include <cuda_runtime.h>\n#include "native/cute_host.cuh"\n')


if __name__ == "__main__":
    serve(_generate)
