"""The tables of docs/ops.md, of what a call costs the host, and of the C++ API."""

import json
from typing import Any

from published import Published, interval, size_of
from tables import table

from speedtrap.core.record import Interval


def _setting(line: dict[str, Any]) -> str:
    return f"{line['card']}, PyTorch {line['torch']}, {line['rounds']} rounds"


class OpTables(Published):
    def _yardsticks(self, file: str, figure: str) -> dict[str, list[dict[str, Any]]]:
        """Each case with its lines, the yardstick's first."""
        cases: dict[str, list[dict[str, Any]]] = {}
        for line in (it for it in self._lines(file) if it["figure"] == figure):
            cases.setdefault(line["case"], []).append(line)
        return cases

    def ops(self, *ops: str) -> str:
        parts = [f"ops-{it}" for it in ops]
        rows = [
            [
                *(f"`{it.op}` {size_of(it)}", f"`{it.kernel}`", f"{it.time_us.median:,.1f}"),
                *(f"{it.gbps:,.0f}", interval(it.speedup["torch"])),
            ]
            for it in self._ours(*parts)
        ]
        listed = table(["Case", "Kernel", "µs", "GB/s", "× eager PyTorch"], rows)
        return f"{listed}\n\n{self._setting(*parts)}"

    def copies(self) -> str:
        cases = self._yardsticks("ops-yardsticks.json", "device time")
        rows = [
            [case.replace("x", "×"), f"{copy['time_us']['median']:.1f}"]
            + [f"{it['speedup']['median']:.1%}" for it in ours]
            for case, (copy, *ours) in cases.items()
        ]
        copy, *ours = next(iter(cases.values()))
        listed = table(["Case", "Copy, µs", *(f"`{it['contender']}`" for it in ours)], rows)
        return f"{listed}\n\n{_setting(copy)}, regime `{copy['regime']}`."

    def loops(self) -> str:
        cases = self._yardsticks("ops-yardsticks.json", "python loop")
        rows = [
            [f"`{ours['contender']}` {case.replace('x', '×')}"]
            + [f"{it['time_us']['median']:.1f}" for it in (theirs, ours)]
            + [f"{ours['speedup']['median']:.2f}×"]
            for case, (theirs, ours) in cases.items()
        ]
        listed = table(["Call", "Eager, µs", "Ours, µs", "Speedup"], rows)
        return f"{listed}\n\n{_setting(next(iter(cases.values()))[0])}."

    def calls(self) -> str:
        cases = self._yardsticks("library-calls.json", "python loop")
        rows = [
            [f"`{case.partition(' ')[0]}`{case.partition('bf16')[2]}"]
            + [f"{it['time_us']['median']:.1f}" for it in (theirs, ours)]
            + [f"{1 / ours['speedup']['median']:.2f}", f"{registered['time_us']['median']:.1f}"]
            for case, (theirs, ours, registered) in cases.items()
        ]
        head = ["Op", "PyTorch", "`speedtrap.OP`", "Cost ratio", "`torch.ops.speedtrap.OP`"]
        return f"{table(head, rows)}\n\n{_setting(next(iter(cases.values()))[0])} of 200 calls."

    def cpp(self) -> str:
        record = json.loads(self._file("cpp-against-python.json").read_text())
        rows = [
            [f"`{it['op']}` {it['case'].replace('x', '×')}"]
            + [f"{it[side]['median']:.1f}" for side in ("python_us", "cpp_us")]
            + [interval(Interval(**it["speedup"]))]
            for it in record["races"]
        ]
        listed = table(["Case", "Python, µs", "C++, µs", "Speedup of C++"], rows)
        setting = f"{record['machine']['card']}, {record['method']['repeat']} rounds"
        return f"{listed}\n\nThe geometric mean is {record['geometric_mean']:.3f}. {setting}."
