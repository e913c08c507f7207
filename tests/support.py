"""Helpers that several test files share."""

import gc
import io
import json
import os
import signal
import subprocess
import sys
import warnings
from contextlib import ExitStack, redirect_stderr, redirect_stdout

import pytest

from speedtrap.cli import main
from speedtrap.core.kernel import HOPPER
from speedtrap.judge.expectation import Expectation
from speedtrap.judge.tensors import tensors_in
from speedtrap.ops.registry import get_op

LANGUAGE_MARKS = {"cuda", "triton", "mojo", "cpp", "gluon", "tilus", "cute"}


def run_cli(*arguments, cwd=None, **environment):
    command = [sys.executable, "-m", "speedtrap", *map(str, arguments)]
    environment = {**os.environ, **{name: str(value) for name, value in environment.items()}}
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=environment)


def call_cli(*arguments, cwd="."):
    """As `run_cli`, but in this process, which spares importing PyTorch twice. Each command also
    has a test through `run_cli`."""
    command = ["speedtrap", *map(str, arguments)]
    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            stack.callback(signal.signal, number, signal.getsignal(number))
        stack.callback(gc.set_threshold, *gc.get_threshold())
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.chdir(cwd)
        patch.setattr(sys, "argv", command)
        patch.setattr(warnings, "formatwarning", warnings.formatwarning)
        out = stack.enter_context(redirect_stdout(io.StringIO()))
        err = stack.enter_context(redirect_stderr(io.StringIO()))
        warned = stack.enter_context(warnings.catch_warnings(record=True))
        with pytest.raises(SystemExit) as ending:
            main()
    shown = (it for it in warned if issubclass(it.category, UserWarning))
    err.writelines(f"warning: {it.message}\n" for it in shown)
    return subprocess.CompletedProcess(command, ending.value.code, out.getvalue(), err.getvalue())


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def kinds(result):
    """The kinds of error that a check result or a record holds."""
    return {finding.kind for finding in result.findings if finding.severity == "error"}


def kernel_param(kernel, device=None):
    """A test parameter marked with the kernel's language and, on `device`, with what it needs."""
    marks = [getattr(pytest.mark, kernel.language)] if kernel.language in LANGUAGE_MARKS else []
    if device == "cuda":
        marks.append(pytest.mark.hopper if kernel.capability == HOPPER else pytest.mark.gpu)
        if kernel.language == "triton":  # It compiles anew for most cases.
            marks.append(pytest.mark.long(40))
    values = (kernel, device) if device else (kernel,)
    name = "-".join(filter(None, [kernel.op, kernel.name, device]))
    return pytest.param(*values, marks=marks, id=name)


def findings_of(function, op, case, device, precision="fp32", seed=0):
    """Judges a function by the tolerance rule, in this process."""
    op = get_op(op)
    outputs = tensors_in(function(*op.make_inputs(case, seed, device)))
    return Expectation(op, case, seed, device).compare(outputs, precision).conclude()
