"""What the planner needs to know of Stream-K. stream_k.h describes how the last wave is divided."""

from speedtrap.ops.matmul.cuda.problem import Card, Tiling

MOST_SEGMENTS = 12
_FLAG_BYTES = 2048


def workspace_bytes(tiling: Tiling, card: Card) -> int:
    return _FLAG_BYTES + 4 * tiling.m * tiling.n * card.multiprocessors


def most_segments(blocks: int, places: int) -> int:
    """Into how many the K of each tile can be cut, in a last wave of that many blocks."""
    return min(MOST_SEGMENTS, (places - 1) // blocks + 1) if blocks else 1


def tiles_each(blocks: int, places: int, segments: int) -> int:
    """All segments of a tile but one have a cluster to themselves. The clusters that are left share
    those last segments, and each serves this many tiles."""
    return -(-blocks // (places - (segments - 1) * blocks))
