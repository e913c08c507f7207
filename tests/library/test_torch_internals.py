"""Each private name of PyTorch still does what speedtrap relies on."""

from threading import Thread

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from speedtrap import torch_internals as internals


def test_a_dispatch_mode_sees_each_aten_op():
    seen = []

    class Listing(internals.TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            seen.append(func)
            return func(*args, **(kwargs or {}))

    x = torch.ones(2)
    with Listing():
        x + x
    assert seen == [torch.ops.aten.add.Tensor]


def test_nested_containers_are_flattened_mapped_and_rebuilt():
    nested = (1, {"a": [2.0, "b"]})
    leaves, structure = internals.tree_flatten(nested)
    assert leaves == internals.tree_leaves(nested) == [1, 2.0, "b"]
    assert internals.tree_unflatten(leaves, structure) == nested
    assert internals.tree_map(str, nested) == ("1", {"a": ["2.0", "b"]})
    assert internals.tree_map_only(float, int, nested) == (1, {"a": [2, "b"]})


def test_each_transform_is_noticed():
    asks = (
        internals.are_functorch_transforms_active,
        internals.forward_ad_active,
        internals.is_tracing,
    )
    seen = []

    def look(x):
        seen.append([ask() for ask in asks])
        return x + 1

    x = torch.ones(2)
    look(x)
    torch.vmap(look)(x)
    with torch.autograd.forward_ad.dual_level():
        look(x)
    torch.jit.trace(look, x, check_trace=False)
    assert seen == [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]]


def test_dispatch_modes_can_be_set_aside():
    x = torch.ones(2, 2)
    with FlopCounterMode(display=False) as counter:
        x @ x
        with internals.disable_current_modes():
            x @ x
    assert counter.get_total_flops() == 16


def test_the_precision_of_float32_products_is_read():
    cuda, cpu = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul
    before = cuda.fp32_precision, cpu.fp32_precision
    try:
        cuda.fp32_precision, cpu.fp32_precision = "tf32", "bf16"
        assert [*map(internals.fp32_matmul_precision, ("cuda", "cpu"))] == ["tf32", "bf16"]
    finally:
        cuda.fp32_precision, cpu.fp32_precision = before


def test_autocast_is_noticed_and_can_be_set_aside():
    x = torch.ones(2, 2)
    assert not internals.is_any_autocast_enabled()
    with torch.autocast("cpu"):
        assert internals.is_any_autocast_enabled()
        with internals.disable_autocast():
            assert (x @ x).dtype == torch.float32
        with internals.excluding_dispatch_key("AutocastCPU"):
            assert (x @ x).dtype == torch.float32
    rules = [internals.has_autocast_rule(op, "AutocastCPU") for op in ("mm", "relu")]
    assert rules == [True, False]


def test_the_base_classes_of_batch_norm_and_dropout():
    assert isinstance(torch.nn.BatchNorm2d(1), internals.BatchNormBase)
    assert isinstance(torch.nn.AlphaDropout(), internals.DropoutBase)


def test_an_eager_dispatch_mode_is_counted():
    class Passing(internals.EagerDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            return func(*args, **(kwargs or {}))

    with Passing():
        assert internals.dispatch_mode_count() == 1 and torch.ones(2).sum() == 2
    assert internals.dispatch_mode_count() == 0


def test_schemas_are_read():
    aten = torch.ops.aten
    assert internals.mutates_arguments(aten.add_.Tensor)
    assert not internals.mutates_arguments(aten.add.Tensor)
    assert internals.argument_names(aten.add.Tensor) == ["self", "other", "alpha"]


def test_a_modules_tensors_can_be_replaced():
    norm = torch.nn.BatchNorm1d(2)
    internals.buffer_slots(norm)["running_mean"] = torch.ones(2)
    internals.convert_tensors(norm, torch.Tensor.double)
    assert norm.running_mean.tolist() == [1, 1] and norm.weight.dtype == torch.float64


def test_operators_are_recorded_with_their_callers():
    x = torch.ones(2, 2)
    with pytest.raises(KeyError), internals.recording_operators():
        raise KeyError
    with internals.recording_operators() as ran:
        (x @ x).sin()
    assert [it for it in ran if len(it) == 1] == [("aten::matmul",), ("aten::sin",)]
    assert ("aten::matmul", "aten::mm") in ran


def test_the_profiler_sees_other_threads():
    with torch.profiler.profile(experimental_config=internals.profile_all_threads()) as profile:
        (thread := Thread(target=torch.ones(2).sin)).start()
        thread.join()
    assert "aten::sin" in {event.name for event in profile.events()}


def test_any_requires_grad_skips_what_is_no_tensor():
    x = torch.ones(1)
    assert not internals.any_requires_grad(x, None, 1.0)
    assert internals.any_requires_grad(None, x, x.clone().requires_grad_())


def test_a_tensor_guard_accepts_only_tensors_like_its_own():
    x, other = torch.ones(4, 4), torch.ones(3)
    fits = internals.tensor_guard([x, other])
    assert fits(x.clone(), other)
    for bad in (x.mT, x[1:], x[0], x.half(), x.to("meta"), x.to_sparse(), None, 1.0):
        assert not fits(bad, other)


def test_plain_tensors_are_told_from_the_rest():
    x = torch.ones(2)
    assert internals.is_plain(x) and internals.is_plain(torch.nn.Parameter(x))
    assert not any(map(internals.is_plain, [x.to("meta"), x.to_sparse(), torch._neg_view(x)]))


def test_empty_strided(device):
    x = internals.EMPTY_STRIDED[device]((2, 3), (4, 1), torch.half)
    assert (x.shape, x.stride(), x.dtype, x.device.type) == ((2, 3), (4, 1), torch.half, device)


def test_a_bare_apply_is_differentiated():
    class Tripled(torch.autograd.Function):
        forward = backward = staticmethod(lambda _, x: 3 * x)

    x = torch.ones((), requires_grad=True)
    assert torch.autograd.grad(internals.bare_apply(Tripled)(x), x)[0] == 3


def test_the_flop_counters_mode_is_found():
    with FlopCounterMode(display=False) as counter:
        assert isinstance(counter.mode, internals.flop_counter_mode())
        assert torch.ops.aten.mm in counter.mode.counter.flop_registry


def test_the_fused_ops(device):
    x = torch.randn(16, 16, device=device, requires_grad=True)
    expected = torch.addmm(x[0], x, x).relu()
    torch.testing.assert_close(internals.addmm_activation(x[0], x, x, use_gelu=False), expected)
    (expected,) = torch.autograd.grad(x.softmax(-1), x, x)
    torch.testing.assert_close(internals.softmax_backward_data(x, x.softmax(-1)), expected)


@pytest.mark.hopper
def test_scaled_mm():
    x, two = torch.ones(16, 16).to("cuda", torch.float8_e4m3fn), torch.tensor(2.0, device="cuda")
    assert (internals.scaled_mm(x, x.T, two, two, out_dtype=torch.float32) == 64).all()


@pytest.mark.gpu
def test_the_current_stream_is_found_and_kept_busy():
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        assert internals.current_cuda_stream(internals.current_cuda_device()) == stream.cuda_stream
        internals.keep_gpu_busy(1 << 30)
        assert not stream.query()


def test_an_assertion_on_a_tensor_carries_its_message():
    internals.assert_on_device(torch.tensor(True), "holds")
    with pytest.raises(RuntimeError, match="does not hold"):
        internals.assert_on_device(torch.tensor(False), "does not hold")


def test_operators_are_told_by_their_type():
    for operator in (torch.ops.aten.add, torch.ops.aten.add.Tensor):
        assert isinstance(operator, internals.OPERATOR_TYPES)


def test_a_compiled_function_comes_apart_with_its_options():
    def sine(x):
        return x.sin()

    context, function = internals.compiled_parts(torch.compile(sine, dynamic=True))
    kind, _ = internals.reduced_compile_context(context)
    assert (function, kind.keywords["dynamic"]) == (sine, True)
    assert internals.compiled_parts(lambda: 0) is internals.reduced_compile_context(1) is None


def test_a_custom_op_comes_apart():
    def twice(x: torch.Tensor) -> torch.Tensor:
        return 2 * x

    op = torch.library.custom_op("internals::twice", twice, mutates_args=(), device_types="cpu")
    op.register_fake(torch.empty_like)
    assert internals.custom_ops()["internals::twice"] is op
    parts = ("internals::twice", "(Tensor x) -> Tensor", {"cpu": twice}, torch.empty_like)
    assert internals.custom_op_parts(op) == (*parts, None, None)


def test_a_backward_pass_knows_whether_it_keeps_its_graph():
    x, kept = torch.ones(1, requires_grad=True), []
    (y := x * x).register_hook(lambda _: kept.append(internals.keeps_graph()))
    y.backward(retain_graph=True)
    y.backward()
    assert kept == [True, False]


def test_a_conversion_is_noticed_after_it_has_reached_the_children():
    class Noting(internals.NoticesConversion):
        def after_conversion(self):
            self.seen = self.layer.weight.dtype

    (module := Noting()).layer = torch.nn.Linear(2, 2)
    torch.nn.Sequential(module).half()
    assert module.seen == torch.float16


def test_each_kind_of_hook_is_seen():
    layer = torch.nn.ReLU()
    for register in (
        layer.register_forward_hook,
        layer.register_forward_pre_hook,
        layer.register_full_backward_hook,
        layer.register_full_backward_pre_hook,
        torch.nn.modules.module.register_module_forward_hook,
    ):
        with register(print):
            assert internals.has_hooks(layer)
        assert not internals.has_hooks(layer)


def test_a_bare_copy_has_no_hooks_and_members_of_its_own():
    layer = torch.nn.Linear(2, 2).eval()
    layer.register_forward_hook(print)
    twin = internals.bare_copy(layer, torch.nn.Linear)
    twin.bias = None
    assert twin.weight is layer.weight and layer.bias is not None
    assert not internals.has_hooks(twin) and not twin.training


def test_a_view_shares_its_storage():
    x = torch.nn.Parameter(torch.ones(2))
    assert not internals.shares_storage(x)
    view = x.detach()
    assert internals.shares_storage(x) and internals.shares_storage(view)


def test_a_write_changes_the_version():
    before = internals.version_of(x := torch.ones(2))
    assert internals.version_of(x.zero_()) > before
    with torch.inference_mode():
        assert internals.version_of(torch.ones(2)) is None
