"""The order of a race: in every round each contender takes one turn, in a new random order."""

import random
from collections.abc import Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")


def turn_order(contenders: Sequence[T], rounds: int, seed: int) -> Iterator[tuple[int, T]]:
    shuffler = random.Random(seed)
    for round_ in range(rounds):
        for contender in shuffler.sample(contenders, len(contenders)):
            yield round_, contender
