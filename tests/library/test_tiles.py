import pytest
import torch

from speedtrap.ops.swiglu import tiles
from speedtrap.ops.swiglu.op import gated


@pytest.mark.parametrize(("m", "n"), [(3, 5000), (70, 300), (5000, 3)])
def test_swiglu_in_tiles_covers_the_output_within_its_bound(m, n, monkeypatch):
    monkeypatch.setattr(tiles, "_SUMS", 2048)
    monkeypatch.setattr(tiles, "_ROWS", 32)

    def run(x, weight, out):
        assert out.numel() <= 2048
        out.copy_(gated(x @ weight.mT))

    x, weight, out = torch.randn(m, 4), torch.randn(2 * n, 4), torch.full((m, n), torch.nan)
    tiles.in_tiles(run)(x, weight, out)
    torch.testing.assert_close(out, gated(x @ weight.mT))
