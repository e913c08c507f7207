from speedtrap.core.kernel import AMPERE_OR_LATER, Kernel
from speedtrap.library.third_party import third_party_kernel
from speedtrap.ops.attention.cpu.declare import rows_kernel
from speedtrap.ops.attention.cuda import builds
from speedtrap.ops.attention.cuda.declare import hopper_kernel
from speedtrap.ops.attention.op import OP
from speedtrap.ops.attention.third_party import FLASH_MODULES
from speedtrap.toolchains.python import ModuleProgram

KERNELS = [
    rows_kernel(OP),
    hopper_kernel(
        OP,
        "Persistent blocks that overlap softmax with both products; for decoding, split keys",
        OP.prepare_hopper,
        builds.unpaged_builds,
        parent="hopper_v6",
    ),
    Kernel(
        op="attention",
        name="cudnn",
        language="pytorch",
        description="scaled_dot_product_attention on its cuDNN backend",
        program=ModuleProgram(f"{__package__}.third_party", "cudnn"),
        dtypes=builds.DTYPES,
        capability=AMPERE_OR_LATER,
        baseline=True,
        rank=3,
        author="NVIDIA",
    ),
    third_party_kernel(
        "attention", "flash_attention_3", "FlashAttention-3", FLASH_MODULES, builds.DTYPES
    ),
]
