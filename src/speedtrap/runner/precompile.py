"""An extra worker that runs ahead of a check, to fill Triton's cache.

Triton compiles a kernel anew for each dtype and each pattern of sizes and strides, and a check
has dozens of those. Nothing that this worker does or suffers counts toward the verdict.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from speedtrap.core.case import Case
from speedtrap.formats.outside.distributions import GIVEN
from speedtrap.runner.contender import Contender, stopping

_FEWEST_CASES = 8
_LARGEST_CASE = 1 << 28
_MOST_COMPILERS = 24


def _in_order(cases: Sequence[Case]) -> list[Case]:
    """All but the first, which the contender's own worker is at. The first of each other dtype
    leads, since it is sure to need a compilation."""
    firsts = {it.dtype: it for it in reversed(cases)}
    return sorted(cases[1:], key=lambda it: it is not firsts[it.dtype])


@contextmanager
def precompiling(contender: Contender, cases: Sequence[Case]) -> Iterator[list[Contender]]:
    """Yields the extra contender, if one is of use. Its worker stays until the block ends, as a
    context that closes can stall the others on the card."""
    op, compiles = contender.op, contender.kernel.language in ("triton", "gluon")
    wanted = compiles and contender.spec.path and contender.device == "cuda" and op.dims
    plain = GIVEN if contender.spec.problem.outside else "normal"
    layouts = dict.fromkeys(it.but(distribution=plain) for it in cases if wanted)
    ahead = [case for case in layouts if op.bytes(case) < _LARGEST_CASE]
    idle = min(_MOST_COMPILERS, len(os.sched_getaffinity(0)) - 2)  # The judge and worker take two.
    contender.begin(cases[0])
    # The worker goes first, as contexts are made one at a time.
    if idle < 1 or len(ahead) < _FEWEST_CASES or not contender.launch():
        yield []
        return
    extra = Contender(contender.spec, op, contender.device, timeout=1)
    with stopping([extra]):
        extra.begin(cases[0])
        extra.launch()
        hinted = [(it, op.hints(it, "cuda")) for it in _in_order(ahead)]
        extra.send("precompile", cases=hinted, compilers=idle)
        contender.await_launch()
        yield [extra]
