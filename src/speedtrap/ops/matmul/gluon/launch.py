"""Launches the Gluon GEMM. Triton compiles each specialisation on first use."""

from typing import Any

from torch import Tensor
from triton.experimental.gluon.language import NVMMASharedLayout
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor

from speedtrap.core.dtypes import HALVES
from speedtrap.ops.matmul.gluon.gemm import gemm
from speedtrap.ops.matmul.launch import TMA, as_matmul
from speedtrap.ops.matmul.schedule import SCHEDULES, Plan, Schedule, plan
from speedtrap.toolchains import driver
from speedtrap.toolchains.gluon import GluonUnit

_LAYOUT = NVMMASharedLayout(swizzle_byte_width=128, element_bitwidth=16, rank=2)
_OPTIONS = {"num_warps": 4, "maxnreg": 168}


def _boxes(schedule: Schedule, b_row_major: bool) -> list[list[int]]:
    return [[64, 64], [64, schedule.tile_n] if b_row_major else [schedule.tile_n, 64], [64, 64]]


def _constants(schedule: Schedule, b_row_major: bool) -> dict[str, Any]:
    return {
        "TILE_N": schedule.tile_n,
        "STAGES": schedule.stages,
        "GROUP": schedule.group,
        "B_ROW": b_row_major,
    }


def launch(work: Plan) -> None:
    driver.enter_device(work.matrices[2].get_device())  # Encoding a tensor map needs a context.
    variant = (work.schedule, work.b_row_major)
    descriptors = [
        TensorDescriptor.from_tensor(x, box, _LAYOUT)
        for x, box in zip(work.matrices, _boxes(*variant), strict=True)
    ]
    gemm[(work.blocks,)](*descriptors, *work.sizes, **_constants(*variant), **_OPTIONS)


def _run(a: Tensor, b: Tensor, c: Tensor) -> None:
    launch(plan(a, b, c, SCHEDULES))


matmul = as_matmul(_run, TMA)


def _unit(dtype: str, schedule: Schedule, b_row_major: bool) -> GluonUnit:
    boxes = zip("abc", _boxes(schedule, b_row_major), strict=True)
    types = {name: f"tensordesc<{dtype}{box},{_LAYOUT!r}>" for name, box in boxes}
    return GluonUnit(gemm, types, _constants(schedule, b_row_major), _OPTIONS)


def units() -> list[GluonUnit]:
    return [_unit(dtype, it, row) for dtype in HALVES for it in SCHEDULES for row in (True, False)]
