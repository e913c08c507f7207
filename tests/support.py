"""Helpers that several test files share."""

import json
import os
import subprocess
import sys

import pytest

from speedtrap.core.kernel import HOPPER
from speedtrap.judge.expectation import Expectation
from speedtrap.judge.tensors import tensors_in
from speedtrap.ops.registry import get_op

LANGUAGE_MARKS = {"cuda", "triton", "mojo", "cpp", "gluon", "tilus", "cute"}


def run_cli(*arguments, cwd=None, **environment):
    command = [sys.executable, "-m", "speedtrap", *map(str, arguments)]
    environment = {**os.environ, **{name: str(value) for name, value in environment.items()}}
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=environment)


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
