"""How each file of results/published is measured. The most important come first."""

import shlex
from dataclasses import dataclass
from typing import NamedTuple


class Run(NamedTuple):
    """One process. In its words, {out} is the part's file and {scratch} a temporary folder."""

    words: list[str]
    prints: bool = False
    """Whether its output is the part's file."""


@dataclass(frozen=True)
class Part:
    file: str
    seconds: int
    """An estimate of the time for which it needs an H100 to itself."""
    runs: list[Run]
    takes_turns: bool = True
    """Whether it follows the lock on the card. If not, it runs after the rest of its group."""

    @property
    def name(self) -> str:
        return self.file.partition(".")[0]

    @property
    def files(self) -> list[str]:
        """With the journal, if it is an experiment."""
        return [self.file, f"{self.name}.experiment"]


def _each(option: str, values: str) -> str:
    return " ".join(f"--{option} {it}" for it in values.split())


def bench(op: str, kernels: str, baselines: str, more: str, command: str = "bench") -> Run:
    """Six rounds are the fewest that give a 95% interval."""
    options = f"{_each('kernel', kernels)} {_each('baseline', baselines)} --repeat 6 --rest 0.015"
    return Run([command, op, *shlex.split(f"{options} {more}"), "--out", "{out}"])


def profile(op: str, kernels: str, baselines: str, more: str) -> Run:
    return bench(op, kernels, baselines, more, "profile")


def script(line: str, prints: bool = False) -> Run:
    return Run(f"benchmarks/{line}".split(), prints)


def _attention(more: str) -> Run:
    return bench("attention", "hopper", "cudnn flash_attention_3", f"--inputs given {more}")


def _rungs(count: int) -> str:
    return " ".join(f"hopper_v{it}" for it in range(count))


def _lanes(dtype: str, kernels: str, baselines: str = "") -> Run:
    return bench("matmul", kernels, f"torch {baselines}", f"--shape 4096 --dtype {dtype}")


RANDOM_SHAPES, RANDOM_SEED, RANDOM_RUNS = 300, 4242, 10
_RIVALS = "torch torch_compile"
_STEPS = "perf warp2n k32 warp2n_k32 async async_wide async_wide_k64 async_square async_square_k64"
_BF16_LANES = " ".join(f"hopper_tensor_core_bf16_{it}" for it in _STEPS.split())
_FIDELITY = "models/fidelity.py --out {out}"
_EVOLVE = (
    "evolve matmul --shape 4096x4096x4096 --attempts 8 --baseline torch --out {out} "
    "--start examples/evolve/tiled_matmul.py --proposer examples/evolve/mutate.py "
    "--name 'Parameter mutation (no model)'"
)

# fmt: off
GROUPS: dict[str, list[Part]] = {
    "attention": [
        Part("attention-forward.jsonl", 10, [_attention("--suite prefill --suite grouped")]),
        Part("attention-decode.jsonl", 4, [
            _attention("--suite decode"),
            bench("paged_attention", "hopper", "none", "--inputs given --suite decode"),
        ]),
        Part("attention-ragged.jsonl", 6, [_attention("--suite ragged")]),
    ],
    "attention-gradients": [
        Part("attention-backward.jsonl", 14, [
            bench("attention", "hopper benchmarks/attention/deterministic.py", "cudnn",
                  "--inputs given --suite prefill --backward"),
        ]),
        Part("attention-ragged-backward.jsonl", 6, [
            bench("attention", "hopper", "cudnn", "--inputs given --suite ragged --backward"),
        ]),
    ],
    "gemm": [
        Part("gemm-short.jsonl", 6, [
            bench("matmul", "hopper", f"{_RIVALS} deep_gemm",
                  "--shapes benchmarks/gemm/short.csv --repeat 12 --rest 0.005"),
        ]),
        Part("gemm-suites.jsonl", 11, [
            bench("matmul", "hopper", f"{_RIVALS} deep_gemm", _each("suite", suites))
            for suites in ("square ragged awkward", "prefill decode")
        ]),
        Part("gemm-invariant.jsonl", 3, [
            bench("matmul", "hopper benchmarks/gemm/batch_invariant.py", "none",
                  "--suite prefill --suite decode"),
        ]),
        Part("gemm-precisions.jsonl", 2, [
            bench("matmul", "hopper hopper_tf32", "torch torch_tf32", "--shape 4096 --dtype fp32"),
            bench("scaled_matmul", "hopper", "torch", ""),
        ]),
        Part("gemm-fused.jsonl", 1, [
            bench("linear", "hopper", "cublaslt_epilogue", "--suite fused"),
            bench("swiglu", "hopper", "torch_compile", "--suite fused"),
        ]),
        Part("ops-yardsticks.json", 4, [script("ops.py", prints=True)]),
    ],
    "random": [
        Part("gemm-random.jsonl", 75, [
            bench("matmul", "hopper", "torch", f"--shapes {{scratch}}/random-{it}.csv --rest 0.003")
            for it in range(RANDOM_RUNS)
        ]),
    ],
    "experts": [
        Part("gemm-grouped.jsonl", 3, [
            bench("grouped_matmul", "hopper", "torch_grouped_mm",
                  "--inputs given --suite experts --suite decode"),
        ]),
    ],
    "padded-experts": [
        Part("gemm-grouped-padded.jsonl", 2, [
            bench("grouped_matmul", "hopper", "torch_grouped_mm deep_gemm",
                  "--inputs given --suite experts --option sizes=padded"),
        ]),
    ],
    "whole-models": [
        Part("models.ndjson", 40, [script("models/race.py --out {out}")]),
        Part("fidelity.ndjson", 0, [
            script(f"{_FIDELITY} HuggingFaceTB/SmolLM2-135M"),
            script(f"{_FIDELITY} sentence-transformers/all-MiniLM-L6-v2"),
        ]),
    ],
    "ladders": [
        Part("attention-ladder.jsonl", 10, [
            profile("attention", f"{_rungs(7)} triton_flash hopper", "cudnn",
                    "--inputs given --shape 2x16x16x4096x4096x128 --option causal=true"),
        ]),
        Part("ladder.jsonl", 15, [
            profile("matmul", f"{_rungs(10)} hopper_v5_2_stages hopper_v5_3_stages hopper",
                    "torch torch_fp16_accumulate", "--shape 8192 --dtype fp16 --rest 0.03"),
        ]),
        Part("profiles.jsonl", 5, [
            profile("softmax", "cuda_rows triton_rows", "torch", "--shape 4096x32768"),
            profile("rms_norm", "cuda_rows triton_rows", "torch", "--shape 4096x32768"),
        ]),
    ],
    "others": [
        Part("gemm-default.jsonl", 2, [bench("matmul", "", _RIVALS, "--shape 4096 --repeat 12")]),
        Part("gemm-sustained.jsonl", 6, [
            bench("matmul", "hopper", "torch", "--shape 8192 --regime sustained --rest 0"),
        ]),
        Part("ops-add.jsonl", 2, [bench("add", "", "torch", "--suite bandwidth")]),
        Part("ops-softmax.jsonl", 2, [bench("softmax", "", "torch", "--suite bandwidth")]),
        Part("ops-rms_norm.jsonl", 2, [bench("rms_norm", "", "torch", "--suite bandwidth")]),
        Part("ops-rnn_cell.jsonl", 3, [
            bench("rnn_cell", "", "torch", "--all --suite small"),
            bench("rnn_cell", "hopper", "torch", "--suite large"),
        ]),
    ],
    "tutorial": [
        Part("lanes.jsonl", 10, [
            _lanes("fp32", "matrix_mult ada_gemm ada_gemm_k64_warp32_async"),
            _lanes("fp16", "ada_tensor_core_fp16 hopper_tensor_core_fp16"),
            _lanes("bf16",
                   f"matrix_mult ada_tensor_core_bf16 hopper_tensor_core_bf16 {_BF16_LANES}",
                   "hopper_cublaslt_bf16 hopper_cublaslt_bf16_check"),
        ]),
        Part("lanes-tokenizer.jsonl", 1, [
            bench("embed_matmul", "tokenizer_kernel", "torch", "--shape 8192x4096x1024"),
        ]),
        Part("ladder-v0-sweep.jsonl", 3, [script("tutorial/sweep_v0.py {out}")]),
        Part("ladder-nsight.json", 25, [script("tutorial/nsight.py {out}")], takes_turns=False),
    ],
    "languages": [
        Part("languages.jsonl", 3, [
            bench("matmul", "", "torch", "--by language --shape 4096 --repeat 12"),
        ]),
        Part("languages-mojo.jsonl", 1, [
            bench("matmul", "mojo_tiled mojo_naive", "torch", "--by language --shape 2048"),
        ]),
    ],
    "cpp": [
        Part("cpp-against-python.json", 8, [
            script("cpp/against_python.py build/cmake", prints=True),
        ]),
    ],
    "evolve": [Part("evolve-matmul.jsonl", 3, [Run(shlex.split(_EVOLVE))], takes_turns=False)],
    "host": [
        Part("library-calls.json", 10, [script("calls.py", prints=True)], takes_turns=False),
        Part("first-calls.json", 30, [script("first_calls.py", prints=True)], takes_turns=False),
    ],
    "cpu": [
        Part("gemm-cpu.jsonl", 0, [
            bench("matmul", "cpu_blocked", "torch", "--device cpu --shape 1024 --repeat 30"),
        ]),
        Part("ops-cpu.jsonl", 0, [
            bench(op, "", "torch", "--device cpu --suite cpu --repeat 12")
            for op in ("add", "rms_norm", "softmax")
        ]),
    ],
}
"""The parts of a group run side by side, and fit the memory of an H100 together."""
# fmt: on
