"""What runs inside a worker: loads one kernel, then runs trials and turns on request.

Requests arrive pickled. Replies leave as JSON, since the judge must not unpickle anything that a
kernel could have written. A worker never sees a reference or decides a verdict.
"""

import json
import os
import re
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from importlib import import_module
from itertools import takewhile
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch

from speedtrap.core.case import Case
from speedtrap.core.dtypes import FULL_PRECISION
from speedtrap.core.errors import BuildError, SpeedtrapError, Unavailable
from speedtrap.core.op import Function, Op
from speedtrap.core.redaction import excerpt
from speedtrap.formats.blame import describe
from speedtrap.formats.callables.files import FUNCTION_SUFFIX
from speedtrap.formats.native_file import NativeFile
from speedtrap.formats.spec import KernelSpec
from speedtrap.judge.settings import full_precision
from speedtrap.judge.threads import one_thread_if_small
from speedtrap.judge.trace import record_trace
from speedtrap.judge.trial import Scrutiny, Trial, Trials, plain_outputs
from speedtrap.ops.registry import get_op
from speedtrap.runner.loaded_files import Watcher
from speedtrap.runner.mailbox import Mailbox
from speedtrap.runner.parallel_compile import compile_ahead
from speedtrap.runner.tampering import watch_for_patches
from speedtrap.timing.method import TurnPlan
from speedtrap.timing.partition import enter_green_context
from speedtrap.timing.peak_memory import peak_bytes
from speedtrap.timing.stopwatch import GpuStopwatch, Stopwatch

Reply = dict[str, Any]

_FAILURES = {
    NotImplementedError: "declined",
    Unavailable: "unavailable",
    BuildError: "build",
    SyntaxError: "build",
    SystemExit: "exit",
    torch.OutOfMemoryError: "out-of-memory",
}
_DSLS = (
    *("triton", "tilus", "cutlass", "cupy", "numba", "tilelang", "helion", "jax", "cuda"),
    *("cudnn", "flashinfer", "tvm_ffi"),
)
_NO_GPU = re.compile(
    "not compiled with CUDA|no NVIDIA driver|No CUDA GPUs|active drivers|CUDA_HOME"
)

_CONTEXT_WAITS = (0.5, 1, 2, 4)


def open_context(index: int) -> None:
    """No kernel is loaded yet, so a failure is the machine's. When many processes open contexts at
    once, the driver can run out of memory for a moment."""
    for wait in (*_CONTEXT_WAITS, None):
        try:
            torch.cuda.set_device(index)
            return torch.cuda.synchronize()
        except RuntimeError as error:
            cause = str(error).partition("\n")[0]
            if wait is None or "out of memory" not in cause:
                raise Unavailable(f"cannot open a CUDA context: {cause}") from error
            time.sleep(wait)


def _peer(op: Op, case: Case, *inputs: Any) -> Any:
    return op.peer_on(case, inputs, FULL_PRECISION)


class Service:
    def __init__(self, mailbox: Mailbox, loaded_files: int, is_wanted: Callable[[], bool]) -> None:
        self._mailbox, self._loaded_files, self._is_wanted = mailbox, loaded_files, is_wanted
        self._bound: tuple[Case, Function] | None = None
        self._timed: Function | None = None
        self.path: Path | None = None
        """The user's file, if the kernel is one."""

    def adopt(self, environment: dict[str, str], folder: str, path: list[str]) -> Reply:
        """Takes on the judge's surroundings, which may have changed since the server started."""
        os.environ.clear()
        os.environ.update(environment)
        os.chdir(folder)
        sys.path[:] = path
        return {}

    def open(self, device: str, index: int, triton: bool = False) -> Reply:
        """With `triton`, also does what Triton does once before it first compiles."""
        with suppress(ImportError, AttributeError):
            if triton:
                import_module("triton.runtime.cache").triton_key()
                import_module("triton.experimental.gluon.nvidia.hopper")
                import_module("triton.compiler.code_generator")
        if device == "cuda":
            open_context(index)
        with suppress(Exception):  # Whatever fails here will fail again for the kernel.
            if triton and device == "cuda":
                target = import_module("triton.runtime").driver.active.get_current_target()
                import_module("triton.compiler").make_backend(target).hash()
        return {}

    def warm_up(self, op: str, device: str, triton: bool) -> Reply:
        """Runs trials of PyTorch on a library op until the next request comes. CUDA loads each
        kernel on its first launch, which would otherwise take much of a small check's time."""
        with suppress(Exception):  # Whatever fails here will fail again for the kernel.
            if triton and device == "cuda" and not self._is_wanted():
                import_module("speedtrap.runner.triton_warm_up").compile_and_launch(device)
        task = get_op(op)
        by_dtype = [task.check_cases(dtype, device) for dtype in task.dtypes]
        for index, cases in enumerate(zip(*by_dtype, strict=False)):
            scrutiny = Scrutiny(guards=True, repeats=index == 0, operators=True, no_library=False)
            trials = Trials(device, scrutiny)
            for case in takewhile(lambda _: not self._is_wanted(), cases):
                peer = partial(_peer, task, case)
                self._send(trials.run(peer, task.make_inputs(case, 0, device)))
        if device == "cuda":
            torch.cuda.empty_cache()
        return {}

    def load(
        self,
        spec: KernelSpec,
        device: str,
        index: int,
        threads: int,
        green: int | None,
        no_library: bool,
    ) -> Reply:
        """`green` is the number of SMs, if the judge's caller is in a green context."""
        torch.set_num_threads(threads)
        self.open(device, index)
        if green:
            enter_green_context(green)
        self._device, self.path = device, spec.path
        if spec.path and spec.path.suffix in (".py", FUNCTION_SUFFIX):
            Watcher(spec.path, self._loaded_files).start()
        self._op = spec.problem.load()
        self._op.adopt_process()
        kernel = spec.load(self._op)
        scrutiny = Scrutiny(
            guards=not kernel.baseline,
            repeats=bool(spec.path),
            operators=not isinstance(kernel.program, NativeFile),
            no_library=no_library and not kernel.baseline,
        )
        self._trials = Trials(device, scrutiny)
        self._loaded = kernel.program.load()
        return {}

    def _function(self, case: Case, hints: Any) -> Function:
        if self._bound is None or self._bound[0] != case:
            self._bound = None
            self._bound = case, self._op.bind(self._loaded, case, self._device, hints)
        return self._bound[1]

    def _send(self, trial: Trial) -> Reply:
        return {
            "outputs": self._mailbox.put(trial.outputs + trial.deviant),
            "count": len(trial.outputs),
            "findings": list(map(asdict, trial.findings)),
            "stale": trial.stale,
            "held": trial.held,
        }

    def trial(self, case: Case, hints: Any, seed: int, frugal: bool = False) -> Reply:
        """A `frugal` request gives the GPU's memory back when it is done."""
        function = self._function(case, hints)
        with one_thread_if_small(self._op, case) as with_its_threads:
            run = partial(self._trials.run, with_its_threads(function))
            reply = self._send(run(self._op.make_inputs(case, seed, self._device)))
        if frugal:
            self.release()
        return reply

    def precompile(self, cases: list[tuple[Case, Any]], compilers: int) -> Reply:
        def call(case: Case, hints: Any) -> None:
            self._function(case, hints)(*self._op.make_inputs(case, 0, self._device))

        compile_ahead((partial(call, *it) for it in cases), compilers)
        return self.release()

    def turn(self, case: Case, hints: Any, seeds: list[int], plan: TurnPlan, frugal: bool) -> Reply:
        """Every call of every turn gets values that the kernel has not seen."""
        self._trials.forget()
        function = self._function(case, hints)
        if self._timed is not function:
            self._stopwatch = (GpuStopwatch if self._device == "cuda" else Stopwatch)(function)
            self._timed = function
        sets = [self._op.make_inputs(case, seed, self._device) for seed in seeds]
        turn = type(self._stopwatch).turn(self._stopwatch, sets, plan)
        if frugal:
            del sets
            torch.cuda.empty_cache()
        return asdict(turn)

    def timed_output(self, index: int) -> Reply:
        return self._send(Trial(*plain_outputs(self._stopwatch.results[index], self._device)))

    def trace(self, case: Case, hints: Any, seed: int) -> Reply:
        inputs = self._op.make_inputs(case, seed, self._device)
        return record_trace(self._function(case, hints), inputs, self._device)

    def memory(self, case: Case, hints: Any, seed: int) -> Reply:
        inputs = self._op.make_inputs(case, seed, self._device)
        return {"bytes": peak_bytes(self._function(case, hints), inputs, self._device)}

    def release(self) -> Reply:
        self._trials.forget()
        if self._timed:
            self._stopwatch.results = []
        if self._device == "cuda":
            torch.cuda.empty_cache()
        return {}


def _held_by_others() -> str | None:
    """Says so if other processes have most of the GPU's memory. A kernel that then runs out of it
    is not shown to be wrong."""
    if not torch.cuda.is_initialized():
        return None
    free, total = torch.cuda.mem_get_info()
    held = total - free - torch.cuda.memory_reserved()
    text = f"other processes hold {held / 2**30:.0f} of its {total / 2**30:.0f} GiB"
    return text if 2 * held > total else None


def _failure(error: BaseException, path: Path | None) -> Reply:
    kind = next((name for base, name in _FAILURES.items() if isinstance(error, base)), "exception")
    if kind == "exit":
        message = "called exit() before it returned"
    elif isinstance(error, SpeedtrapError | NotImplementedError):
        message = str(error) or "the kernel declines this case"
    else:
        message = describe(error, path or Path())
    if isinstance(error, ModuleNotFoundError) and str(error.name).partition(".")[0] in _DSLS:
        kind = "unavailable"
    elif kind == "exception" and _NO_GPU.search(message) and not torch.cuda.is_available():
        kind, message = "unavailable", f"needs an NVIDIA GPU: {message}"
    elif kind == "out-of-memory" and (cause := _held_by_others()):
        kind, message = "memory-taken", f"the GPU has too little memory left: {cause}"
    elif type(error).__name__ == "CompilationError":
        kind = "build"
    return {
        "failure": kind,
        "message": excerpt(message),
        "trace": excerpt("".join(traceback.format_exception(error))),
    }


def serve(channel: int, mailbox: int, loaded_files: int) -> None:
    connection, dumps = Connection(channel), json.dumps
    service = Service(Mailbox(mailbox), loaded_files, connection.poll)
    patched = watch_for_patches()
    with full_precision():
        while True:
            request, arguments = connection.recv()
            try:
                reply = getattr(Service, request)(service, **arguments)
            except BaseException as error:
                reply = _failure(error, service.path)
            if part := patched():
                reply = {"failure": "tampering", "message": f"replaced {part}", "trace": ""}
            connection.send_bytes(dumps(reply).encode())
