#!/bin/sh
# Takes the records behind docs/results.md on a Hopper card. Run it from the repository's root:
#   sh benchmarks/gemm/measure.sh FOLDER PART...
set -u
folder=$1
shift
mkdir -p "$folder"
race() { speedtrap bench "$@" --out "$folder/gemm-$part.jsonl"; }

for part; do
  case $part in
    default) race ;;
    suites)
      race --kernel hopper --suite square --suite prefill --suite decode --suite ragged \
        --suite awkward --repeat 20 ;;
    triton)
      race --kernel triton_persistent --kernel triton_tiled --baseline torch --shape 8192 \
        --repeat 12 --rest 0.05 ;;
    itself)
      race --kernel torch --kernel torch --baseline torch --shape 4096 --processes 10 --repeat 12 ;;
    fused)
      race linear --kernel hopper --baseline cublaslt_epilogue --suite fused --rest 0.03
      race swiglu --kernel hopper --baseline torch_compile --suite fused --rest 0.03 ;;
    precisions)
      race --kernel hopper --baseline torch --shape 4096 --dtype fp32 --rest 0.03
      race scaled_matmul --kernel hopper --baseline torch --rest 0.03 ;;
    sustained) race --kernel hopper --baseline torch --suite square --regime sustained --repeat 6 ;;
    models)
      race --kernel hopper --baseline torch --shapes benchmarks/gemm/models.csv --repeat 8 \
        --rest 0.015 ;;
    random | random-2)
      python benchmarks/gemm/shapes.py 100 "$([ "$part" = random ] && echo 2026 || echo 2027)" \
        >"$folder/random.csv"
      race --kernel hopper --baseline torch --shapes "$folder/random.csv" --repeat 6 --rest 0.003
      rm "$folder/random.csv" ;;
    llama) python benchmarks/gemm/llama.py >"$folder/gemm-llama.json" ;;
    cpu) race --device cpu --kernel cpu_blocked --baseline torch --shape 1024 ;;
    *) echo "unknown part $part" >&2 && exit 2 ;;
  esac
done
