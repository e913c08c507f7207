from pathlib import Path
from typing import Any

import torch

from speedtrap.core.dtypes import dtype_name
from speedtrap.core.errors import Unsupported
from speedtrap.core.kernel import HOPPER, Kernel, Program
from speedtrap.library.native import prepared_program
from speedtrap.library.steps import Steps
from speedtrap.ops.attention.cuda.builds import DTYPES
from speedtrap.ops.attention.fields import call_fields
from speedtrap.ops.attention.op import OP
from speedtrap.toolchains.nvrtc import CubinFamily
from speedtrap.toolchains.structs import read_struct

_HERE = Path(__file__).parent
_MOST_SCORES = 1 << 31
_WGMMA = ("UTMALDG", "HGMMA")


def rung_program(source: Path) -> Program:
    family = CubinFamily(source, _HERE / "rung.cpp")

    def prepare(steps: Steps, *operands: Any) -> None:
        call, out = OP.as_call(*operands[:-1]), operands[-1]
        (batch, heads, queries, size), keys = call.q.shape, call.k.shape[2]
        if (
            size > 128
            or call.has_bounds
            or call.options.softcap
            or call.options.scale_for(size) <= 0
        ):
            raise Unsupported(
                "the rungs take head sizes up to 128, a positive scale, and no key_range or softcap"
            )
        if call.has_no_pairs:
            return steps.zero(out)
        scores = None
        if b"void speedtrap_attention_scores(" in source.read_bytes():  # It is unfused.
            if batch * heads * queries * keys > _MOST_SCORES:
                raise Unsupported(f"it would hold more than {_MOST_SCORES} scores")
            scores = steps.empty((batch, heads, queries, keys), torch.float32)
        args = read_struct(_HERE / "rung.h", "RungArgs")
        cubin = family.get(DTYPE=dtype_name(out.dtype))
        steps.run(cubin, args, call=call_fields(steps, call, out), scores=scores)

    return prepared_program(OP, prepare, [family.get(DTYPE=it) for it in DTYPES])


def _rung(number: int, description: str, *instructions: str) -> Kernel:
    return Kernel(
        op=OP.name,
        name=f"hopper_v{number}",
        language="cuda",
        description=description,
        program=rung_program(_HERE / f"v{number}.cu"),
        dtypes=DTYPES,
        capability=HOPPER,
        parent=f"hopper_v{number - 1}" if number else None,
        instructions=instructions,
    )


KERNELS = [
    _rung(0, "Three kernels, with the scores in global memory", "FFMA"),
    _rung(1, "One kernel, with an online softmax", "FFMA"),
    _rung(2, "Tensor cores", "LDSM", "HMMA"),
    _rung(3, "TMA and wgmma", *_WGMMA),
    _rung(4, "Producer and consumer warps", *_WGMMA, "USETMAXREG"),
    _rung(5, "The softmax overlapped with the products", *_WGMMA, "BAR.ARV"),
    _rung(6, "The longest tiles first", *_WGMMA, "BAR.ARV"),
]
