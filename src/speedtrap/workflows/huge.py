"""The cases that catch a 32-bit index. They need many gigabytes, so they are tried apart."""

from collections.abc import Sequence

import torch

from speedtrap.core.dtypes import ITEM_SIZE
from speedtrap.core.op import Op
from speedtrap.core.record import Finding
from speedtrap.runner.contender import CaseResult, Contender, release_all
from speedtrap.runner.harness import Harness
from speedtrap.workflows.machine import free_bytes

_COPIES = 6


def try_huge_cases(
    harness: Harness, contender: Contender, op: Op, earlier: Sequence[CaseResult], demanded: bool
) -> list[CaseResult]:
    """In the narrowest dtype that has passed. Unless demanded, only for a file on a GPU."""
    dtype = min(
        (it.case.dtype for it in earlier if it.verdict == "pass"), key=ITEM_SIZE.__getitem__
    )
    cases = (
        op.huge_cases(dtype)
        if demanded or (contender.spec.path and contender.device == "cuda")
        else []
    )
    case_results: list[CaseResult] = []
    for case in cases:
        contender.begin(case)
        room = free_bytes(contender.device) >= _COPIES * op.bytes(case)
        try:
            if room:
                harness.examine([contender], case)
        except torch.OutOfMemoryError:
            room = False
        if not room or contender.result.lacked_memory:
            contender.stop()
            text = "too little memory is free for the huge cases, so a 32-bit index could pass"
            earlier[-1].findings.append(
                Finding("unavailable" if demanded else "skipped", text, "note")
            )
            break
        case_results.append(contender.result)
        for finding in contender.result.findings:
            if finding.severity == "error":
                finding.details["cause"] = (
                    "an index overflows 32 bits: it is right on smaller cases"
                )
        if contender.result.verdict == "fail":
            break
        release_all([contender])
    if cases and contender.device == "cuda":
        torch.cuda.empty_cache()
    return case_results
