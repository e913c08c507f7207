"""Orders the tests so that no long one starts when the rest are nearly done."""


def _seconds(item):
    return max((mark.args[0] for mark in item.iter_markers("long")), default=0)


def long_ones_first(items, processes):
    """`--dist worksteal` gives each process an equal run of consecutive tests, and an idle process
    takes over the end of another's. So the long tests are dealt out to the start of each run. The
    rest keep their order, as neighbours share fixtures and builds."""
    long = sorted(filter(_seconds, items), key=_seconds, reverse=True)
    rest = [it for it in items if not _seconds(it)]
    ordered = []
    for process in range(processes):
        own = long[process::processes]
        room = max(0, (len(items) - len(ordered)) // (processes - process) - len(own))
        ordered += own + rest[:room]
        del rest[:room]
    return ordered + rest
