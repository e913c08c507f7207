"""Every private name of PyTorch that speedtrap uses.

PyTorch may rename any of these in a release. They stand here alone, each with a test in
tests/library/test_torch_internals.py, so that an upgrade breaks one file and says which name.
"""

from torch.utils._python_dispatch import TorchDispatchMode as TorchDispatchMode
from torch.utils._pytree import tree_flatten as tree_flatten
from torch.utils._pytree import tree_leaves as tree_leaves
from torch.utils._pytree import tree_map as tree_map
from torch.utils._pytree import tree_map_only as tree_map_only
from torch.utils._pytree import tree_unflatten as tree_unflatten
