"""add, mul, softmax, rms_norm and rnn_cell: each kernel against PyTorch, on views of any kind."""

from itertools import permutations

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, mutually_broadcastable_shapes
from support import findings_of, kernel_param
from torch.testing import assert_close

from speedtrap.core.errors import UsageError
from speedtrap.library.kernels import obstacle
from speedtrap.library.tensor_spec import TensorSpec
from speedtrap.ops.elementwise.axes import Axis, merged_axes
from speedtrap.ops.registry import get_op, kernels_of

DTYPES = st.sampled_from([torch.float32, torch.float16, torch.bfloat16])
FEW = settings(max_examples=25)


def kernels(*ops):
    """The library's choices. Triton would compile anew for nearly every example."""
    own = [it for op in ops for it in kernels_of(op).values() if it.rank and not it.baseline]
    found = [kernel_param(it, it.devices[0]) for it in own if it.language != "triton"]
    return pytest.mark.parametrize(("kernel", "place"), found)


def load(kernel, place):
    if reason := obstacle(kernel, place):
        pytest.skip(reason)
    return kernel.program.load()


def view(data, shape, dtype, place):
    """Random values, with dimensions in any order, gaps that hold NaN, and an offset."""
    order = data.draw(st.permutations(range(len(shape))) | st.just(range(len(shape))))
    strides, stride = [0] * len(shape), 1
    for dim in reversed(order):
        strides[dim] = stride * data.draw(st.sampled_from([1, 1, 1, 2]))
        stride = strides[dim] * max(shape[dim], 1) + data.draw(st.sampled_from([0, 0, 0, 3]))
    offset = data.draw(st.sampled_from([0, 0, 1, 8]))
    memory = torch.full([offset + stride], torch.nan, dtype=dtype, device=place)
    values = torch.randn(shape, generator=torch.Generator().manual_seed(stride))
    return memory.as_strided(shape, strides, offset).copy_(values)


@kernels("add", "mul")
@given(data=st.data(), dtype=DTYPES)
def test_broadcasts_bit_for_bit(kernel, place, data, dtype):
    shapes = data.draw(mutually_broadcastable_shapes(num_shapes=2, max_dims=5, max_side=9))
    a, b = (view(data, shape, dtype, place) for shape in shapes.input_shapes)
    function = load(kernel, place)
    for operands in [(a, b), (a, b.contiguous()), (a.contiguous(), b)] * 2:  # New, then known.
        result = function(*operands)
        assert result.is_contiguous()
        assert_close(result, get_op(kernel.op).eager(a, b), rtol=0, atol=0)


@kernels("add")
def test_more_axes_than_a_kernel_walks(kernel, place):
    a = torch.arange(1024.0, device=place).view([2] * 10)
    b = a.permute(*reversed(range(10)))
    assert torch.equal(load(kernel, place)(a, b), a + b)


def test_axes_are_merged():
    def merged(*layouts):
        return merged_axes(*(TensorSpec(0, *it, torch.float32) for it in layouts))

    assert merged(((4, 1, 6), (6, 99, 1)), ((4, 1, 6), (6, 6, 1))) == ()
    assert merged(((2, 3, 8), (24, 8, 1)), ((2, 3, 8), (0, 0, 1))) == (Axis(8, 1, 1), Axis(6, 8, 0))


@kernels("softmax", "rms_norm")
@given(data=st.data(), dtype=DTYPES, outer=array_shapes(min_dims=0, max_dims=3, min_side=0))
def test_rows_are_rounded_once(kernel, place, data, dtype, outer):
    cols = data.draw(st.integers(1, 40) | st.sampled_from([256, 1000, 4099]))
    x, op = view(data, (*outer, cols), dtype, place), get_op(kernel.op)
    extras = (view(data, (cols,), dtype, place), 1e-6) if kernel.op == "rms_norm" else ()
    before, result = x.clone(), load(kernel, place)(x, *extras)
    assert result.is_contiguous()
    assert torch.equal(x, before)
    exact = op.eager(*(it.double() if torch.is_tensor(it) else it for it in (x, *extras)))
    info = torch.finfo(dtype)
    half_ulp = {"rtol": info.eps / 2 + 2e-6, "atol": info.smallest_normal * info.eps}
    assert_close(result.double(), exact, **half_ulp)


@kernels("softmax")
def test_softmax_of_a_scalar_and_of_extremes(kernel, place):
    softmax, top = load(kernel, place), torch.finfo().max
    assert softmax(torch.tensor(3.0, device=place)).item() == 1
    x = torch.tensor([[-top, -top], [top, -top], [top, top]], device=place)
    assert softmax(x).tolist() == [[0.5, 0.5], [1, 0], [0.5, 0.5]]


@kernels("rnn_cell")
@FEW
@given(data=st.data(), batch=array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=5))
def test_cell_takes_any_batch_and_optional_biases(kernel, place, data, batch):
    inputs, units, outputs = (data.draw(st.sampled_from([0, 1, 8, 20, 33])) for _ in range(3))
    shapes = [(*batch, inputs), (*batch, units), (units, inputs + units), (units,)]
    operands = [
        view(data, it, torch.float32, place) for it in [*shapes, (outputs, units), (outputs,)]
    ]
    for bias in data.draw(st.sets(st.sampled_from([3, 5]))):
        operands[bias] = None
    exact = get_op("rnn_cell").eager(*(it if it is None else it.double() for it in operands))
    function = load(kernel, place)
    for _ in range(2):  # A form that was seen before takes a shorter way.
        assert_close(function(*operands), exact, rtol=1e-5, atol=2e-5, check_dtype=False)


@kernels("rnn_cell")
def test_state_is_carried_over_many_steps(kernel, place):
    op, function = get_op("rnn_cell"), load(kernel, place)
    x, state, *weights = op.make_inputs(op.case((8, 96, 64, 24), "fp32"), 0, place)
    sequence = torch.stack([x.roll(step, 1) for step in range(40)], 1)
    exact = state.double()
    for step in sequence.unbind(1):
        output, state = function(step, state, *weights)
    for step in sequence.unbind(1):
        wanted, exact = op.eager(step.double(), exact, *(it.double() for it in weights))
    assert_close((output, state), (wanted, exact), rtol=1e-5, atol=1e-5, check_dtype=False)


@kernels("rnn_cell")
@pytest.mark.parametrize(
    "name", ["x", "hidden", "i2h_weight", "i2h_bias", "h2o_weight", "h2o_bias"]
)
def test_cell_names_a_bad_argument_even_after_good_calls(kernel, place, name):
    op, function = get_op("rnn_cell"), load(kernel, place)
    names = ["x", "hidden", "i2h_weight", "i2h_bias", "h2o_weight", "h2o_bias"]
    good = dict(zip(names, op.make_inputs(op.case((4, 8, 16, 8), "fp32"), 0, place), strict=True))
    function(*good.values())
    for bad in (good[name][..., 1:], good[name].half(), good[name].to("meta"), 1.0):
        with pytest.raises(UsageError, match=name):
            function(*{**good, name: bad}.values())


@kernels("add", "mul")
def test_names_a_bad_operand(kernel, place):
    a, function = torch.ones(2, 3, device=place), load(kernel, place)
    function(a, a)
    for bad, reason in (
        (a.mT, "broadcast"),
        (a.half(), "dtype"),
        (a.to("meta"), "device"),
        (2, ""),
    ):
        with pytest.raises(UsageError, match=rf"\bb\b.*{reason}"):
            function(a, bad)


@pytest.mark.cpp
@pytest.mark.parametrize("isa", ["avx2", "portable"])
@pytest.mark.parametrize("op", ["add", "softmax", "rms_norm", "rnn_cell"])
def test_narrower_instruction_sets(op, isa, monkeypatch):
    monkeypatch.setenv("SPEEDTRAP_CPU_ISA", isa)
    (kernel,) = (it for it in kernels_of(op).values() if it.language == "cpp")
    function = load(kernel, "cpu")
    for dtype in kernel.dtypes:
        for case in get_op(op).check_cases(dtype, "cpu"):
            if get_op(op).bytes(case) < 1 << 17:
                assert findings_of(function, op, case, "cpu") == [], case


@kernels("add")
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_every_order_of_large_dimensions(kernel, place, dtype):
    """Large enough for the GPU's tiles, which turn a crosswise operand round."""
    shape, add = (3, 70, 17, 130), load(kernel, place)
    plain = torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(place, dtype)
    for order in permutations(range(4)):
        a = torch.empty_permuted(shape, order, dtype=dtype, device=place).copy_(plain)
        for b in (plain.flip(1), a, a[:1, :, :1], a[:, :1]):
            assert torch.equal(add(a, b), a + b), order
            assert torch.equal(add(b, a), a + b), order


@pytest.mark.hopper
def test_a_small_cell_gives_the_same_bits_on_busy_streams_and_in_a_graph():
    """Its layers meet at a counter of the stream's own, or at a kernel boundary in a graph."""
    op, function = get_op("rnn_cell"), load(kernels_of("rnn_cell")["hopper"], "cuda")
    x, start, *weights = op.make_inputs(op.case((8, 1024, 256, 128), "fp32"), 0, "cuda")

    def steps():
        state, outputs = start, []
        for _ in range(100):
            output, state = function(x, state, *weights)
            outputs.append(output)
        return torch.stack(outputs)

    results, graph = [steps()], torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results.append(steps())
    graph.replay()
    for _ in range(4):
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(20_000_000)  # Lets the launches pile up, so that the streams overlap.
            results.append(steps())
    torch.cuda.synchronize()
    assert all(torch.equal(it, results[0]) for it in results)
