"""What the host needs to know of a relay: see relay.cuh."""

from speedtrap.ops.matmul.cuda.problem import Card, Tiling

MOST_LEGS = 12
_FLAG_BYTES = 2048


def workspace_bytes(tiling: Tiling, card: Card) -> int:
    return _FLAG_BYTES + 4 * tiling.m * tiling.n * card.multiprocessors


def most_legs(blocks: int, places: int) -> int:
    """For a last wave of that many blocks."""
    return min(MOST_LEGS, (places - 1) // blocks + 1) if blocks else 1


def turns(blocks: int, places: int, legs: int) -> int:
    """How many jobs each cluster serves that runs the last of the legs."""
    return -(-blocks // (places - (legs - 1) * blocks))
