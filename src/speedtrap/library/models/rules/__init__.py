"""One rule a file: which layers it matches, why they are the same function, and what they become.

`RULES` lists them; no layer matches two.
"""

from speedtrap.library.models.layer import Rule
from speedtrap.library.models.rules.conv1d import Conv1D
from speedtrap.library.models.rules.linear import Linear
from speedtrap.library.models.rules.rms_norm import RmsNorm

RULES: tuple[type[Rule], ...] = (Linear, Conv1D, RmsNorm)
