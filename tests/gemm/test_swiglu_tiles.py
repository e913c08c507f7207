import pytest
import torch

from speedtrap.library.prepared import PreparedKernel
from speedtrap.ops.swiglu.cuda import kernels
from speedtrap.ops.swiglu.gate import GATE
from speedtrap.ops.swiglu.op import OP


@pytest.mark.parametrize(("m", "n"), [(3, 5000), (70, 300), (5000, 3)])
def test_swiglu_in_tiles_covers_the_output_within_its_bound(m, n, monkeypatch):
    def run(x, weight, out):
        assert out.numel() <= 2048
        out.copy_(GATE.eager(x @ weight.mT, "silu"))

    monkeypatch.setattr(kernels, "_MOST_OUTPUTS", 2048)
    monkeypatch.setattr(kernels, "_ROWS", 32)
    monkeypatch.setattr(kernels, "_gate", lambda steps, *operands: steps.call(run, *operands))
    x, weight, out = torch.randn(m, 4), torch.randn(2 * n, 4), torch.full((m, n), torch.nan)
    PreparedKernel(OP, kernels._record)(x, weight, out=out)
    torch.testing.assert_close(out, GATE.eager(x @ weight.mT, "silu"))
