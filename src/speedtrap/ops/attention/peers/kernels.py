from speedtrap.core.kernel import AMPERE_OR_LATER, HOPPER, Kernel
from speedtrap.ops.attention.cuda.builds import DTYPES
from speedtrap.ops.attention.peers.calls import flash_module
from speedtrap.toolchains.python import ModuleProgram


class _FlashProgram(ModuleProgram):
    def missing(self) -> str | None:
        return None if flash_module() else "install FlashAttention-3"


KERNELS = [
    Kernel(
        op="attention",
        name="cudnn",
        language="pytorch",
        description="scaled_dot_product_attention on its cuDNN backend",
        program=ModuleProgram(f"{__package__}.calls", "cudnn"),
        dtypes=DTYPES,
        capability=AMPERE_OR_LATER,
        baseline=True,
        rank=3,
        author="NVIDIA",
    ),
    Kernel(
        op="attention",
        name="flash_attention_3",
        language="pytorch",
        description="FlashAttention-3, where it is installed",
        program=_FlashProgram(f"{__package__}.calls", "flash_attention_3"),
        dtypes=DTYPES,
        capability=HOPPER,
        baseline=True,
        rank=3,
        author="FlashAttention",
    ),
]
