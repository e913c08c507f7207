"""Fits the GEMM's cost model to the output of sweep.py: rewrites cost.json and correction.json.

    python benchmarks/gemm/fit.py SWEEP.jsonl[.xz]...

It needs SciPy. It first fits on four problems in five, and says how well the rest are planned.
"""

import json
import lzma
import sys
from pathlib import Path

import numpy as np
import torch
from scipy.optimize import least_squares

from speedtrap.ops.matmul.cuda import correction, cost
from speedtrap.ops.matmul.cuda.planner import rank
from speedtrap.ops.matmul.cuda.problem import Card, Plan, Problem, Tiling

NETWORKS, WIDTHS, EPOCHS, BATCH = 3, (48, 24, 1), 300, 32
DOUBT = 0.012  # In training, plans that are estimated this close share the choice.


def read(path):
    with (lzma.open if path.endswith(".xz") else open)(path, "rt") as file:
        for line in map(json.loads, file):
            times = {Plan(Tiling(*plan[0]), *plan[1:]): time for plan, time in line["times_us"]}
            yield Problem(*line["problem"]), Card(*line["card"]), times


def fit_constants(sweeps):
    """On every tenth plan. The unknowns are logarithms, of each constant over its default."""
    rows = [(p, plan, card, time) for p, card, times in sweeps for plan, time in times.items()][
        ::10
    ]
    defaults = np.array(cost.Constants())

    def constants(x):
        return cost.Constants(*(float(f"{it:.4g}") for it in defaults * np.exp(x)))

    def errors(x):
        trial = cost.Constants(*(defaults * np.exp(x)).tolist())
        ratios = [cost.estimate(p, plan, card, trial).total / time for p, plan, card, time in rows]
        return np.concatenate([np.log(ratios), 0.15 * x])

    start = np.log(np.array(cost.FITTED) / defaults)
    return constants(least_squares(errors, start, loss="soft_l1", f_scale=0.1, max_nfev=5).x)


def tabulate(sweeps, constants):
    """By problem and plan: features, the logarithms of estimate and time, and a mask."""
    features, estimates, measured = [], [], []
    for p, card, times in sweeps:
        found = {plan: cost.estimate(p, plan, card, constants) for plan in times}
        rows = [correction.features(cost.Work(p, plan, card), it) for plan, it in found.items()]
        features.append(torch.tensor(rows))
        estimates.append(torch.tensor([it.total for it in found.values()]).log())
        measured.append(torch.tensor([*times.values()]).log())
    real = [torch.ones(len(it)) for it in measured]
    pad = torch.nn.utils.rnn.pad_sequence
    return [pad(it, batch_first=True) for it in (features, estimates, measured, real)]


def loss_of(predicted, measured, real):
    """The order of a problem's plans matters most, and of those the order of the fastest."""
    best = measured.masked_fill(real == 0, torch.inf).amin(1, keepdim=True)
    # Long products are timed more exactly, and a percent is all that separates their plans.
    behind, exact = (measured - best).clamp(min=0), (best.exp() / 50).clamp(1, 4)
    weights = real * (0.2 + torch.exp(-behind / 0.08))
    weights /= weights.sum(1, keepdim=True)
    errors = predicted - measured
    errors = errors - 0.8 * (errors * weights).sum(1, keepdim=True)
    apart = (errors.square() + (0.01 / exact).square()).sqrt()
    choice = (-predicted * exact / DOUBT).masked_fill(real == 0, -torch.inf).softmax(1)
    regret = choice * (behind + 5 * behind.square())
    return ((apart * weights + 0.15 * regret) * exact).sum(1).mean()


def train(features, estimates, measured, real):
    linears = list(map(torch.nn.Linear, (features.shape[-1], *WIDTHS), WIDTHS))
    network = torch.nn.Sequential(*(it for linear in linears for it in (linear, torch.nn.Tanh())))
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    steps = EPOCHS * -(-len(real) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, total_steps=steps)
    for _ in range(EPOCHS):
        for at in torch.randperm(len(real)).split(BATCH):
            predicted = estimates[at] + correction.REACH * network(features[at])[..., 0]
            optimizer.zero_grad()
            loss_of(predicted, measured[at], real[at]).backward()
            optimizer.step()
            schedule.step()
    return [[it.detach().double().numpy().round(3) for it in one.parameters()] for one in linears]


def fit_correction(sweeps, constants):
    """Each layer's weights and biases, stacked over the networks."""
    torch.manual_seed(0)
    table = tabulate(sweeps, constants)
    networks = [train(*table) for _ in range(NETWORKS)]
    return [[*map(np.stack, zip(*same, strict=True))] for same in zip(*networks, strict=True)]


def report(label, sweeps, constants, layers):
    kept = []
    for p, card, times in sweeps:
        alone = min(times, key=lambda plan: cost.estimate(p, plan, card, constants))
        choices = (alone, rank(p, card, times, constants, layers)[0][1])
        kept.append([min(times.values()) / times[plan] for plan in choices])
    for name, shares in zip(("formulas alone", "corrected"), np.transpose(kept), strict=True):
        mean = np.exp(np.log(shares).mean())
        print(f"{label}, {name}: {mean:.3f} of the best plan's speed, at worst {shares.min():.3f}")


if __name__ == "__main__":
    torch.set_num_threads(1)
    sweeps = [sweep for path in sys.argv[1:] for sweep in read(path)]
    for label, training, test in (
        ("Held out", [it for index, it in enumerate(sweeps) if index % 5], sweeps[::5]),
        ("All", sweeps, sweeps),
    ):
        constants = fit_constants(training)
        layers = fit_correction(training, constants)
        report(label, test, constants, layers)
    text = json.dumps(constants._asdict(), indent=1)
    Path(cost.__file__).with_suffix(".json").write_text(text + "\n")
    text = json.dumps([[it.tolist() for it in layer] for layer in layers], separators=(",", ":"))
    correction.WEIGHTS.write_text(text.replace("],", "],\n") + "\n")
