"""Seeded random GEMM shapes. Run it to print a shape file: shapes.py COUNT SEED"""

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


if __name__ == "__main__":
    print("suite,m,n,k,dtype,layout")
    for index, shape in enumerate(random_shapes(int(sys.argv[1]), int(sys.argv[2]))):
        print("random", *shape, "bf16", "nn" if index % 2 else "nt", sep=",")
