"""Is a model with published weights as right under `accelerate` as it is eagerly? Needs
transformers. Writes one line of JSON.

    python benchmarks/models/fidelity.py HuggingFaceTB/SmolLM2-135M --out results/fidelity.ndjson

Both ways run in bf16. Their logits and gradients are compared with those of the same weights in
float64. Then each is trained with AdamW on the same batches, and so is a float32 copy, which shows
how far rounding alone moves a loss curve. An encoder is trained to fill in masked tokens, with a
new head if none was published. Dropout is off. Nothing is timed.
"""

import argparse
import copy
import hashlib
import json
import sys
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

import speedtrap
from speedtrap.timing import card_lock
from speedtrap.workflows.machine import describe

LEARNING_RATE = 1e-4
MASKED_SHARE = 0.15
Batch = dict[str, Tensor]


def load(given: argparse.Namespace, text: str) -> tuple[Any, Tensor, int | None]:
    """The model in bf16, the text's tokens, and for an encoder the token that masks."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(given.model)
    config = transformers.AutoConfig.from_pretrained(given.model)
    config.num_hidden_layers = given.layers or config.num_hidden_layers
    masks = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
    kind = transformers.AutoModelForMaskedLM if masks else transformers.AutoModelForCausalLM
    torch.manual_seed(0)
    model = kind.from_pretrained(given.model, config=config, dtype=torch.bfloat16).eval()
    ids = tokenizer(text, add_special_tokens=False, verbose=False).input_ids
    ids = torch.tensor([tokenizer.mask_token_id] * masks + ids)
    if given.cut_vocabulary:
        kept, ids = ids.unique(return_inverse=True)
        rows = {
            name: x[kept] for name, x in model.named_parameters() if len(x) == config.vocab_size
        }
        model.resize_token_embeddings(len(kept))
        model.load_state_dict(rows, strict=False)
    return model, ids[masks:], int(ids[0]) if masks else None


def batches(ids: Tensor, mask: int | None, given: argparse.Namespace, device: str) -> list[Batch]:
    draw = torch.Generator().manual_seed(1)
    starts = torch.randint(len(ids) - given.tokens, (given.steps, given.batch, 1), generator=draw)
    inputs = labels = ids[starts + torch.arange(given.tokens)]
    if mask is not None:
        hidden = torch.rand(inputs.shape, generator=draw) < MASKED_SHARE
        inputs, labels = inputs.masked_fill(hidden, mask), labels.masked_fill(~hidden, -100)
    pairs = zip(inputs.to(device), labels.to(device), strict=True)
    return [{"input_ids": x, "labels": y} for x, y in pairs]


def loss_of(model: Any, batch: Batch) -> Tensor:
    """transformers leaves an encoder's loss in bf16, which has too few digits for a curve."""
    output = model(**batch)
    if output.loss.dtype != torch.bfloat16:
        return output.loss
    return torch.nn.functional.cross_entropy(output.logits.float().mT, batch["labels"])


def logits_and_gradients(model: Any, batch: Batch) -> dict[str, Tensor]:
    with torch.no_grad():  # This takes other kernels than training does.
        logits = model(batch["input_ids"]).logits
    loss_of(model, batch).backward()
    gradients = torch.cat([x.grad.flatten() for x in model.parameters() if x.grad is not None])
    model.zero_grad()
    return {"logits": logits, "gradients": gradients}


def errors(models: dict[str, Any], exact: Any, some: list[Batch]) -> dict[str, dict[str, float]]:
    """For each way, the root of the summed squared errors over that of the squared values."""
    squares = {way: {"logits": 0.0, "gradients": 0.0} for way in models}
    sizes = {"logits": 0.0, "gradients": 0.0}
    for batch in some:
        right = logits_and_gradients(exact, batch)
        for name, x in right.items():
            sizes[name] += float(x.square().sum())
        for way, model in models.items():
            for name, x in logits_and_gradients(model, batch).items():
                squares[way][name] += float((x - right[name]).square().sum())
    return {way: {it: (squares[way][it] / sizes[it]) ** 0.5 for it in sizes} for way in models}


def train(model: Any, all_batches: list[Batch]) -> list[float]:
    """The optimiser keeps float32 weights, since bf16 would round most of its updates away."""
    pairs = [(x, x.detach().float().clone()) for x in model.parameters()]
    optimiser, losses = torch.optim.AdamW([it for _, it in pairs], LEARNING_RATE, fused=True), []
    for batch in all_batches:
        (loss := loss_of(model, batch)).backward()
        losses.append(loss.detach())
        for x, wide in pairs:
            x.grad, wide.grad = None, None if x.grad is None else x.grad.float()
        optimiser.step()
        with torch.no_grad():
            for x, wide in pairs:
                x.copy_(wide)
    return [round(it, 5) for it in torch.stack(losses).tolist()]


def measure(given: argparse.Namespace) -> dict[str, Any]:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    text = "\n".join(it.read_text(encoding="utf-8") for it in given.text)
    eager, ids, mask = load(given, text)
    eager, reports = eager.to(device), []
    ours = speedtrap.accelerate(copy.deepcopy(eager), report=reports.append)
    models, all_batches = {"eager": eager, "accelerate": ours}, batches(ids, mask, given, device)
    found = errors(models, copy.deepcopy(eager).double(), all_batches[:8])
    models["float32"] = copy.deepcopy(eager).float()
    machine = describe(device)
    machine["versions"]["transformers"] = transformers.__version__
    return {
        "version": 1,
        "model": given.model,
        "created": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        "class": type(eager).__name__,
        "layers": eager.config.num_hidden_layers,
        "all_layers": given.layers is None,
        "vocabulary": eager.config.vocab_size,
        "batch": given.batch,
        "tokens": given.tokens,
        "text_sha256": hashlib.sha256(text.encode()).hexdigest(),
        "learning_rate": LEARNING_RATE,
        "ops": sorted(reports[0].ops),
        "errors": found,
        "losses": {way: train(model, all_batches) for way, model in models.items()},
        "machine": machine,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    docs = sorted(Path(__file__).parents[2].glob("docs/*.md"))
    parser.add_argument("model", help="A name on the Hugging Face Hub, or a folder.")
    parser.add_argument("--out", type=Path, help="Append to this file. Default: print.")
    parser.add_argument("--text", type=Path, nargs="+", default=docs, help="Default: our docs.")
    parser.add_argument("--layers", type=int, help="Keep only the first few.")
    parser.add_argument("--cut-vocabulary", action="store_true", help="To the text's tokens.")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--tokens", type=int, default=256)
    options = parser.parse_args()
    with card_lock.shared():
        line = json.dumps(measure(options))
    with open(options.out or sys.stdout.fileno(), "a") as file:
        print(line, file=file)
