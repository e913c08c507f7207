"""The cases that catch a 32-bit index. They need many gigabytes, so they are tried apart."""

from collections.abc import Sequence

import torch

from speedtrap.core.dtypes import ITEM_SIZE
from speedtrap.core.op import Op
from speedtrap.core.record import Finding
from speedtrap.runner.entrant import Entrant, Standing
from speedtrap.runner.heat import Heats
from speedtrap.workflows.machine import free_bytes

_COPIES = 6


def try_huge_cases(
    heats: Heats, entrant: Entrant, op: Op, earlier: Sequence[Standing], demanded: bool
) -> list[Standing]:
    """In the narrowest dtype that has passed. Unless demanded, only for a file on a GPU."""
    dtype = min(
        (it.case.dtype for it in earlier if it.verdict == "pass"), key=ITEM_SIZE.__getitem__
    )
    cases = (
        op.huge_cases(dtype) if demanded or (entrant.spec.path and entrant.device == "cuda") else []
    )
    standings: list[Standing] = []
    for case in cases:
        entrant.begin(case)
        room = free_bytes(entrant.device) >= _COPIES * op.bytes(case)
        try:
            if room:
                heats.examine([entrant], case)
        except torch.OutOfMemoryError:
            room = False
        if not room or any(it.kind == "out-of-memory" for it in entrant.standing.findings):
            entrant.stop()
            text = "too little memory is free for the huge cases, so a 32-bit index could pass"
            earlier[-1].findings.append(
                Finding("unavailable" if demanded else "skipped", text, "note")
            )
            break
        standings.append(entrant.standing)
        for finding in entrant.standing.findings:
            if finding.severity == "error":
                finding.details["cause"] = (
                    "an index overflows 32 bits: it is right on smaller cases"
                )
        if entrant.standing.verdict == "fail":
            break
        entrant.release()
    if cases and entrant.device == "cuda":
        torch.cuda.empty_cache()
    return standings
