"""Prints a file of seeded random GEMM shapes: shapes.py COUNT SEED [--mixed]"""

import math
import random
import sys

MOST_PRODUCTS = 1.2e11


def random_shapes(count, seed):
    """Log-uniform up to 16,384: m from 1 or 64, and n and k from 64 in steps of 8 or 64."""
    source = random.Random(seed)

    def size(low, step):
        return max(
            step, round(math.exp(source.uniform(math.log(low), math.log(16384))) / step) * step
        )

    shapes = []
    while len(shapes) < count:
        step = source.choice((8, 64))
        shape = (size(source.choice((1, 64)), 1), size(64, step), size(64, step))
        if math.prod(shape) < MOST_PRODUCTS:
            shapes.append(shape)
    return shapes


def layer_shapes(count, seed):
    """Made-up layers of models: round widths, and a number of tokens that may be round too."""
    source, shapes = random.Random(seed), []
    while len(shapes) < count:
        n, k = (256 * round(3 * 2 ** source.uniform(0, most)) for most in (5.5, 4.7))
        tokens = source.uniform(0, 14) if source.random() < 0.5 else source.uniform(6, 14)
        m = round(2 ** source.choice((tokens, round(tokens))))
        if m * n * k < 3 * MOST_PRODUCTS:
            shapes.append((m, n, k))
    return shapes


def mixed_shapes(count, seed):
    """For fitting the cost model, which has more to learn from large products than from small."""
    large = [it for it in random_shapes(4 * count, seed + 1) if math.prod(it) > 1e9]
    shapes = random_shapes(count // 4, seed) + layer_shapes(count // 3, seed)
    shapes += large[: count - len(shapes)]
    random.Random(seed).shuffle(shapes)
    return shapes


if __name__ == "__main__":
    draw = mixed_shapes if "--mixed" in sys.argv else random_shapes
    print("suite,m,n,k,dtype,layout")
    for index, shape in enumerate(draw(int(sys.argv[1]), int(sys.argv[2]))):
        print("random", *shape, "bf16", "nn" if index % 2 else "nt", sep=",")
