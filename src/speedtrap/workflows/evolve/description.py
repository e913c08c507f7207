"""The job that describes a problem for a proposer, as it is where the candidates will run."""

import inspect
import os
import sys
import textwrap
from typing import Any

from torch import Tensor

from speedtrap.core.errors import Unavailable, UsageError
from speedtrap.formats.results import leaves
from speedtrap.formats.starters import languages, starter
from speedtrap.toolchains.catalog import all_toolchains
from speedtrap.workflows.cases import many
from speedtrap.workflows.evolve.candidate import SearchSession
from speedtrap.workflows.evolve.request import SearchRequest
from speedtrap.workflows.executors.job import JobContext, Reply
from speedtrap.workflows.machine import describe

_ENTRIES = {
    "ModelNew": "a class ModelNew, with the constructor, parameters and forward of Model",
    "custom_kernel": "a function custom_kernel, with the argument and result of ref_kernel",
    "forward": "forward, with the arguments and result of the problem's functional form",
    "backward": "backward, which AutogradFunction calls as backward_fn",
    "kernel": "a function kernel, with the arguments and result of PROBLEM's reference",
    "run": "a function run, with the arguments and result of the reference's",
}


def _statement(session: SearchSession) -> str:
    op = session.op
    if session.spec.outside:
        changed = "".join(
            f"# Changed for this run: {it}\n" for it in many(session.request.problem.set)
        )
        entry = _ENTRIES.get(op.entry, op.entry)
        return f"{op.source.read_text(errors='replace')}\n{changed}# Your file must define {entry}."
    summary, eager = sys.modules[type(op).__module__].__doc__, inspect.getsource(op.eager)
    return f'"""{summary}"""\n# In PyTorch:\n{textwrap.dedent(eager)}'


def _entry(session: SearchSession) -> str:
    """The name that a candidate's file defines."""
    if session.suffix == ".py" or session.spec.outside:
        return session.op.entry
    if session.suffix == ".mojo":
        return session.op.entry if session.device == "cuda" else "speedtrap_run"
    return "SPEEDTRAP_KERNEL"


def _describe_input(value: Any) -> str:
    if isinstance(value, Tensor):
        return f"{value.dtype} of shape {tuple(value.shape)} and strides {value.stride()}"
    return repr(value)[:200]


def _check_language(session: SearchSession, language: str) -> None:
    """Before a token is spent on kernels that could not run."""
    for toolchain in all_toolchains():
        if toolchain.language == language and not toolchain.version():
            raise Unavailable(f"{language} kernels cannot be built here: {toolchain.remedy}")
    if session.op.entry == "ModelNew" and language == "mojo":
        raise UsageError(f"a solution to {session.op.name} cannot be written in mojo")
    interpreted = language == "triton" and os.environ.get("TRITON_INTERPRET") == "1"
    device = {"cuda": "cuda", "triton": "cuda", "cpp": "cpu"}.get(language, session.device)
    if device != session.device and not interpreted:
        raise Unavailable(
            f"{language} kernels run on {device}, and this run is on {session.device}"
        )


def describe_problem(context: JobContext, search: SearchRequest) -> Reply:
    session = context.session(SearchSession, search)
    op, case, language = session.op, session.case, search.language
    _check_language(session, language)
    has_starter = not session.spec.outside and language in languages(op.name)
    description = {
        "op": op.name,
        "case": case.to_json(),
        "case_name": str(case),
        "language": language,
        "suffix": session.suffix,
        "device": session.device,
        "card": describe(session.device)["card"],
        "statement": _statement(session),
        "inputs": [_describe_input(it) for it in leaves(op.make_inputs(case, 0, session.device))],
        "starter": starter(op.name, language)[1] if has_starter else "",
        "entry": _entry(session),
        "no_library": session.request.judge.no_library,
    }
    return Reply(data=description)
