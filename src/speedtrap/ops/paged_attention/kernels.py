from speedtrap.ops.attention.cpu.declare import rows_kernel
from speedtrap.ops.attention.cuda import builds
from speedtrap.ops.attention.cuda.declare import hopper_kernel
from speedtrap.ops.paged_attention.op import OP

KERNELS = [
    rows_kernel(OP),
    hopper_kernel(
        OP,
        "Splits the keys among warps and the blocks of a cluster; pages may have any size",
        OP.prepare_hopper,
        builds.paged_builds,
        instructions=("HMMA", "LDGSTS"),
    ),
]
