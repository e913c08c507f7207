import random
from collections import Counter
from dataclasses import replace

import pytest

from speedtrap.core.record import Interval
from speedtrap.timing import roofline, stats
from speedtrap.timing.method import Method
from speedtrap.timing.race import turn_order

H100 = {"card": "NVIDIA H100 80GB HBM3", "l2_bytes": 50 << 20}


def test_thirty_samples_give_the_tenth_and_the_twenty_first():
    assert stats.median_interval(range(1, 31)) == Interval(15.5, 10, 21)


def test_the_interval_covers_the_true_median():
    source = random.Random(0)
    draws = ([source.lognormvariate(0, 1) for _ in range(30)] for _ in range(2000))
    covered = sum(it.low <= 1 <= it.high for it in map(stats.median_interval, draws))
    assert 1880 <= covered <= 1950


def test_pairing_cancels_a_drift():
    baseline = [100.0 + 10 * round_ for round_ in range(30)]
    ratio = stats.speedup([baseline], [[time / 1.02 for time in baseline]])
    assert (ratio.low, ratio.high) == pytest.approx((1.02, 1.02))


def test_processes_that_disagree_widen_the_interval():
    interval = stats.pooled_interval([[1.0] * 30, [1.0] * 30, [1.1] * 30])
    assert (interval.low, interval.high) == (1.0, 1.1)


@pytest.mark.parametrize(
    ("low", "high", "device", "samples", "outcome"),
    [
        (1.01, 1.02, "cuda", 30, "faster"),
        (1.01, 1.02, "cpu", 30, "same"),
        (1.004, 1.02, "cuda", 30, "inconclusive"),
        (0.9, 0.99, "cuda", 30, "slower"),
        (2.0, 2.1, "cuda", 5, "inconclusive"),
    ],
)
def test_outcome(low, high, device, samples, outcome):
    assert stats.outcome(Interval((low + high) / 2, low, high), device, samples) == outcome


def test_everyone_has_one_turn_a_round_in_a_changing_order():
    turns = list(turn_order("abc", 60, seed=1))
    assert set(Counter(turns).values()) == {1} and len(turns) == 180
    assert {contender for _, contender in turns[::3]} == set("abc")


def test_each_call_of_a_burst_has_inputs_of_its_own():
    plan = Method.of("burst", None, None, 1).plan("cuda", 100 << 20, [180e-6, 200e-6])
    assert plan.calls == plan.sets > 1 and plan.gated and plan.rest > 0


def test_a_chained_turn_is_a_burst_without_spacers():
    burst, chained = (
        Method.of(it, None, None, 1).plan("cuda", 6 << 20, [7e-6]) for it in ("burst", "chained")
    )
    assert burst.spaced and chained == replace(burst, spaced=False)


def test_a_sustained_turn_rotates_past_the_cache():
    plan = Method.of("sustained", None, None, 1).plan("cuda", 6 << 20, [7e-6])
    assert plan.sets * (6 << 20) > 4 * H100["l2_bytes"] and plan.lead_in and plan.rest == 0


@pytest.mark.parametrize(
    ("card", "multiprocessors", "tflops", "gbps"),
    [
        ("NVIDIA H100 80GB HBM3", 132, 989.4, 3350),
        ("NVIDIA H100 80GB HBM3 (16 SMs)", 16, 119.9, 3350),
        ("NVIDIA H100 80GB HBM3 MIG 1g.10gb", 16, 119.9, 418.75),
        ("NVIDIA H100 80GB HBM3 MIG 1c.3g.40gb", 18, 134.9, 1675),
        ("NVIDIA H200 MIG 2g.35gb", 32, 239.9, 1200),
        ("NVIDIA A100-SXM4-40GB MIG 1g.5gb+me", 14, 40.44, 194.4),
    ],
)
def test_a_part_of_a_card_has_its_share_of_the_peaks(card, multiprocessors, tflops, gbps):
    machine = {**H100, "card": card, "multiprocessors": multiprocessors}
    place, _ = roofline.place(machine, "bf16", "fp32", 10**12, 10**6, 1e5)
    assert (place["peak_tflops"], place["peak_gbps"]) == pytest.approx((tflops, gbps), rel=1e-3)
    assert place["share"] == pytest.approx(10 / tflops, rel=5e-3)


def test_a_time_beyond_the_peak_is_an_error():
    flops, size = 2 * 4096**3, 6 * 4096**2
    place, findings = roofline.place(H100, "bf16", "fp32", flops, size, 175.0)
    assert place["share"] == pytest.approx(0.794, abs=1e-3) and findings == []
    _, (finding,) = roofline.place(H100, "bf16", "fp32", flops, size, 100.0)
    assert finding.severity == "error"
