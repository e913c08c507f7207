"""embed_matmul(ids, table, weight) = table[ids] @ weight: m ids, a table with k columns, and a
k x n weight. The table has as many rows as the case's option `rows` says, or else 32000."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from speedtrap.core.case import Case
from speedtrap.core.errors import UsageError
from speedtrap.core.op import Inputs, Reference
from speedtrap.library.arguments import as_rows
from speedtrap.library.steps import Steps
from speedtrap.ops.embed_matmul.launch import prepare_embed_matmul
from speedtrap.ops.inputs import Draw
from speedtrap.ops.linear.layer import Layer
from speedtrap.ops.matmul.layouts import product_fields
from speedtrap.ops.matmul.op import matmul
from speedtrap.ops.matmul.operands import EXACT_ULPS, make_operands
from speedtrap.ops.matmul.reference import product_in, product_reference
from speedtrap.toolchains.native import Binary


def embed_matmul(
    ids: Tensor, table: Tensor, weight: Tensor, *, kernel: str | None = None
) -> Tensor:
    """`table[ids] @ weight`, for int64 or int32 ids of any shape.

    As in torch.nn.Embedding, an id that is negative or past the table is an error: an IndexError
    on the CPU, and a device-side assertion on a GPU.
    """
    return OP.call(kernel, ids, table, weight)


class EmbedMatmul(Layer):
    layouts = ("nn", "nt", "tn", "padded", "offset", "stepped")
    options = ("rows",)

    def gradients(self, wanted: Sequence[bool], *values: Any) -> list[Tensor | None]:
        grad, ids, table, weight = values
        ids, grad = ids.reshape(-1), as_rows(grad)
        of_table = None
        if wanted[1]:
            of_rows, rows = matmul(grad, weight.mT), table.shape[0]
            of_table = torch.ops.aten.embedding_dense_backward(of_rows, ids, rows, -1, False)
        of_weight = matmul(functional.embedding(ids, table).mT, grad) if wanted[2] else None
        return [None, of_table, of_weight]

    def run(self, binary: Binary, steps: Steps, *tidy: Any) -> None:
        """Records one call of a binary, on what `prepare_embed_matmul` gives."""
        ids, table, weight, out = tidy
        product = product_fields(table, weight, out)
        steps.run(binary, self.args, product=product, ids=ids, rows=table.shape[0])

    def prepare_native(self, binary: Binary, steps: Steps, *operands: Any) -> None:
        prepare_embed_matmul(partial(self.run, binary), steps, *operands)

    def case(self, sizes: Sequence[int], dtype: str, **fields: Any) -> Case:
        if (rows := fields.get("options", {}).get("rows")) is not None:
            if not str(rows).isdecimal() or int(rows) == 0:
                raise UsageError(f"rows must be a whole number, one or more, not {rows!r}")
            fields["options"] = {"rows": int(rows)}
        return super().case(sizes, dtype, **fields)

    def make_inputs(self, case: Case, seed: int, device: str) -> Inputs:
        draw, rows = Draw(seed, device, case.dtype), int(case.options.get("rows", 32000))
        table, weight = make_operands(case.but(shape={**case.shape, "m": rows}), draw)
        ids = draw.indices([case.shape["m"]], 0, rows)
        ids[1:2], ids[2:3] = 0, rows - 1
        return ids, table, weight

    def eager(self, *inputs: Any) -> Tensor:
        ids, table, weight = inputs
        return functional.embedding(ids, table) @ weight  # type: ignore[no-any-return]

    def reference(self, case: Case, inputs: Inputs) -> list[Reference]:
        ids, table, weight = inputs
        return [product_reference(table[ids], weight, EXACT_ULPS.get(case.distribution))]

    def peer(self, inputs: Inputs, precision: str) -> Tensor:
        ids, table, weight = inputs
        return product_in(precision, table[ids], weight)

    def check_cases(self, dtype: str, device: str) -> list[Case]:
        cases = [
            self.case((64, 64, 64), dtype, distribution=kind, options={"rows": rows})
            for kind, rows in (
                ("normal", 1),
                ("integers", 50),
                ("non-finite", 9),
                ("normal", 70001),
            )
        ]
        return cases + self.sweep(dtype, device, options={"rows": 301})

    def probes(self, case: Case) -> list[Case]:
        return [case, case.but(distribution="integers")]

    def bench_cases(self, dtype: str, device: str) -> list[Case]:
        shapes = [(512, 768, 768), (8192, 4096, 1024)] if device == "cuda" else [(512, 768, 256)]
        return [self.case(sizes, dtype) for sizes in shapes]

    def bytes(self, case: Case) -> int:
        return super().bytes(case) + 8 * case.shape["m"]


OP = EmbedMatmul(embed_matmul)
