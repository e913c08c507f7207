from dataclasses import replace
from pathlib import Path

from speedtrap.core.kernel import HOPPER, Kernel
from speedtrap.ops.matmul.launch import TMA
from speedtrap.ops.matmul.native import native_program
from speedtrap.toolchains.cuda import CudaLibrary
from speedtrap.toolchains.python import ModuleProgram

_FP16_SUMS = "fp16-accumulate"
_WGMMA = ("UTMALDG", "HGMMA")


def _rung(
    name: str,
    parent: str | None,
    description: str,
    source: str,
    instructions: tuple[str, ...] = _WGMMA,
    **defines: int,
) -> Kernel:
    return Kernel(
        op="matmul",
        name=f"hopper_{name}",
        language="cuda",
        description=description,
        program=native_program(CudaLibrary(Path(__file__).with_name(source), defines), TMA),
        dtypes=("fp16", "bf16"),
        capability=HOPPER,
        parent=parent and f"hopper_{parent}",
        instructions=instructions,
    )


def v0(tile_m: int, tile_n: int, tile_k: int, warp_m: int, warp_n: int) -> Kernel:
    """Rung 0 on one schedule: a block's tile, and a warp's part of it."""
    return _rung(
        *("v0", None, "Shared-memory tiles and mma", "v0.cu", ("LDSM", "HMMA")),
        TILE_M=tile_m,
        TILE_N=tile_n,
        TILE_K=tile_k,
        WARP_M=warp_m,
        WARP_N=warp_n,
    )


V0_SCHEDULE = (128, 128, 128, 64, 64)
"""The winner of benchmarks/tutorial/sweep_v0.py."""

# fmt: off
KERNELS = [
    v0(*V0_SCHEDULE),
    _rung("v1", "v0", "TMA and wgmma", "v1.cu"),
    _rung("v2", "v1", "A ring of stages", "v2.cu"),
    _rung("v3", "v2", "Producer and consumer warps", "v3.cu", (*_WGMMA, "USETMAXREG")),
    _rung("v4", "v3", "Two consumer warpgroups, and tiles visited in bands", "v4_v5.cu",
          STAGES=4, OVERLAP=False),
    _rung("v5", "v4", "Overlapped wgmma", "v4_v5.cu", STAGES=4, OVERLAP=True),
    *(_rung(f"v5_{stages}_stages", "v4", f"Overlapped wgmma, on {stages} stages in place of 4",
            "v4_v5.cu", STAGES=stages, OVERLAP=True) for stages in (2, 3)),
    replace(
        _rung("v6", "v5", "256×256 tiles with fp16 accumulation: a lower precision class", "v6.cu",
              ("UTMALDG", "HGMMA.64x256x16.F16", "UTMASTG")),
        dtypes=("fp16",),
        precision=_FP16_SUMS,
    ),
    _rung("v7", "v5", "Persistent blocks", "v7_v8_v9.cu", CLUSTER=1, TMA_STORES=False),
    _rung("v8", "v7", "Clusters of two blocks, with multicast", "v7_v8_v9.cu",
          (*_WGMMA, "MULTICAST"), CLUSTER=2, TMA_STORES=False),
    _rung("v9", "v8", "Results written by TMA", "v7_v8_v9.cu",
          (*_WGMMA, "MULTICAST", "STSM", "UTMASTG"), CLUSTER=2, TMA_STORES=True),
    Kernel(
        op="matmul",
        name="torch_fp16_accumulate",
        language="pytorch",
        description="cuBLAS through PyTorch, with fp16 accumulation allowed",
        program=ModuleProgram(f"{__package__}.cublas_fp16", "matmul"),
        dtypes=("fp16",),
        precision=_FP16_SUMS,
        baseline=True,
        author="PyTorch",
    ),
]
# fmt: on
