#!/bin/sh
# Takes the tutorial's records on a Hopper card. Run it from the repository's root:
#   sh benchmarks/tutorial/measure.sh FOLDER PART...
set -u
folder=$1
shift
mkdir -p "$folder"
race() { speedtrap bench --baseline torch "$@" --repeat 10 --processes 3 --out "$folder/$part.jsonl"; }
kernels() { printf -- '--kernel=%s ' "$@"; }

# shellcheck disable=SC2046
for part; do
  case $part in
    ladder)
      race matmul $(kernels $(seq -f hopper_v%g 0 9) hopper_v5_2_stages hopper_v5_3_stages hopper) \
        --baseline torch_fp16_accumulate --shape 8192 --dtype fp16 --layout nn --rest 0.03 ;;
    lanes)
      lanes() { race matmul --shape 4096 --layout nn --rest 0.01 "$@"; }
      lanes --dtype fp32 $(kernels matrix_mult ada_gemm ada_gemm_k64_warp32_async)
      lanes --dtype fp16 $(kernels ada_tensor_core_fp16 hopper_tensor_core_fp16)
      lanes --dtype bf16 $(kernels matrix_mult ada_tensor_core_bf16 hopper_tensor_core_bf16) \
        $(printf -- '--kernel=hopper_tensor_core_bf16_%s ' perf warp2n k32 warp2n_k32 async \
          async_wide async_wide_k64 async_square async_square_k64) \
        --baseline hopper_cublaslt_bf16 --baseline hopper_cublaslt_bf16_check ;;
    lanes-tokenizer)
      race embed_matmul --kernel tokenizer_kernel --shape 8192x4096x1024 --dtype bf16 --rest 0.01 ;;
    ladder-v0-sweep) python benchmarks/tutorial/sweep_v0.py "$folder/$part.jsonl" ;;
    ladder-nsight) python benchmarks/tutorial/nsight.py "$folder/$part.json" ;;
    *) echo "unknown part $part" >&2 && exit 2 ;;
  esac
done
