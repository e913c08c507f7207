"""A station's side of a batch. `options` are those of `check` or `bench`."""

import json
import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from speedtrap.core.case import Case
from speedtrap.core.record import Record
from speedtrap.formats.spec import ProblemSpec, choose_problem, kernel_spec
from speedtrap.ops.baselines import EAGER
from speedtrap.records.blobs import Blobs
from speedtrap.records.store import read_records
from speedtrap.runner import warm_workers
from speedtrap.runner.contender import CaseResult, Contender, launch_all, stopping
from speedtrap.workflows.bench import bench
from speedtrap.workflows.check import DEFAULT_TIMEOUT, check
from speedtrap.workflows.executors.job import Reply
from speedtrap.workflows.executors.results import pack
from speedtrap.workflows.recording import Recorder

T = TypeVar("T")
Options = dict[str, Any]


def problem_for(kernel: str, options: Options) -> ProblemSpec:
    return choose_problem(options.get("op"), options.get("problem"), options.get("set"), [kernel])


def stored(
    work: Callable[[Path], T], earlier: Sequence[dict[str, Any]] = ()
) -> tuple[T, list[Record], list[bytes]]:
    """Lends `work` a record file that holds `earlier`. Returns its result, and all it stored."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "records.jsonl")
        out.write_text("".join(f"{json.dumps(record)}\n" for record in earlier))
        result, blobs = work(out), Blobs(out)
        contents = (blobs.get(file.stem) for file in blobs.folder.glob("*.gz"))
        records = list(read_records(out))[len(earlier) :]
        return result, records, [it for it in contents if it is not None]


def check_one(kernel: str, options: Options) -> Reply:
    result, records, blobs = stored(lambda out: check(kernel, **options, out=out))
    return {"result": result.to_json(), **pack(records[-1:], blobs)}


def check_in_turn(kernel: str, device: str, options: Options) -> Reply:
    """`check_one` at a station that times nothing, so that the next worker can start meanwhile."""
    warm_workers.prestart(device, options.get("timeout", DEFAULT_TIMEOUT))
    return check_one(kernel, options)


def list_cases(options: Options) -> Reply:
    listed: list[Case] = []

    def select(cases: list[Case]) -> list[Case]:
        listed.extend(cases)
        return []

    bench(**{**options, "resume": False}, select=select)
    return {"cases": [case.to_json() for case in listed]}


def race(case: dict[str, Any], options: Options, earlier: Sequence[dict[str, Any]] = ()) -> Reply:
    """With `resume`, it may return records of `earlier`."""
    only = [Case.from_json(case)]
    records, _, blobs = stored(
        lambda out: bench(**options, out=out, select=lambda cases: only), earlier
    )
    return pack(records, blobs)


def build(kernels: list[str], device: str, options: Options) -> Reply:
    """Loads them side by side, a core each, to fill the caches. A check reports any failure."""
    cores, timeout = os.cpu_count() or 1, options.get("timeout", DEFAULT_TIMEOUT)
    for first in range(0, len(kernels), cores):
        contenders = []
        for kernel in kernels[first : first + cores]:
            spec = problem_for(kernel, options)
            op = spec.load()
            contenders.append(
                contender := Contender(kernel_spec(spec, kernel), op, device, timeout)
            )
            contender.begin(op.bench_cases(contender.kernel.dtypes[0], device)[0])
        with stopping(contenders):
            launch_all(contenders)
    return {}


def blank(device: str, case: dict[str, Any] | None, options: Options) -> Reply:
    """A record that names the problem and this machine, and no kernel yet."""
    spec = problem_for(EAGER, options)
    op = spec.load()
    one = Case.from_json(case) if case else op.bench_cases(op.default_dtype(device), device)[0]
    contender = Contender(kernel_spec(spec, EAGER), op, device, DEFAULT_TIMEOUT)
    record = Recorder(op, device, 0, None).verdict(contender, CaseResult(one), "")
    record = replace(record, baseline=False, description="", source={}, author=None)
    return pack([record], map(Path.read_bytes, op.sources()))
