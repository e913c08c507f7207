"""Orders the tests so that they keep all cores busy to the end."""

import random

_FOLDERS_THAT_JUDGE = {"judge", "frame", "executors"}
_FILES_THAT_JUDGE = {"test_every_kernel.py", "test_exercises.py"}


def _seconds(item):
    return max((mark.args[0] for mark in item.iter_markers("long")), default=0)


def _starts_workers(item):
    return item.path.parent.name in _FOLDERS_THAT_JUDGE or item.path.name in _FILES_THAT_JUDGE


def _interleaved(*lists):
    places = {item: at / len(its) for its in lists for at, item in enumerate(its)}
    return sorted(places, key=places.get)


def balanced(items, processes):
    """`--dist worksteal` gives each process an equal run of consecutive tests, and an idle process
    takes over the end of another's. So the long tests are dealt out to the start of each run.

    The driver opens and closes CUDA contexts one at a time, so in a run of GPU tests those that
    start workers are spread evenly. The rest keep their order, as neighbours share fixtures and
    builds."""
    on_gpu = all(it.get_closest_marker("gpu") for it in items)
    spread = [it for it in items if on_gpu and _starts_workers(it) and _seconds(it) < 20]
    random.Random(0).shuffle(spread)
    others = [it for it in items if it not in spread]
    long = sorted(filter(_seconds, others), key=_seconds, reverse=True)
    rest = [it for it in others if not _seconds(it)]
    ordered = []
    for process in range(processes):
        first, between = long[process::processes], spread[process::processes]
        share = (len(items) - len(ordered)) // (processes - process)
        room = max(0, share - len(first) - len(between))
        ordered += first + _interleaved(between, rest[:room])
        del rest[:room]
    return ordered + rest
