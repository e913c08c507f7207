"""The host's side of the persistent Hopper GEMM that Gluon, Mojo, CuTe DSL and Tilus each spell.

They share it so that a race between them shows the languages, and not four sets of choices.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import torch
from torch import Tensor

from speedtrap.core.dtypes import HALVES, dtype_name
from speedtrap.core.errors import Unsupported
from speedtrap.library.arguments import stream_of
from speedtrap.ops.matmul.launch import ROW, TMA, as_matmul, order_of
from speedtrap.toolchains.generated import GeneratedLibrary
from speedtrap.toolchains.native import Library, NativeProgram

TILE_M = 128
_LARGEST = 2**31 - 1024  # TMA's coordinates are signed 32-bit, and a tile may overhang.
_COLUMNS_OF_OVERHEAD = 160  # A tile of 128 columns takes about 0.7 of the time of one of 256.

Build = TypeVar("Build", bound=Library)


@dataclass(frozen=True)
class Schedule:
    tile_n: int
    stages: int
    group: int = 16
    """How many rows of tiles are walked together."""
    cluster: int = 1
    """Blocks, one above the other, that share their loads of b."""

    def blocks(self, m: int, n: int) -> int:
        return -(-m // (TILE_M * self.cluster)) * self.cluster * -(-n // self.tile_n)


WIDE, NARROW = SCHEDULES = (Schedule(tile_n=256, stages=4), Schedule(tile_n=128, stages=6))


class Plan(NamedTuple):
    schedule: Schedule
    b_row_major: bool
    matrices: tuple[Tensor, Tensor, Tensor]
    """a, b and c, each with contiguous rows: a column-major b is transposed."""
    sizes: tuple[int, int, int]
    blocks: int


@cache
def _multiprocessors(device: int) -> int:
    return int(torch.cuda.get_device_properties(device).multi_processor_count)


def choose(schedules: Sequence[Schedule], m: int, n: int, multiprocessors: int) -> Schedule:
    """The one whose busiest multiprocessor has the least to do."""

    def cost(schedule: Schedule) -> int:
        waves = -(-schedule.blocks(m, n) // multiprocessors)
        return waves * (schedule.tile_n + _COLUMNS_OF_OVERHEAD)

    return min(schedules, key=cost)


def plan(a: Tensor, b: Tensor, c: Tensor, schedules: Sequence[Schedule]) -> Plan:
    """For operands that meet `TMA`."""
    (m, k), n = a.shape, b.shape[1]
    if max(m, n, k) > _LARGEST:
        raise Unsupported(f"no size may exceed {_LARGEST}, but the product is {m}x{n}x{k}")
    multiprocessors = _multiprocessors(c.get_device())
    schedule = choose(schedules, m, n, multiprocessors)
    blocks = min(schedule.blocks(m, n), multiprocessors // schedule.cluster * schedule.cluster)
    row_major = order_of(b, TMA.align) == ROW
    return Plan(schedule, row_major, (a, b if row_major else b.mT, c), (m, n, k), blocks)


def defines(dtype: str, schedule: Schedule, b_row_major: bool) -> dict[str, object]:
    return {
        "DTYPE": dtype,
        "TILE_N": schedule.tile_n,
        "STAGES": schedule.stages,
        "GROUP": schedule.group,
        "CLUSTER": schedule.cluster,
        "B_ROW_MAJOR": b_row_major,
    }


class ScheduledProgram(NativeProgram, Generic[Build]):
    """A matmul that `build` compiles for each dtype, schedule and order of b."""

    def __init__(
        self,
        schedules: Sequence[Schedule],
        build: Callable[[dict[str, object]], Build],
        launch: Callable[[Build, Plan], None],
        files: Sequence[Path],
    ) -> None:
        keys = [(dtype, it, row) for dtype in HALVES for it in schedules for row in (True, False)]
        builds = {key: build(defines(*key)) for key in keys}

        def run(a: Tensor, b: Tensor, c: Tensor) -> None:
            work = plan(a, b, c, schedules)
            launch(builds[dtype_name(c.dtype), work.schedule, work.b_row_major], work)

        super().__init__([*builds.values()], partial(as_matmul, run, TMA))
        self._files = files

    def sources(self) -> list[Path]:
        return list(self._files)


def launch_generated(library: GeneratedLibrary, work: Plan) -> None:
    """For a kernel that takes three pointers, m, n, k, three row strides and a count of blocks."""
    c = work.matrices[2]
    pointers = [x.data_ptr() for x in work.matrices]
    strides = [x.stride(0) for x in work.matrices]
    library.launch(c.get_device(), stream_of(c), *pointers, *work.sizes, *strides, work.blocks)
