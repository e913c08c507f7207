"""`assert_correct`: `check` as a test."""

import os
import sys
from typing import Any, NoReturn

from speedtrap.core.errors import Unavailable
from speedtrap.formats.callables.files import Sendable
from speedtrap.formats.loose import is_file_name
from speedtrap.workflows.check import check
from speedtrap.workflows.jobs.check import CheckResult


def _cannot_judge(reason: str) -> NoReturn:
    __tracebackhide__ = True
    if "PYTEST_CURRENT_TEST" in os.environ and (pytest := sys.modules.get("pytest")):
        pytest.skip(reason)
    raise Unavailable(reason)


def assert_correct(kernel: Sendable, problem: Any = None, **options: Any) -> CheckResult:
    """Returns the result of `check` if it is a pass, and else raises `AssertionError`.

    `problem` is a `Problem`, a file, or one of the library's ops or its name. Where this machine
    cannot run the kernel, a test under pytest is skipped, and other code gets an error.
    """
    __tracebackhide__ = True
    if getattr(problem, "__module__", "").startswith("speedtrap.ops."):
        problem = problem.__name__
    if isinstance(problem, str) and not is_file_name(problem):
        options["op"], problem = problem, None
    reason = None
    try:
        result = check(kernel, problem=problem, **options)
    except Unavailable as error:
        reason = str(error)
    else:
        if result:
            return result
        if result.verdict == "unjudged":
            reason = next((it.message for it in result.findings if it.kind == "unavailable"), None)
    if (
        reason is None
    ):  # A problem that cannot tell right from wrong is no better on another machine.
        raise AssertionError(str(result))
    _cannot_judge(reason)
