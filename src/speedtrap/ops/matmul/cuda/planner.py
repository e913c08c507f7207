"""Chooses a plan: the one in the user's tuning table, or else the cheapest by estimate."""

import warnings
from functools import cache

import torch

from speedtrap.ops.matmul.cuda.cost import estimate
from speedtrap.ops.matmul.cuda.menu import plans
from speedtrap.ops.matmul.cuda.problem import Card, Plan, Problem
from speedtrap.ops.matmul.cuda.table import table_path, tuned_plans


@cache
def card_of(device: int) -> Card:
    card = torch.cuda.get_device_properties(device)
    bandwidth = card.memory_clock_rate * card.memory_bus_width / 4e3  # kHz, bits, both edges.
    return Card(card.name, card.multi_processor_count, bandwidth)


def ranked(problem: Problem, card: Card) -> list[tuple[float, Plan]]:
    """Each plan on the menu with its estimate in microseconds, the cheapest first."""
    return sorted((estimate(problem, plan, card), plan) for plan in plans(problem, card))


def choose_plan(problem: Problem, card: Card) -> tuple[Plan, str]:
    """The plan, and the reason for it."""
    (best_us, best), *others = candidates = ranked(problem, card)
    if tuned := tuned_plans().get((card.name, problem)):
        if any(tuned[:2] == plan[:2] for _, plan in candidates):
            return tuned, f"`speedtrap tune` found it the fastest on this card ({table_path()})"
        warnings.warn(f"the tuned plan {tuned} is no longer offered; tune again", stacklevel=2)
    reason = f"the cost model expects {best_us:.1f} µs, the least of {len(candidates)} plans"
    return best, reason + (f"; next is {others[0][1]} at {others[0][0]:.1f} µs" if others else "")
