"""Extra workers that run ahead of a check, to fill Triton's cache.

Triton compiles a kernel anew for each dtype and each pattern of sizes and strides, and a check
has dozens of those. Nothing that a scout does or suffers counts toward the verdict.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from speedtrap.core.case import Case
from speedtrap.runner.entrant import Entrant, stopping

_MOST_SCOUTS = 6
_LARGEST_CASE = 1 << 28


@contextmanager
def scouting(entrant: Entrant, cases: Sequence[Case]) -> Iterator[None]:
    op, compiles = entrant.op, entrant.kernel.language in ("triton", "gluon")
    wanted = compiles and entrant.spec.path and entrant.device == "cuda" and op.dims
    forms = dict.fromkeys(it.but(distribution="normal") for it in cases if wanted)
    ahead = [case for case in forms if op.bytes(case) < _LARGEST_CASE][1:]
    count = min(_MOST_SCOUTS, len(os.sched_getaffinity(0)) // 2, len(ahead) // 8) if ahead else 0
    scouts = [Entrant(entrant.spec, op, entrant.device, timeout=1) for _ in range(count)]
    with stopping(scouts):
        entrant.begin(cases[0])
        launched = bool(scouts) and entrant.launch()  # First, as contexts are made one at a time.
        for index, scout in enumerate(scouts if launched else ()):
            scout.begin(cases[0])
            scout.launch()
            scout.send("rehearse", cases=ahead[index::count])
        if launched:
            entrant.await_launch()
        yield
