"""A proposer for `speedtrap evolve` that is no model: it changes numbers in its parent's source.

A line such as `BLOCK = 32  # choices: 32 64 128` marks a number that it may change. It takes one
or two of them a step up or down, and takes more only if all those sources have been tried.
"""

import hashlib
import json
import random
import re
import sys

PARAMETER = re.compile(r"(?P<value>\d+)(?=;?\s*(?:#|//) choices: (?P<choices>[\d ]+)$)", re.M)


def mutate(source: str, steps: int, chance: random.Random) -> str:
    for _ in range(steps):
        parameter = chance.choice(list(PARAMETER.finditer(source)))
        choices = sorted({parameter["value"], *parameter["choices"].split()}, key=int)
        at = choices.index(parameter["value"])
        value = chance.choice(choices[max(0, at - 1) : at] + choices[at + 1 : at + 2] or choices)
        source = source[: parameter.start()] + value + source[parameter.end() :]
    return source


def main() -> None:
    request = json.load(sys.stdin)
    if not request["parent"] or not PARAMETER.search(request["parent"]["source"]):
        sys.exit(
            "give --start a kernel that passes, with lines like `BLOCK = 32  # choices: 32 64`"
        )
    chance = random.Random(request["seed"])
    for tries in range(1000):
        source = mutate(request["parent"]["source"], chance.randint(1, 2) + tries // 20, chance)
        if hashlib.sha256(source.encode()).hexdigest() not in request["tried"]:
            print(source, end="")
            return
    sys.exit("every choice has been tried")


if __name__ == "__main__":
    main()
