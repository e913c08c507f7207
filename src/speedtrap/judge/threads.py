"""Keeps the checking of a small case to one thread in each process.

The judge and a worker work at the same time. If both fill every core, each of their many small
parallel loops waits for a thread that the other's spinning threads have pushed aside.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from speedtrap.core.case import Case
from speedtrap.core.op import Function, Op


@contextmanager
def one_thread_if_small(op: Op, case: Case) -> Iterator[Callable[[Function], Function]]:
    """Yields a wrapper for the kernel, which keeps its threads so that its races can show."""
    if not op.is_small(case):
        yield lambda function: function
        return
    count = torch.get_num_threads()

    def with_its_threads(function: Function) -> Function:
        def call(*inputs: Any) -> Any:
            nonlocal count
            torch.set_num_threads(count)
            try:
                return function(*inputs)
            finally:
                count = torch.get_num_threads()
                torch.set_num_threads(1)

        return call

    torch.set_num_threads(1)
    try:
        yield with_its_threads
    finally:
        torch.set_num_threads(count)
