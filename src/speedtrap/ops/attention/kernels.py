from speedtrap.ops.attention.cpu.declare import rows_kernel
from speedtrap.ops.attention.cuda import builds
from speedtrap.ops.attention.cuda.declare import hopper_kernel
from speedtrap.ops.attention.op import OP

KERNELS = [
    rows_kernel(OP),
    hopper_kernel(
        OP,
        "Persistent blocks that overlap softmax with both products; for decoding, split keys",
        OP.prepare_hopper,
        builds.unpaged_builds,
    ),
]
