"""A worker runs its next trial while the judge compares the last."""

import pytest

import speedtrap
from speedtrap.judge.expectation import Expectation
from speedtrap.runner.contender import Contender

KERNEL = """
def add(x, y):
    if x.numel() == 200:
        {}
    if x.numel() == 300:
        {}
    return x + y
"""


def _check(path, device, sizes=("100", "200", "300")):
    return speedtrap.check(path, shape=[*sizes], dtype="fp32", only=True, device=device)


def test_each_trial_is_asked_for_once_and_before_the_last_is_compared(
    kernel_file, device, monkeypatch
):
    steps, ask, compare = [], Contender.ask, Expectation.compare

    def asking(self, request, case, **arguments):
        steps.append(("ask", arguments["seed"]))
        ask(self, request, case, **arguments)

    def comparing(self, *arguments):
        steps.append(("compare", self.seed))
        return compare(self, *arguments)

    monkeypatch.setattr(Contender, "ask", asking)
    monkeypatch.setattr(Expectation, "compare", comparing)
    path = kernel_file(KERNEL.format("pass", "pass"))
    assert _check(path, device, ("32", "100")).passed == 2  # So few elements take two seeds.
    assert [it for it, _ in steps] == ["ask", "ask", "compare", "ask", "compare", "compare"]
    asked, compared = ([seed for it, seed in steps if it == kind] for kind in ("ask", "compare"))
    assert asked == compared
    assert len(set(asked)) == 3


@pytest.mark.parametrize(
    ("second", "third", "passed", "kind", "size"),
    [
        ("return x - y", "while True: pass", 1, "mismatch", 200),
        ("pass", "import os; os.abort()", 2, "crash", 300),
        ("raise NotImplementedError", "pass", 2, "declined", 200),
    ],
)
def test_the_first_fault_is_reported_on_its_own_case(
    kernel_file, device, second, third, passed, kind, size
):
    result = _check(kernel_file(KERNEL.format(second, third)), device)
    (finding,) = (it for it in result.findings if it.kind != "library-call")
    assert (result.passed, finding.kind) == (passed, kind)
    assert finding.case.split()[0] == str(size)


def test_later_cases_are_worked_out_once_and_during_a_slow_first_call(
    kernel_file, tmp_path, monkeypatch
):
    seen, original, go = [], Expectation.__init__, tmp_path / "go"

    def expecting(self, op, case, *arguments):
        seen.append(case.shape["n"])
        if len(seen) == 3:
            go.touch()
        original(self, op, case, *arguments)

    monkeypatch.setattr(Expectation, "__init__", expecting)
    path = kernel_file(f"""
        import os, time
        def add(x, y):
            while not os.path.exists({str(go)!r}):
                time.sleep(0.01)
            return x + y
    """)
    assert _check(path, "cpu").passed == 3
    assert seen == [100, 200, 300]
