from speedtrap.core.dtypes import HALVES
from speedtrap.library.third_party import third_party_kernel

KERNELS = [
    third_party_kernel("matmul", "deep_gemm", "DeepGEMM", ["deep_gemm"], ("bf16",)),
    third_party_kernel("matmul", "quack", "QuACK", ["quack"], HALVES),
]
