"""Has transformers build a model on the meta device, where weights have shapes but no memory."""

import copy
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers
from huggingface_hub import constants as hub

from speedtrap.core.errors import UsageError
from speedtrap.core.redaction import excerpt
from speedtrap.formats.model_shapes import Config

_AUTO_CLASSES = {  # The first that has the model applies.
    "AutoModelForCausalLM": "MODEL_FOR_CAUSAL_LM_MAPPING",
    "AutoModelForImageTextToText": "MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING",
    "AutoModelForSeq2SeqLM": "MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING",
    "AutoModelForMaskedLM": "MODEL_FOR_MASKED_LM_MAPPING",
    "AutoModel": "MODEL_MAPPING",
}
_NO_BEARING_ON_SHAPES = ("auto_map", "quantization_config", "dtype", "torch_dtype")


@contextmanager
def _offline_and_quiet() -> Iterator[None]:
    """A config can name a repository, which transformers would look up."""
    offline, verbosity = hub.HF_HUB_OFFLINE, transformers.logging.get_verbosity()
    hub.HF_HUB_OFFLINE = True
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        hub.HF_HUB_OFFLINE = offline
        transformers.logging.set_verbosity(verbosity)


def _build(values: Config) -> Any:
    values = {key: it for key, it in values.items() if key not in _NO_BEARING_ON_SHAPES}
    whole = transformers.CONFIG_MAPPING[values["model_type"]].from_dict(copy.deepcopy(values))
    text = whole if whole.is_encoder_decoder else whole.get_text_config(decoder=True)
    for config in (text, whole):
        for auto, mapping in _AUTO_CLASSES.items():
            if type(config) in getattr(transformers, mapping):
                with torch.device("meta"):
                    return getattr(transformers, auto).from_config(
                        config, attn_implementation="eager", trust_remote_code=False
                    )
    raise UsageError("it has no model of that type")


def build(whole: Config, text: Config) -> Any:
    """The text model, if there are several parts. No code that a config names is run."""
    kind = text.get("model_type") or whole["model_type"]
    version = f"transformers {transformers.__version__}"
    known = [it for it in (whole, text) if str(it.get("model_type")) in transformers.CONFIG_MAPPING]
    if not known:
        raise UsageError(f"{version} does not know the model type {kind!r}")
    try:
        with _offline_and_quiet():
            return _build(known[0])
    except Exception as error:  # Each model checks its config in its own way.
        reason = " ".join(f"{type(error).__name__}: {error}".split())
        raise UsageError(excerpt(f"{version} cannot build it: {reason}")) from None
