"""Bad shapes and options are errors. Bad bounds are errors on the CPU, and assertions on a GPU."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

import speedtrap
from speedtrap.core.errors import UsageError

pytestmark = pytest.mark.filterwarnings("ignore:.*no kernel of ours takes")

Q = torch.ones(2, 4, 8, 16)


@pytest.mark.parametrize(
    ("k", "options", "message"),
    [
        (Q[:, :3], {}, "4 heads, which is no multiple of k's 3"),
        (Q[:1], {}, "k has 1 for its batch, but q has 2"),
        (Q[..., :8], {}, "k has 8 for its size, but q has 16"),
        (Q[0], {}, "k must have 4 dimensions"),
        (Q.half(), {}, "k has dtype torch.float16"),
        (Q, {"window": 0}, "window must be a whole number"),
        (Q, {"window": (8, 0)}, "window must be a whole number"),
        (Q, {"softcap": 0}, "softcap must be a positive number"),
        (Q, {"scale": float("nan")}, "scale must be a finite number"),
        (Q, {"causal": "yes"}, "causal must be True or False"),
        (Q, {"key_range": torch.ones(2, 3).long()}, "a first key and an end"),
        (Q, {"key_range": torch.ones(2, 2)}, "key_range has dtype"),
        (Q, {"key_range": [[0, 8], [0, 8]]}, "key_range must be a torch.Tensor"),
    ],
)
def test_a_bad_shape_or_option_is_named(k, options, message):
    with pytest.raises(UsageError, match=message):
        speedtrap.attention(Q, k, k, **options)


def call_with(device, kernel, op, queries, *integers):
    first, *others = (torch.tensor(it, device=device) for it in integers)
    q = torch.ones(1, 2, queries, 64, device=device, dtype=torch.bfloat16)
    if op == "attention":
        return speedtrap.attention(q, q, q, key_range=first, kernel=kernel)
    if op == "packed":
        tokens = q[0].transpose(0, 1)
        return speedtrap.packed_attention(tokens, tokens, tokens, first, *others, kernel=kernel)
    pages = q.new_ones(3, 16, 2, 64)
    return speedtrap.paged_attention(q, pages, pages, first, *others, kernel=kernel)


BAD_BOUNDS = [
    (("attention", 200, [[0, 1 << 40]]), "key_range must have"),
    (("attention", 4, [[3, 2]]), "key_range must have"),
    (("packed", 200, [0, 150, 100], [0, 100, 200]), "offsets must not fall"),
    (("packed", 200, [0, 100, 200], [-1, 100, 1 << 30]), "offsets must not fall"),
    (("paged", 1, [[0, 3]], [17]), "a page that does not exist"),
    (("paged", 1, [[0, 1]], [33]), "more than its pages hold"),
]


@pytest.mark.parametrize("kernel", [None, "cpu_rows"])
@pytest.mark.parametrize(("arguments", "message"), BAD_BOUNDS)
def test_bad_bounds_on_the_cpu(arguments, message, kernel):
    with pytest.raises(UsageError, match=message):
        call_with("cpu", kernel, *arguments)


@pytest.mark.hopper
@pytest.mark.parametrize(("arguments", "message"), BAD_BOUNDS)
def test_bad_bounds_on_a_gpu(arguments, message):
    """In a process of its own, since an assertion ends the CUDA context."""
    script = (
        "import torch; from test_bad_arguments import call_with; "
        f"call_with('cuda', 'hopper', *{arguments}); torch.cuda.synchronize()"
    )
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parent)
    assert message in done.stdout + done.stderr and "device-side assert" in done.stderr
