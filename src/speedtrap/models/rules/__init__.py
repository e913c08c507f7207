"""One rule a file: which layers it matches, why they are the same function, and what they become.

`RULES` lists them; no layer matches two.
"""

from speedtrap.models.layer import Rule
from speedtrap.models.rules.conv1d import Conv1D
from speedtrap.models.rules.layer_norm import LayerNorm
from speedtrap.models.rules.linear import Linear
from speedtrap.models.rules.rms_norm import RmsNorm

RULES: tuple[type[Rule], ...] = (Linear, Conv1D, RmsNorm, LayerNorm)
