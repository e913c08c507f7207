"""What a proposer must be told about a problem, as a station sees it."""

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
from speedtrap.workflows.batch import tasks
from speedtrap.workflows.evolve.contest import Contest, contest_for
from speedtrap.workflows.executors.job import Reply

_FORMS = {
    "ModelNew": "a class ModelNew, with the constructor, parameters and forward of Model",
    "custom_kernel": "a function custom_kernel, with the argument and result of ref_kernel",
    "forward": "forward, with the arguments and result of the problem's functional form",
}


def _statement(contest: Contest) -> str:
    op = contest.op
    if contest.spec.outside:
        changed = "".join(f"# Changed for this run: {it}\n" for it in contest.terms.set)
        form = _FORMS.get(op.entry, op.entry)
        return f"{op.source.read_text(errors='replace')}\n{changed}# Your file must define {form}."
    summary, eager = sys.modules[type(op).__module__].__doc__, inspect.getsource(op.eager)
    return f'"""{summary}"""\n# In PyTorch:\n{textwrap.dedent(eager)}'


def _entry(contest: Contest) -> str:
    """The name that a candidate's file defines."""
    if contest.suffix == ".py" or contest.spec.outside:
        return contest.op.entry
    if contest.suffix == ".mojo":
        return contest.op.entry if contest.device == "cuda" else "speedtrap_run"
    return "SPEEDTRAP_KERNEL"


def _form(value: Any) -> str:
    if isinstance(value, Tensor):
        return f"{value.dtype} of shape {tuple(value.shape)} and strides {value.stride()}"
    return repr(value)[:200]


def _check_language(contest: Contest, language: str) -> None:
    """Before a token is spent on kernels that could not run."""
    for toolchain in all_toolchains():
        if toolchain.language == language and not toolchain.version():
            raise Unavailable(f"{language} kernels cannot be built here: {toolchain.remedy}")
    if contest.op.entry == "ModelNew" and language == "mojo":
        raise UsageError(f"a solution to {contest.op.name} cannot be written in mojo")
    interpreted = language == "triton" and os.environ.get("TRITON_INTERPRET") == "1"
    device = {"cuda": "cuda", "triton": "cuda", "cpp": "cpu"}.get(language, contest.device)
    if device != contest.device and not interpreted:
        raise Unavailable(
            f"{language} kernels run on {device}, and this run is on {contest.device}"
        )


def brief(terms: dict[str, Any]) -> Reply:
    """Also holds a blank record, for the attempts that never reach a station."""
    contest = contest_for(terms)
    op, case, language = contest.op, contest.case, terms["language"]
    _check_language(contest, language)
    blank = tasks.blank(contest.device, case.to_json(), contest.options())
    blank["records"][0]["language"] = language
    has_starter = not contest.spec.outside and language in languages(op.name)
    return {
        "op": op.name,
        "case": case.to_json(),
        "case_name": str(case),
        "language": language,
        "suffix": contest.suffix,
        "device": contest.device,
        "card": blank["records"][0]["machine"]["card"],
        "statement": _statement(contest),
        "inputs": [_form(it) for it in leaves(op.make_inputs(case, 0, contest.device))],
        "starter": starter(op.name, language)[1] if has_starter else "",
        "entry": _entry(contest),
        "no_library": contest.terms.no_library,
        **blank,
    }
