from pathlib import Path

from speedtrap.core.kernel import HOPPER, Kernel
from speedtrap.ops.matmul.lanes.cublaslt import CublasLtProgram
from speedtrap.ops.matmul.launch import ROW, Needs
from speedtrap.ops.matmul.native import native_program
from speedtrap.toolchains.cuda import CudaLibrary

_HERE = Path(__file__).parent
_PRODUCTS = {"fp32": "FFMA", "fp16": "HMMA.16816.F32", "bf16": "HMMA.16816.F32.BF16"}
_SYNC, _ASYNC = "through_registers", "async"
_BF16 = "hopper_tensor_core_bf16"

# name, parent, dtype, the block's tile (M, N, K), a warp's part of it (M, N), copies, description
# fmt: off
_TILED = [
    ("ada_gemm", "matrix_mult", "fp32", (64, 64, 16), (16, 32), _SYNC,
     "64×64×16 tiles in shared memory, on the fp32 units"),
    ("ada_gemm_k64_warp32_async", "ada_gemm", "fp32", (64, 64, 64), (32, 32), _ASYNC,
     "64-wide K stages, 32×32 a warp, and cp.async double buffering"),
    ("ada_tensor_core_fp16", "ada_gemm", "fp16", (32, 32, 16), (16, 16), _SYNC,
     "WMMA on 32×32×16 tiles, one fp16 fragment a warp"),
    ("ada_tensor_core_bf16", "ada_gemm", "bf16", (32, 32, 16), (16, 16), _SYNC,
     "WMMA on 32×32×16 tiles, one bf16 fragment a warp"),
    ("hopper_tensor_core_fp16", "ada_tensor_core_fp16", "fp16", (64, 64, 16), (16, 16), _SYNC,
     "WMMA on 64×64×16 tiles, in fp16"),
    (_BF16, "ada_tensor_core_bf16", "bf16", (64, 64, 16), (16, 16), _SYNC,
     "WMMA on 64×64×16 tiles, in bf16"),
    (f"{_BF16}_perf", _BF16, "bf16", (128, 128, 64), (64, 32), _SYNC,
     "Tuned for large shapes: large tiles and many fragments a warp, still with one buffer"),
    (f"{_BF16}_warp2n", _BF16, "bf16", (64, 64, 16), (16, 32), _SYNC,
     "Two N fragments a warp, which share one fragment of A"),
    (f"{_BF16}_k32", _BF16, "bf16", (64, 64, 32), (16, 16), _SYNC,
     "32-wide K stages: half as many barriers"),
    (f"{_BF16}_warp2n_k32", f"{_BF16}_warp2n", "bf16", (64, 64, 32), (16, 32), _SYNC,
     "Two N fragments a warp, and 32-wide K stages"),
    (f"{_BF16}_async", f"{_BF16}_warp2n_k32", "bf16", (64, 64, 32), (16, 32), _ASYNC,
     "Double-buffered: cp.async loads the next stage during this one"),
    (f"{_BF16}_async_wide", f"{_BF16}_async", "bf16", (64, 128, 32), (32, 32), _ASYNC,
     "Double-buffered 64×128 tiles"),
    (f"{_BF16}_async_wide_k64", f"{_BF16}_async_wide", "bf16", (64, 128, 64), (32, 32), _ASYNC,
     "Double-buffered 64×128 tiles, with 64-wide K stages"),
    (f"{_BF16}_async_square", f"{_BF16}_async_wide", "bf16", (128, 128, 32), (64, 32), _ASYNC,
     "Double-buffered 128×128 tiles"),
    (f"{_BF16}_async_square_k64", f"{_BF16}_async_square", "bf16", (128, 128, 64), (64, 32), _ASYNC,
     "Double-buffered 128×128 tiles, with 64-wide K stages"),
]
# fmt: on


def _tiled(
    name: str,
    parent: str,
    dtype: str,
    tile: tuple[int, int, int],
    warp: tuple[int, int],
    copy: str,
    description: str,
) -> Kernel:
    macros = ("DTYPE", "TILE_M", "TILE_N", "TILE_K", "WARP_M", "WARP_N", "COPY")
    defines = dict(zip(macros, (dtype, *tile, *warp, copy), strict=True))
    for_ada = name.startswith("ada_")
    library = CudaLibrary(_HERE / "tiled.cu", defines, ("89", "90") if for_ada else ("90",))
    return Kernel(
        op="matmul",
        name=name,
        language="cuda",
        description=description,
        program=native_program(library, Needs(a=(ROW,), b=(ROW,), align=16)),
        dtypes=(dtype,),
        capability=(89, 90) if for_ada else HOPPER,
        parent=parent,
        instructions=(_PRODUCTS[dtype], "LDGSTS" if copy == _ASYNC else "STS"),
    )


def _cublaslt(name: str, parent: str, description: str, verify: bool) -> Kernel:
    return Kernel(
        op="matmul",
        name=name,
        language="cublaslt",
        description=description,
        program=CublasLtProgram(verify),
        dtypes=("bf16",),
        capability=(80, 999),
        baseline=True,
        parent=parent,
        author="NVIDIA",
    )


KERNELS = [
    Kernel(
        op="matmul",
        name="matrix_mult",
        language="cuda",
        description="Naive: one thread an element, reading global memory only",
        program=native_program(CudaLibrary(_HERE / "naive.cu", {}, ("80", "90")), Needs()),
        capability=(80, 90),
        instructions=("FFMA",),
    ),
    *(_tiled(*row) for row in _TILED),
    _cublaslt(
        "hopper_cublaslt_bf16",
        f"{_BF16}_async_square_k64",
        "The ceiling: cuBLASLt called directly, with the fastest of its heuristic's candidates",
        verify=False,
    ),
    _cublaslt(
        "hopper_cublaslt_bf16_check",
        "hopper_cublaslt_bf16",
        "The same call, with every result checked against float64 before it is returned",
        verify=True,
    ),
]
