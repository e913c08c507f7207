"""Our matmul as a program gets it under `speedtrap.batch_invariant()`, to race the default:

    speedtrap bench matmul --suite prefill --suite decode --baseline torch \\
        --kernel hopper --kernel benchmarks/gemm/batch_invariant.py
"""

import speedtrap

# For the whole of the worker's life, so that no timed call pays for entering it.
speedtrap.batch_invariant().__enter__()


def matmul(a, b):
    return speedtrap.matmul(a, b)
