from functools import partial
from pathlib import Path
from typing import Any

from speedtrap.ops.matmul.cpu.declare import blocked_kernel
from speedtrap.ops.matmul.layouts import Needs, prepare_product
from speedtrap.ops.matmul.op import OP
from speedtrap.toolchains.native import Binary


def _prepare(binary: Binary, *arguments: Any) -> None:
    prepare_product(OP, partial(OP.run, binary), Needs(batches=True), *arguments)


KERNELS = [
    blocked_kernel(
        OP,
        Path(__file__).with_name("blocked.cpp"),
        "Packed, blocked and threaded; AVX-512, AVX2 or portable, chosen at run time",
        _prepare,
    ),
]
