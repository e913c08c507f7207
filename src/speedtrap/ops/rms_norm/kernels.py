from speedtrap.ops.rms_norm.op import OP
from speedtrap.ops.rowwise.declare import row_kernels

KERNELS = row_kernels(OP, "Two passes over each row while it is in cache")
