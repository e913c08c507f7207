"""What the cases of both losses share: their labels, and the option `reduction`."""

from typing import Any

from torch import Tensor

from speedtrap.core.case import Case
from speedtrap.ops.cross_entropy.labels import check_reduction
from speedtrap.ops.inputs import Draw

IGNORED = -100
_IGNORED_ROWS = slice(5, None, 7)


def loss_options(reduction: Any = "none") -> dict[str, str]:
    """With no reduction by default, so that a wrong row cannot hide in a mean."""
    check_reduction(reduction)
    return {"reduction": reduction}


def counted_rows(rows: int) -> int:
    """Those whose label is not ignored. A kernel need not read the others."""
    return rows - len(range(rows)[_IGNORED_ROWS])


def labels_and_options(case: Case, draw: Draw, rows: int, classes: int) -> tuple[Tensor, int, str]:
    """The first and last classes are among the labels, and one label in seven is ignored."""
    labels = draw.indices([rows], 0, max(classes, 1))
    labels[:1], labels[1:2], labels[_IGNORED_ROWS] = classes - 1, 0, IGNORED
    return labels, IGNORED, loss_options(**case.options)["reduction"]
