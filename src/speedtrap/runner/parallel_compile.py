"""Turns a worker's Triton launches into compilations that run side by side. Nothing is launched.

Where Triton finds that it must compile, the process forks. The child compiles, which needs no GPU,
and ends. The parent skips the launch and goes on to find the next.
"""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NoReturn


def _finish(key: str, fn: Any, **_: Any) -> NoReturn:
    """Triton builds a launcher in C on a kernel's first run, which takes as long again."""
    from triton.runtime import driver

    with suppress(Exception):
        for kernels, *_rest in fn.jit_function.device_caches.values():
            driver.active.launcher_cls(kernels[key].src, kernels[key].metadata)
    os._exit(0)


def compile_ahead(calls: Iterable[Callable[[], Any]], processes: int) -> None:
    """Returns once Triton's cache holds what the calls need. Whatever they raise is dropped."""
    from triton import knobs

    parent, seen, children = os.getpid(), set(), set[int]()

    def skips(key: str, fn: Any, **_: Any) -> bool:
        if (fn.jit_function, key) in seen:
            return True
        seen.add((fn.jit_function, key))
        while len(children) >= processes:
            children.discard(os.wait()[0])
        if child := os.fork():
            children.add(child)
        return bool(child)

    hooks: Any = knobs.runtime
    hooks.jit_cache_hook, hooks.jit_post_compile_hook = skips, _finish
    for call in calls:
        with suppress(Exception):
            call()
        if os.getpid() != parent:  # Its kernel did not compile.
            os._exit(1)
    for child in children:
        os.waitpid(child, 0)
