import pytest
import torch
from library.samples import (
    PLAINEST,
    SAMPLES,
    OpsSeen,
    assert_near,
    each,
    gradients,
    last_float,
    loss,
    with_last_float,
)

import speedtrap


@each(SAMPLES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_match_pytorch(sample, dtype, device):
    inputs = sample.inputs(device, dtype, grad=True)
    assert_near(gradients(sample, inputs), gradients(sample.exact, inputs), dtype)


@each(PLAINEST)
def test_of_each_input_alone(sample):
    for chosen in range(len(sample.shapes)):
        inputs = sample.inputs("cpu")
        if inputs[chosen].is_floating_point():
            inputs[chosen].requires_grad_()
            assert_near(gradients(sample, inputs), gradients(sample.exact, inputs))


@each(SAMPLES)
def test_of_second_order(sample):
    def slopes(function):
        def squared(*inputs):
            return loss(function(*inputs)).square()

        return lambda *inputs: gradients(squared, inputs, create_graph=True)

    inputs = sample.inputs("cpu", grad=True)
    assert_near(gradients(slopes(sample), inputs), gradients(slopes(sample.exact), inputs))


@each([it for it in SAMPLES if it.is_product and "attention" not in it.op])
def test_of_products_run_on_our_gemms(sample, device):
    total = loss(sample(*sample.inputs(device, grad=True)))
    with OpsSeen() as seen:
        total.backward()
    if not sample.is_loss:  # Its own kernel does the products.
        assert seen.ours & {"matmul", "grouped_matmul"}
    assert not seen.names & {"aten::mm", "aten::bmm", "aten::addmm", "aten::mv"}


@each(PLAINEST)
@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_per_sample_with_torch_func(sample):
    inputs = sample.inputs("cpu")
    last = last_float(inputs)
    batch = torch.stack([last, 2 * last])

    def per_sample(function):
        return torch.vmap(torch.func.grad(lambda x: loss(function(*with_last_float(inputs, x)))))(
            batch
        )

    assert_near(per_sample(sample), per_sample(sample.plain))


def test_zeros_without_memory():
    a = torch.randn(4, 4, requires_grad=True)
    speedtrap.matmul(a, a).sgn().sum().backward()
    assert not a.grad.any()
