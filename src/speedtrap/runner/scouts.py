"""An extra worker that runs ahead of a check, to fill Triton's cache.

Triton compiles a kernel anew for each dtype and each pattern of sizes and strides, and a check
has dozens of those. Nothing that the scout does or suffers counts toward the verdict.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from speedtrap.core.case import Case
from speedtrap.runner.entrant import Entrant, stopping

_FEWEST_CASES = 8
_LARGEST_CASE = 1 << 28
_MOST_COMPILERS = 24


@contextmanager
def scouting(entrant: Entrant, cases: Sequence[Case]) -> Iterator[None]:
    op, compiles = entrant.op, entrant.kernel.language in ("triton", "gluon")
    wanted = compiles and entrant.spec.path and entrant.device == "cuda" and op.dims
    forms = dict.fromkeys(it.but(distribution="normal") for it in cases if wanted)
    ahead = [case for case in forms if op.bytes(case) < _LARGEST_CASE]
    idle = min(_MOST_COMPILERS, len(os.sched_getaffinity(0)) - 2)  # The judge and worker take two.
    entrant.begin(cases[0])
    # The worker goes first, as contexts are made one at a time.
    if idle < 1 or len(ahead) < _FEWEST_CASES or not entrant.launch():
        yield
        return
    scout = Entrant(entrant.spec, op, entrant.device, timeout=1)
    with stopping([scout]):
        scout.begin(cases[0])
        scout.launch()
        scout.send("rehearse", cases=ahead[1:], compilers=idle)
        entrant.await_launch()
        yield
