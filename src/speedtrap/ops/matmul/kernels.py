from speedtrap.core.dtypes import HALVES
from speedtrap.library.peers import peer_kernel

KERNELS = [
    peer_kernel("matmul", "deep_gemm", "DeepGEMM", ["deep_gemm"], ("bf16",)),
    peer_kernel("matmul", "quack", "QuACK", ["quack"], HALVES),
]
