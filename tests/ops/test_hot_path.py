import torch

from speedtrap.ops.hot_path import form_test


def test_a_form_test_accepts_only_that_form():
    x, other = torch.ones(4, 4), torch.ones(3)
    fits = form_test([x, other])
    assert fits(x.clone(), other)
    for bad in (x.mT, x[1:], x[0], x.half(), x.to("meta"), x.to_sparse(), None, 1.0):
        assert not fits(bad, other)


def test_a_form_with_a_missing_tensor_is_never_recognised():
    x = torch.ones(2)
    assert not form_test([x, None])(x, x)
