from speedtrap.ops.rowwise.declare import row_kernels
from speedtrap.ops.softmax.op import OP

KERNELS = row_kernels(
    OP, "Three passes over each row while it is in cache, with a vector exponential"
)
