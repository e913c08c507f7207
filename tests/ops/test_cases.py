"""An op refuses a case that it would not make as it is named."""

import pytest

from speedtrap.core.errors import UsageError
from speedtrap.ops.registry import get_op, op_names


def make(name, **fields):
    op = get_op(name)
    return op.make_inputs(op.case([16] * len(op.dims), op.dtypes[0], **fields), 0, "cpu")


@pytest.mark.parametrize("name", op_names())
def test_an_unknown_distribution_is_refused(name):
    with pytest.raises(UsageError, match="distribution 'bimodal'"):
        make(name, distribution="bimodal")


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        *[("rms_norm", "eps", value) for value in ("nan", "inf", -1, "small")],
        *[("scaled_matmul", "out", value) for value in ("fp8", 3)],
    ],
)
def test_an_impossible_option_is_refused(name, option, value):
    with pytest.raises(UsageError, match=str(value)):
        make(name, options={option: value})
