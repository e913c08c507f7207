"""The arguments of a matmul kernel in Mojo. They lie in memory as those of args.h do."""

from std.sys import get_defined_dtype

comptime DTYPE = get_defined_dtype["DTYPE", DType.float32]()
"""That of a, b and c. A file is compiled once for each."""


struct Matrix(TrivialRegisterPassable):
    """Strides count elements."""

    var data: Pointer[Scalar[DTYPE], MutUntrackedOrigin]
    var row_stride: Int
    var col_stride: Int
    var batch_stride: Int

    def at(self, row: Int, col: Int) -> Pointer[Scalar[DTYPE], MutUntrackedOrigin]:
        return self.data.unsafe_offset(row * self.row_stride + col * self.col_stride)


struct MatmulArgs(TrivialRegisterPassable):
    """For c = a @ b, where a is m x k and b is k x n. No size is zero, and `batch` is 1."""

    var a: Matrix
    var b: Matrix
    var c: Matrix
    var m: Int
    var n: Int
    var k: Int
    var batch: Int
    var dtype: Int32
    var threads: Int32
    var stream: Int
