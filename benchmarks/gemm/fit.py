"""Fits the GEMM's cost model to the output of sweep.py: rewrites the planner's fitted_*.inc.

    python benchmarks/gemm/fit.py SWEEP.jsonl[.xz]...

It needs SciPy. It first fits on four problems in five, and says how well the rest are planned.
"""

import json
import lzma
import re
import sys

import numpy as np
import torch
from scipy.optimize import least_squares

from speedtrap.ops.matmul.cuda.native_planner import rank
from speedtrap.ops.matmul.cuda.planner_library import PLANNER, pack
from speedtrap.ops.matmul.cuda.problem import Card, Plan, Problem, Tiling

NETWORKS, WIDTHS, EPOCHS, BATCH = 3, (48, 24, 1), 200, 32
DOUBT = 0.012  # In training, plans that are estimated this close share the choice.
REACH = 0.5  # The most that the correction can move the logarithm of an estimate.

FOLDER = PLANNER.source.parent
HEADING = "// Written by benchmarks/gemm/fit.py.\n"


def constants_in(name):
    found = re.findall(r"(?:double |fitted\.)(\w+) = (\S+);", (FOLDER / name).read_text())
    return {constant: float(value) for constant, value in found}


DEFAULTS = constants_in("constants.h")


def read(path):
    with (lzma.open if path.endswith(".xz") else open)(path, "rt") as file:
        for line in map(json.loads, file):
            times = {Plan(Tiling(*plan[0]), *plan[1:]): time for plan, time in line["times_us"]}
            yield Problem(*line["problem"]), Card(*line["card"]), times


def packed(p, card, plans):
    """Each plan as a `Trial` of planner.cpp."""
    before, after = pack(p), pack(card)
    return [before + pack(plan) + after for plan in plans]


def ask(function, trials, constants):
    """A row of numbers for each trial."""
    answer = PLANNER.ask(function, b"".join(trials), len(trials), constants.tobytes())
    return np.frombuffer(answer).reshape(len(trials), -1)


def totals(trials, constants):
    return ask("estimates", trials, constants)[:, 0]


def fit_constants(sweeps):
    """On every tenth plan. The unknowns are logarithms, of each constant over its default."""
    rows = [(p, plan, card, time) for p, card, times in sweeps for plan, time in times.items()]
    trials = [packed(p, card, [plan])[0] for p, plan, card, _ in rows[::10]]
    measured = np.array([time for *_, time in rows[::10]])
    defaults = np.array([*DEFAULTS.values()])

    def errors(x):
        return np.concatenate([np.log(totals(trials, defaults * np.exp(x)) / measured), 0.15 * x])

    last = constants_in("fitted_constants.inc")
    start = np.log([last.get(name, value) / value for name, value in DEFAULTS.items()])
    x = least_squares(errors, start, loss="soft_l1", f_scale=0.1, max_nfev=5).x
    return np.array([float(f"{it:.4g}") for it in defaults * np.exp(x)])


def tabulate(sweeps, constants):
    """By problem and plan: features, the logarithms of estimate and time, and a mask."""
    features, estimates, measured = [], [], []
    for p, card, times in sweeps:
        trials = packed(p, card, times)
        features.append(torch.tensor(ask("features", trials, constants)).float())
        estimates.append(torch.tensor(totals(trials, constants)).float().log())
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
            predicted = estimates[at] + REACH * network(features[at])[..., 0]
            optimizer.zero_grad()
            loss_of(predicted, measured[at], real[at]).backward()
            optimizer.step()
            schedule.step()
    units = (torch.column_stack([it.weight, it.bias]).detach().double() for it in linears)
    return [row for layer in units for row in layer.numpy().round(3)]


def fit_correction(sweeps, constants):
    """Rows of numbers, in the order that correction.h describes: a heading, then each unit."""
    torch.manual_seed(0)
    table = tabulate(sweeps, constants)
    heading = [REACH, NETWORKS, len(WIDTHS), table[0].shape[-1], *WIDTHS]
    return [heading, *(unit for _ in range(NETWORKS) for unit in train(*table))]


def write(constants, networks):
    lines = (f"fitted.{name} = {it:g};\n" for name, it in zip(DEFAULTS, constants, strict=True))
    (FOLDER / "fitted_constants.inc").write_text(HEADING + "".join(lines))
    lines = ("".join(f"{it:g}," for it in row) + "\n" for row in networks)
    (FOLDER / "fitted_networks.inc").write_text(HEADING + "".join(lines))


def report(label, sweeps, constants, networks):
    kept, model = [], (constants.tobytes(), np.concatenate(networks).tobytes())
    for p, card, times in sweeps:
        alone = [*times][totals(packed(p, card, times), constants).argmin()]
        choices = (alone, rank(p, card, times, *model)[0].plan)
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
        networks = fit_correction(training, constants)
        report(label, test, constants, networks)
    write(constants, networks)
