"""Under `batch_invariant`, a row alone has the bits that it has in any batch."""

import itertools
import threading

import pytest
import torch
from torch.nn import functional

import speedtrap
from speedtrap.library import choice
from speedtrap.library.invariance import MODE
from speedtrap.library.launch_cache import LaunchCache
from speedtrap.ops.attention import plain
from speedtrap.ops.attention.call import Call, Options

BF16, FP16, FP32 = torch.bfloat16, torch.float16, torch.float32


@pytest.fixture
def invariant(device):
    if device == "cuda" and torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs a Hopper GPU")
    torch.manual_seed(0)
    with speedtrap.batch_invariant():
        yield


def normal(device, dtype, *shape, scale=1.0):
    return (torch.randn(shape, device=device) * scale).to(dtype)


def assert_same(found, wanted, what):
    assert found.shape == wanted.shape, what
    assert torch.equal(found, wanted), f"{what}: {int((found != wanted).sum())} elements differ"


def assert_right(found, exact):
    tolerance = 1e-4 if found.dtype == FP32 else 2e-2
    assert (found.double() - exact).norm() <= tolerance * exact.norm()


def shifted(x):
    """The same values, one element past an aligned address."""
    return x.new_empty(x.numel() + 1)[1:].view(x.shape).copy_(x)


def assert_invariant(function, *batched):
    """Against the whole batch: stretches of it of many lengths, and one that lies otherwise."""
    whole, rows = function(*batched), len(batched[0])
    counts = (1, 2, 3, 5, 8, 13, 16, 17, 33, 64, 65, 128, 129, 257, 600, 1024, 2500)
    for index, count in enumerate(it for it in counts if it < rows):
        part = slice(first := 37 * index % (rows - count), first + count)
        assert_same(function(*(x[part] for x in batched)), whole[part], f"{count} rows")
    assert_same(function(*(shifted(x[-3:]) for x in batched)), whole[-3:], "misaligned")
    assert_same(function(*(x.flip(0) for x in batched)).flip(0), whole, "reversed")
    return whole


def product_sizes(device):
    """(m, n, k): whole tiles, a deep and narrow one that would be split along k, and ragged."""
    if device == "cpu":
        return [(130, 72, 800), (20, 45, 83)]
    return [(4200, 2048, 1024), (3000, 256, 8192), (700, 1001, 523)]


def weight_of(device, dtype, layout, *shape):
    """(..., n, k), with k adjacent for "nt"."""
    weight = normal(device, dtype, *shape, scale=shape[-1] ** -0.5)
    return weight if layout == "nt" else weight.mT.contiguous().mT


@pytest.mark.parametrize("layout", ["nt", "nn"])
@pytest.mark.parametrize("dtype", [BF16, FP32])
@pytest.mark.parametrize("op", ["matmul", "linear", "swiglu"])
def test_products(invariant, device, op, dtype, layout):
    for m, n, k in product_sizes(device):
        x, bias = normal(device, dtype, m, k), normal(device, dtype, n)
        weight = weight_of(device, dtype, layout, n * (1 + (op == "swiglu")), k)
        exact = x.double() @ weight.double().mT
        function, exact = {
            "matmul": (lambda x, w=weight: speedtrap.matmul(x, w.mT), exact),
            "linear": (
                lambda x, w=weight, b=bias: speedtrap.linear(x, w, b, activation="gelu"),
                functional.gelu(exact[:, :n] + bias),
            ),
            "swiglu": (
                lambda x, w=weight: speedtrap.swiglu(x, w),
                functional.silu(exact[:, :n]) * exact[:, -n:],
            ),
        }[op]
        assert_right(assert_invariant(function, x), exact)


def test_a_batch_of_products(invariant, device):
    a, b = normal(device, BF16, 20, 3, 1024), normal(device, BF16, 20, 1024, 64)
    assert_right(assert_invariant(speedtrap.matmul, a, b), a.double() @ b.double())


@pytest.mark.parametrize("layout", ["nt", "nn"])
def test_grouped_products(invariant, device, layout):
    for m, n, k in product_sizes(device):
        x, weights = normal(device, BF16, m, k), weight_of(device, BF16, layout, 8, n, k).mT
        groups = (torch.rand(m, device=device) ** 3 * 8).long()

        def routed(x, groups, weights=weights):
            order, ends = groups.argsort(), groups.bincount(minlength=8).cumsum(0).int()
            return speedtrap.grouped_matmul(x[order], weights, ends)[order.argsort()]

        whole = assert_invariant(routed, x, groups)
        assert_right(whole[groups == 1], x[groups == 1].double() @ weights[1].double())


def test_products_with_a_lookup_or_a_loss(invariant, device):
    m, n, k = product_sizes(device)[1]
    x, weight = normal(device, BF16, m, k), weight_of(device, BF16, "nt", n, k)
    ids = torch.randint(n, (m,), device=device) % m
    assert_invariant(lambda ids: speedtrap.embed_matmul(ids, x, weight.mT), ids)
    assert_invariant(
        lambda x, ids: speedtrap.linear_cross_entropy(x, weight, ids, reduction="none"), x, ids
    )


@pytest.mark.hopper
def test_fp8_products():
    a, b = (normal("cuda", BF16, rows, 4096) for rows in (3000, 512))
    one, b = torch.ones((), device="cuda"), b.to(torch.float8_e4m3fn).mT
    with speedtrap.batch_invariant():
        assert_invariant(lambda a: speedtrap.scaled_matmul(a.to(b.dtype), b, one, one), a)


ROW_OPS = {
    "softmax": lambda x, weight: speedtrap.softmax(x),
    "rms_norm": speedtrap.rms_norm,
    "layer_norm": lambda x, weight: speedtrap.layer_norm(x, weight, weight),
    "add_rms_norm": lambda x, weight: speedtrap.add_rms_norm(x, x * 2, weight)[0],
    "cross_entropy": lambda x, weight: speedtrap.cross_entropy(
        x, x.new_ones(len(x), dtype=torch.long), reduction="none"
    ),
}


@pytest.mark.parametrize("dtype", [BF16, FP32])
@pytest.mark.parametrize("op", ROW_OPS)
def test_rows(invariant, device, op, dtype):
    sizes = [(70, 24), (40, 1003), (20, 4096), (6, 50257)]
    if device == "cuda":
        sizes = [(3000, it) for it in (7, 128, 1003, 4096, 8200)]
        sizes += [(700, 32000), (300, 50257), (150, 151936), (5, 1_100_000)]
    for rows, cols in sizes:
        x, weight = normal(device, dtype, rows, cols, scale=3), normal(device, dtype, cols)
        assert_invariant(lambda x, weight=weight: ROW_OPS[op](x, weight), x)


def test_the_number_of_threads_changes_nothing():
    x, weight = normal("cpu", FP32, 100, 1000), normal("cpu", FP32, 300, 1000)
    threads, results = torch.get_num_threads(), []
    try:
        for count in (1, 3):
            torch.set_num_threads(count)
            with speedtrap.batch_invariant():
                results.append(speedtrap.softmax(speedtrap.linear(x[: 100 // count**3], weight)))
    finally:
        torch.set_num_threads(threads)
    assert_same(results[1], results[0][:3], "three threads")


def paged(x, page):
    """One sequence's (1, heads, keys, size) as pages in reverse order, with NaN after its end."""
    rows = functional.pad(
        x[0].transpose(0, 1), (0, 0, 0, 0, 0, -x.shape[2] % page), value=torch.nan
    )
    return rows.unflatten(0, (-1, page)).flip(0).contiguous()


ATTENTION = [
    (BF16, 128, {}),
    (BF16, 128, {"window": 150}),
    (FP16, 40, {}),
    (BF16, 256, {"softcap": 20.0}),
]


def sequence(device, dtype, size):
    """Scores vary so much that the rows' running maxima move, each at blocks of its own."""
    length = 700 if device == "cuda" else 170
    q = normal(device, dtype, 1, 4, length, size, scale=4)
    k, v = (normal(device, dtype, 1, 2, length, size) for _ in "kv")
    return q, k, v, length


@pytest.mark.parametrize(("dtype", "size", "options"), ATTENTION)
def test_a_query_in_prefill_in_chunks_and_in_decode(invariant, device, dtype, size, options):
    (q, k, v, length), options = sequence(device, dtype, size), {"causal": True, **options}
    whole = speedtrap.attention(q, k, v, **options)
    chunks = [(0, 1), (0, 17), (5, 9), (127, 128), (128, 129), (100, 165), (31, length)]
    for first, end in [*chunks, (length - 1, length), (length - 3, length)]:
        part, cache = q[:, :, first:end], (k[:, :, :end], v[:, :, :end])
        assert_same(speedtrap.attention(part, *cache, **options), whole[:, :, first:end], end)
    trained = speedtrap.attention(q.clone().requires_grad_(), k, v, **options)
    assert_same(trained, whole, "with a gradient")
    exact = plain.attend(Call(q.double(), k.double(), v.double(), Options(**options)))
    assert_right(whole, exact)


@pytest.mark.parametrize("page", [16, 256, 24, 7])
@pytest.mark.parametrize(("dtype", "size", "options"), ATTENTION)
def test_a_query_in_a_paged_cache(invariant, device, dtype, size, options, page):
    (q, k, v, length), options = sequence(device, dtype, size), {"causal": True, **options}
    whole, ends = speedtrap.attention(q, k, v, **options), [length, 40, 129, 128]
    pages, lengths = (paged(k, page), paged(v, page)), torch.tensor(ends, device=device)
    places = torch.arange(len(pages[0]) + 2, device=device)
    table = torch.where(places * page < lengths[:, None], len(pages[0]) - 1 - places, -1).int()
    for queries in (1, 40):
        part, wanted = (torch.cat([x[:, :, it - queries : it] for it in ends]) for x in (q, whole))
        found = speedtrap.paged_attention(part, *pages, table, lengths, **options)
        assert_same(found, wanted, f"{queries} queries")


@pytest.mark.parametrize("causal", [True, False])
def test_a_sequence_padded_and_packed(invariant, device, causal):
    *tensors, length = sequence(device, BF16, 128)
    spans = [(0, length), (length - 131, length), (3, 4), (37, 150)]
    alone = [
        speedtrap.attention(*(x[:, :, a:b] for x in tensors), causal=causal)[0] for a, b in spans
    ]
    ranges = torch.tensor([(a, length if causal else b) for a, b in spans], device=device)
    batch = (x.repeat(len(spans), 1, 1, 1) for x in tensors)
    padded = speedtrap.attention(*batch, causal=causal, key_range=ranges)
    for index, (a, b) in enumerate(spans):
        assert_same(padded[index, :, a:b], alone[index], f"padded to {a}:{b}")
    offsets = torch.tensor([0, *itertools.accumulate(b - a for a, b in spans)], device=device)
    rows = (torch.cat([x[0, :, a:b] for a, b in spans], 1).transpose(0, 1) for x in tensors)
    packed = speedtrap.packed_attention(*rows, offsets, offsets, causal=causal)
    assert_same(packed.transpose(0, 1), torch.cat(alone, 1), "packed")


@pytest.mark.filterwarnings("ignore:.*falls back")
def test_attention_still_has_its_gradients(invariant, device):
    tensors = [
        normal(device, BF16, 2, heads, rows, 128) for heads, rows in ((4, 1), (2, 50), (2, 50))
    ]
    ours, exact = ([x.to(it).requires_grad_() for x in tensors] for it in (FP32, torch.float64))
    speedtrap.attention(*(x.to(BF16) for x in ours), causal=True).square().sum().backward()
    functional.scaled_dot_product_attention(*exact, enable_gqa=True).square().sum().backward()
    for x, wanted in zip(ours, exact, strict=True):
        assert_right(x.grad.to(BF16), wanted.grad)


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_a_model_samples_with_the_logits_that_it_scores_with(invariant, device, family):
    families = pytest.importorskip("models.families")
    dtype = BF16 if device == "cuda" else FP32
    model = speedtrap.accelerate(families.make(family).to(device, dtype))
    ids = families.tokens(5, 21).to(device)
    with torch.no_grad():
        whole, prompt = model(ids).logits, model(ids[2:3, :19], use_cache=True)
        steps = [
            model(ids[2:3, it : it + 1], past_key_values=prompt.past_key_values) for it in (19, 20)
        ]
    assert_same(torch.cat([it.logits for it in (prompt, *steps)], 1), whole[2:3], family)
    mask = torch.ones(5, 1, 21, 21, dtype=torch.bool, device=device)
    with pytest.raises(speedtrap.SpeedtrapError, match="this mask"):
        model(ids, attention_mask=mask)


def test_what_cannot_keep_the_promise_raises(invariant, device):
    x = normal(device, BF16, 1, 1, 4, 12)
    with pytest.raises(speedtrap.SpeedtrapError, match=r"batch_invariant.*no multiple of 8"):
        speedtrap.attention(x, x, x)
    for function in (speedtrap.softmax, lambda *a, **k: speedtrap.explain("softmax", *a, **k)):
        with pytest.raises(speedtrap.SpeedtrapError, match=r"batch_invariant.*'torch' was asked"):
            function(x, kernel="torch")


def test_it_nests_and_ends_with_an_exception():
    with pytest.raises(ZeroDivisionError), speedtrap.batch_invariant():
        with speedtrap.batch_invariant():
            pass
        assert MODE.batch_invariant
        speedtrap.batch_invariant()(lambda: 1 / 0)()
    assert not MODE.batch_invariant


@pytest.fixture
def one_row():
    """A product whose bits on the CPU tell the two modes apart, and those of each."""
    torch.manual_seed(0)
    x, weight = normal("cpu", FP32, 1, 999), normal("cpu", FP32, 64, 999)
    usual = speedtrap.linear(x, weight)
    with speedtrap.batch_invariant():
        invariant = speedtrap.linear(x, weight)
    assert not torch.equal(usual, invariant)
    return x, weight, usual, invariant


def test_each_mode_keeps_its_launches(one_row, monkeypatch):
    *inputs, usual, invariant = one_row
    monkeypatch.setattr(choice, "compile_launch", lambda _: pytest.fail("prepared again"))
    for _ in range(3):
        assert torch.equal(speedtrap.linear(*inputs), usual)
        with speedtrap.batch_invariant():
            assert torch.equal(speedtrap.linear(*inputs), invariant)


def test_it_reaches_other_threads(one_row):
    *inputs, _, invariant = one_row
    found = []
    with speedtrap.batch_invariant():
        thread = threading.Thread(target=lambda: found.append(speedtrap.linear(*inputs)))
        thread.start()
        thread.join()
    assert torch.equal(found[0], invariant)


def test_a_launch_prepared_across_a_switch_is_not_kept():
    mode = speedtrap.batch_invariant()

    def first_call(arguments):
        if MODE.batch_invariant:
            return None, "invariant"
        mode.__enter__()  # As another thread might.
        return lambda x: "usual", "usual"

    cache, x = LaunchCache(first_call), torch.ones(1)
    try:
        assert [cache.run(x), cache.run(x)] == ["usual", "invariant"]
    finally:
        mode.__exit__()


def test_the_compiler_keeps_a_graph_for_each_mode(one_row):
    *inputs, usual, invariant = one_row
    graphs = []

    def backend(graph, example_inputs):
        graphs.append(graph)
        return graph

    compiled = torch.compile(lambda *it: speedtrap.linear(*it), backend=backend, fullgraph=True)
    for _ in range(2):
        assert torch.equal(compiled(*inputs), usual)
        with speedtrap.batch_invariant():
            assert torch.equal(compiled(*inputs), invariant)
    assert len(graphs) == 2

    @torch.compile(backend="eager")
    def enters(x, weight):
        with speedtrap.batch_invariant():
            return speedtrap.linear(x, weight)

    for _ in range(2):
        assert torch.equal(enters(*inputs), invariant)
        assert torch.equal(speedtrap.linear(*inputs), usual)
