#!/bin/sh
# Takes the records behind docs/attention.md on a Hopper card. Run it from the repository's root:
#   sh benchmarks/attention/measure.sh FOLDER PART...
# FlashAttention-3 races if it is installed.
set -u
folder=$1
shift
mkdir -p "$folder"
race() {
  speedtrap bench "$@" --inputs given --repeat 8 --rest 0.015 --out "$folder/attention-$part.jsonl"
}
rivals="--kernel hopper --baseline cudnn --baseline flash_attention_3"

# shellcheck disable=SC2086
for part; do
  case $part in
    forward) race attention $rivals --suite prefill --suite grouped ;;
    ragged) race attention $rivals --suite ragged ;;
    decode)
      race attention $rivals --suite decode
      race paged_attention --kernel hopper --baseline none --suite decode ;;
    backward)
      race attention --backward --kernel hopper --kernel benchmarks/attention/deterministic.py \
        --baseline cudnn --suite prefill ;;
    ladder)
      race attention --all --baseline cudnn --shape 2x16x16x4096x4096x128 --option causal=true ;;
    *) echo "unknown part: $part" >&2 && exit 2 ;;
  esac
done
