"""Runs a kernel in a plain process of its own, under one of NVIDIA's tools."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress

import torch

from speedtrap.core.case import Case
from speedtrap.core.errors import Unavailable
from speedtrap.core.op import Op
from speedtrap.core.redaction import redact
from speedtrap.formats.spec import KernelSpec
from speedtrap.judge.settings import full_precision
from speedtrap.runner.supervisor import supervised
from speedtrap.toolchains.cuda import find_tool

STARTED, FINISHED = "speedtrap: running ", "speedtrap: all cases ran"


def run_under(
    tool: Sequence[str],
    spec: KernelSpec,
    op: Op,
    cases: Sequence[Case],
    timeout: float,
    environment: Mapping[str, str] | None = None,
    warm_up: bool = False,
) -> str:
    """All that the tool and the kernel printed. Only the calls lie between profiler marks."""
    if (program := find_tool(tool[0])) is None:
        raise Unavailable(f"{tool[0]} is not installed; it comes with the CUDA toolkit")
    job = spec, [(it, op.hints(it, "cuda")) for it in cases], torch.cuda.current_device(), warm_up
    code = f"import sys; sys.path[:] = {sys.path!r}; from {__name__} import _main; _main()"
    command = [str(program), *tool[1:], sys.executable, "-c", code, pickle.dumps(job).hex()]
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            supervised(command),
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env={**os.environ, **(environment or {})},
            start_new_session=True,
        )
        try:
            process.wait(timeout)
        except subprocess.TimeoutExpired:
            text = f"{tool[0]} did not finish within {timeout:g} s; see --timeout"
            raise Unavailable(text) from None
        finally:
            process.communicate()  # Closes the supervisor's standard input.
        log.seek(0)
        return redact(log.read().decode(errors="replace"))


def _main() -> None:
    spec, cases, index, warm_up = pickle.loads(bytes.fromhex(sys.argv[1]))
    torch.cuda.set_device(index)
    op = spec.problem.load()
    with full_precision():
        op.adopt_process()
        loaded = spec.load(op).program.load()
        for case, hints in cases:
            print(f"{STARTED}{case}", flush=True)
            function, inputs = op.bind(loaded, case, "cuda", hints), op.make_inputs(case, 0, "cuda")
            with suppress(NotImplementedError):
                if warm_up:
                    function(*inputs)
                torch.cuda.synchronize()
                torch.cuda.profiler.start()
                function(*inputs)
                torch.cuda.synchronize()
                torch.cuda.profiler.stop()
    print(FINISHED, flush=True)
