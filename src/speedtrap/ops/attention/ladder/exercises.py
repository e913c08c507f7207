"""An exercise for each rung of attention's ladder."""

from pathlib import Path

from speedtrap.ops.attention.ladder.kernels import rung_program
from speedtrap.ops.exercise import Exercise, Ladder

_HERE = Path(__file__).parent

_ALL_QUERIES = """\
            scores = q[item, head].float() @ keys.T * (size**-0.5 if scale is None else scale)
            if softcap:
                scores = softcap * (scores / softcap).tanh()
            weights = scores.masked_fill(hidden, -torch.inf).softmax(-1)
            out[item, head] = weights.masked_fill(hidden, 0) @ values
"""
_ONE_QUERY = """\
            for query in range(queries):
                seen = ~hidden[query]
                scores = keys[seen] @ q[item, head, query].float()
                scores *= size**-0.5 if scale is None else scale
                if softcap:
                    scores = softcap * (scores / softcap).tanh()
                out[item, head, query] = scores.softmax(0) @ values[seen]
"""
_ONLINE = (
    "Take the keys a block at a time, and never hold all of a row's scores. Keep each row's "
    "largest score and its sum of weights so far; when the largest rises, scale down what has been "
    "summed."
)


def _on_hopper(number: int, task: str, hints: dict[str, str]) -> Exercise:
    start = _HERE / f"v{number - 1}.cu"
    return Exercise(f"v{number}", "cuda", f"hopper_v{number}", task, start, hints=hints)


_EXERCISES = [
    Exercise(
        "v0",
        "python",
        "cpu_rows",
        "This takes one query at a time. Write it as two matrix products with a softmax between "
        "them. A query that sees no key must give zeros.",
        edits={_ALL_QUERIES: _ONE_QUERY},
        hints={"for query in": "Compute all scores at once, and set the hidden ones to -inf."},
    ),
    Exercise(
        "v0",
        "cuda",
        "hopper_v0",
        "Each thread computes its query's scores again for every eight columns of the result. "
        "Write three kernels that pass the scores through global memory: q @ k.T, the softmax, "
        "and the product with v.",
        edits={"dtypes=fp32,fp16,bf16": "dtypes=fp16,bf16"},
        hints={"float score = 0": "Compute each score once, in a kernel of its own."},
    ),
    Exercise(
        "v1",
        "python",
        "cpu_rows",
        _ONLINE,
        hints={"scores = q[item": "Loop over blocks of 128 keys. A row may see none of a block."},
    ),
    _on_hopper(
        1,
        f"{_ONLINE} When the first two kernels are gone, no memory for scores is allocated.",
        {
            "void speedtrap_attention_scores": "Move this work into the last kernel's loop.",
            "void speedtrap_attention_softmax": "Replace this by the running maximum and sum. The "
            "four lanes that share a row meet by max_lanes(x, 4) and sum_lanes(x, 4).",
            "RungTraits speedtrap_traits": "Shared memory will hold three tiles: q, k and v.",
        },
    ),
    _on_hopper(
        2,
        "Move both products to the tensor cores, with ops/attention/cuda/warp_products.cuh. The "
        "first leaves its result in registers just as the second wants its operand.",
        {
            "RunningSoftmax softmax": "Read q into a Fragment, once.",
            "fma_scores(": "Multiply by mma, here and below.",
        },
    ),
    _on_hopper(
        3,
        "Use two warpgroups on 128 queries and 128 keys. Let TMA fetch the next block while wgmma "
        "multiplies this one. ops/attention/ladder/wgmma_products.cuh has the products.",
        {
            "struct Shared": "Two stages of keys and values, each with a Barrier.",
            "copy_rows(shared.k": "RowTile::load, by one thread and a block ahead.",
            "warp_scores(": "issue_scores and wait_for; the same for the values.",
        },
    ),
    _on_hopper(
        4,
        "Give the loads to a warp of their own, so that the two consumers never meet and can drift "
        "apart. native/cuda/pipeline.cuh has a full and an empty barrier for each stage.",
        {
            "Barrier q_arrived": "A Pipeline for the keys and one for the values.",
            "RungTraits speedtrap_traits": "Three warpgroups, here and in the launch bounds. The "
            "producer's calls shrink_registers, and the others grow_registers.",
            "__syncthreads();  // The stage": "Release keys and values as each is done with.",
        },
    ),
    _on_hopper(
        5,
        "Compute a block's softmax while the tensor cores multiply the weights of the block "
        "before. Then let the consumers take turns to issue: ops/attention/cuda/ping_pong.cuh.",
        {
            "for (int block": "Do the first block's scores before the loop, and the last block's "
            "values after it.",
            "wait_for<0>(scores)": "Issue both products, and wait for the first alone.",
            "scale_rows(": "The output may be scaled only once its product has finished.",
        },
    ),
    _on_hopper(
        6,
        "Under a causal mask a head's last tile has the most keys, and blocks start in order. "
        "Start the longest tiles first, but keep the keys of the heads in flight within L2.",
        {"work(p.call)": "Work(p.call, head, tile) takes any order that you derive from blockIdx."},
    ),
]

LADDER = Ladder(_EXERCISES, rung_program)
