"""`explain` says what the call itself would do."""

import pytest
import torch
from library.samples import SAMPLES, each

import speedtrap

A = torch.ones(2, 2)


@each(SAMPLES)
def test_it_takes_each_ops_arguments(sample):
    found = speedtrap.explain(sample.op, *sample.inputs("cpu"), **sample.options)
    assert found.op == sample.op and (found.kernel == "torch") == ("attention" in sample.op)


def test_one_tensor_is_enough_to_name_the_kernel():
    assert speedtrap.explain("matmul", A) == speedtrap.explain("matmul", A, A)


def test_it_follows_a_name_and_autocast():
    assert speedtrap.explain(speedtrap.matmul, b=A, a=A, kernel="torch").kernel == "torch"
    with torch.autocast("cpu", torch.bfloat16):
        assert "bf16" in speedtrap.explain("matmul", A, A.half()).reason
        assert "fp32" in speedtrap.explain("matmul", A, A, out=A.clone()).reason


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [((A.double(), A.double()), "float64"), ((A, A[:1]), "b has 1 rows"), ((), "needs the arg")],
)
def test_it_refuses_what_the_call_would(inputs, cause):
    with pytest.raises(speedtrap.SpeedtrapError, match=cause):
        speedtrap.explain("matmul", *inputs)
