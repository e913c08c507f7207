"""How long a model waits for kernels to be built: `accelerate` on one Llama-3-8B layer with an
empty cache, then prompts of 20 lengths. Needs transformers. Prints one JSON object.

    python benchmarks/first_calls.py > results/published/first-calls.json
"""

import json
import os
import random
import tempfile
from time import perf_counter

import torch
from transformers import LlamaConfig, LlamaModel

import speedtrap

SIZES = {"hidden_size": 4096, "intermediate_size": 14336, "vocab_size": 256}
HEADS = {"num_attention_heads": 32, "num_key_value_heads": 8}


def seconds(function, *arguments):
    started = perf_counter()
    function(*arguments)
    torch.cuda.synchronize()
    return perf_counter() - started


if __name__ == "__main__":
    with torch.device("cuda"):
        model = LlamaModel(LlamaConfig(num_hidden_layers=1, **SIZES, **HEADS)).bfloat16().eval()
    lengths = [*random.Random(0).sample(range(2, 1500), 14), 1, 7, 24, 60, 130, 1500]
    prompts = [torch.randint(256, (1, it), device="cuda") for it in lengths]
    with tempfile.TemporaryDirectory() as cache, torch.no_grad():
        os.environ["SPEEDTRAP_CACHE"] = cache
        # This also loads PyTorch's own kernels, whose wait is not ours.
        plain = [seconds(model, prompt) for prompt in prompts]
        setup = seconds(speedtrap.accelerate, model)
        times = [seconds(model, prompt) for prompt in prompts]
    record = {
        "version": 1,
        "total_s": setup + sum(times),
        "accelerate_s": setup,
        "first_prompt_s": times[0],
        "longest_later_prompt_s": max(times[1:]),
        "longest_later_prompt_of_pytorch_s": max(plain[1:]),
        "lengths": lengths,
        "cores": len(os.sched_getaffinity(0)),
        "card": torch.cuda.get_device_name(),
        "torch": torch.__version__,
    }
    print(json.dumps(record))
