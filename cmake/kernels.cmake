# The kernels in the C++ library: the sources that Python builds on demand, each under its own name.
include(cmake/declare.cmake)
set(floats DTYPES fp32 fp16 bf16)

# An elementwise op is found by its vector.cpp, and its C++ entry is generated.
file(GLOB elementwise_ops CONFIGURE_DEPENDS RELATIVE ${kernel_root}/ops ${kernel_root}/ops/*/vector.cpp)
list(TRANSFORM elementwise_ops REPLACE /vector.cpp "")
foreach(op ${elementwise_ops})
  speedtrap_cpu_kernel(${op} ${op}/vector.cpp)
  speedtrap_gpu_kernel(${op}_cuda ${op}/vector.cpp LAUNCHER elementwise/launch.cpp ${floats})
  file(READ ${kernel_root}/ops/${op}/args.h header)
  string(REGEX MATCH "k[A-Za-z0-9]+Shapes" shapes "${header}")
  configure_file(cpp/elementwise.cpp.in ${generated}/${op}_entry.cpp @ONLY)
  speedtrap_api_sources(${generated}/${op}_entry.cpp)
endforeach()

foreach(op softmax rms_norm)
  speedtrap_cpu_kernel(${op} ${op}/cpu/rows.cpp)
  speedtrap_gpu_kernel(${op}_cuda ${op}/cuda/rows.cu ${floats})
endforeach()
function(speedtrap_row_group_kernel name source)
  speedtrap_cpu_kernel(${name} ${source})
  speedtrap_gpu_kernel(${name}_cuda ${source} LAUNCHER row_group/launch.cpp ${floats})
  set(gpu_kernels "${gpu_kernels}" PARENT_SCOPE)
endfunction()
speedtrap_row_group_kernel(norm norms/forward.cpp)
speedtrap_row_group_kernel(rope rope/rotate.cpp)
speedtrap_row_group_kernel(cross_entropy cross_entropy/rows.cpp)
speedtrap_cpu_kernel(rnn_cell rnn_cell/cpu/layers.cpp)
speedtrap_gpu_kernel(rnn_cell_cuda rnn_cell/cuda/cell.cu ${floats})
speedtrap_gpu_kernel(rnn_cell_combine rnn_cell/cuda/combine.cu ${floats})
foreach(op matmul linear swiglu embed_matmul grouped_matmul)
  speedtrap_cpu_kernel(${op} ${op}/cpu/blocked.cpp)
endforeach()

# Attention, in one of the tilings of ops/attention/cuda/builds.py for each head size.
# q stays in shared memory: see `off_if_serialized` in toolchains/nvrtc.py.
speedtrap_cpu_kernel(attention attention/cpu/rows.cpp)
set(forward_64 KEYS=128 STAGES=3)
set(forward_128 ${forward_64})
set(forward_256 KEYS=80 STAGES=2)
set(decode_64 WARPS=8 STAGES=4)
set(decode_128 WARPS=8 STAGES=2)
set(decode_256 WARPS=4 STAGES=3)
set(paged_64 ${decode_64})
set(paged_128 WARPS=12 STAGES=2)
set(paged_256 ${decode_256})
foreach(size 64 128 256)
  foreach(capped 0 1)
    set(kind DTYPES fp16 bf16 DEFINES SIZE=${size} CAPPED=${capped})
    speedtrap_gpu_kernel(forward_${size}_${capped} attention/cuda/forward.cu ${kind} ${forward_${size}}
      CONSUMERS=2 Q_IN_REGISTERS=0)
    speedtrap_gpu_kernel(decode_${size}_${capped} attention/cuda/decode.cu ${kind} ${decode_${size}} PAGED=0)
    speedtrap_gpu_kernel(paged_${size}_${capped} attention/cuda/decode.cu ${kind} ${paged_${size}} PAGED=1)
  endforeach()
endforeach()

# The builds of ops/grouped_matmul/cuda/declare.py for a plain product.
set(large TILE_M=128 TILE_N=256)
set(small TILE_M=64 TILE_N=64)
foreach(order row col)
  foreach(size large small)
    speedtrap_gpu_kernel(grouped_${order}_${size} grouped_matmul/cuda/grouped.cu DTYPES fp16 bf16
      DEFINES B_ORDER=${order} ALONG_K=0 GATHERS=0 ${${size}})
  endforeach()
endforeach()

# What runs before and after a GEMM.
speedtrap_gpu_kernel(gather embed_matmul/cuda/gather.cu)
speedtrap_gpu_kernel(simt matmul/cuda/simt.cu)
speedtrap_gpu_kernel(split matmul/cuda/split.cu LAUNCHER matmul/cuda/lines.cpp)
speedtrap_gpu_kernel(realign matmul/cuda/realign.cu LAUNCHER matmul/cuda/lines.cpp)
speedtrap_gpu_kernel(reduce matmul/cuda/reduce.cu ${floats})

# The GEMM's tilings are built at run time. Where that cannot be done, cpp/cuda/choice.cpp falls back
# to these.
set(persistent A_ORDER=row CONSUMERS=2 SWAPPED=0 STREAM_K=0)
set(skinny A_ORDER=row TILE_M=64 TILE_N=64)
foreach(order row col)
  speedtrap_gpu_kernel(pieces_${order} matmul/cuda/persistent.cu DEFINES ${persistent}
    DTYPE=bf16 OUT=fp32 B_ORDER=${order} FUSION=none PIECES=1 ALIGNED_C=0
    SCHEDULE=promoted TILE_M=256 TILE_N=128)
endforeach()
speedtrap_gpu_kernel(sums matmul/cuda/skinny.cu DTYPES fp16 bf16
  DEFINES ${skinny} OUT=fp32 B_ORDER=col FUSION=none)

set(variant_row B_ORDER=row FUSION=none)
set(variant_col B_ORDER=col FUSION=linear)  # It also serves products with no epilogue.
set(variant_gated B_ORDER=col FUSION=gated)
foreach(variant row col gated)
  set(halves DTYPES fp16 bf16 DEFINES OUT=DTYPE ${variant_${variant}})
  speedtrap_gpu_kernel(skinny_${variant} matmul/cuda/skinny.cu ${halves} ${skinny})
  speedtrap_gpu_kernel(persistent_${variant} matmul/cuda/persistent.cu ${halves} ${persistent}
    PIECES=0 ALIGNED_C=1 SCHEDULE=deferred TILE_M=128 TILE_N=256)
endforeach()
speedtrap_embed_cubins()
