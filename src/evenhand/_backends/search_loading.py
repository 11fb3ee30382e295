"""Recognising an embedder or a reranker, and opening it through sentence-transformers.

That package takes seconds to import, so only a model that needs it does.
"""

import copy
import json
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import peft
import torch
from huggingface_hub import snapshot_download
from transformers.models.auto import modeling_auto

from evenhand._backends import hub
from evenhand._backends.adapters import merged
from evenhand._backends.checkpoints import explained, quietly
from evenhand._backends.hardware import choose_device
from evenhand._backends.loading import described, fingerprint, own_copy
from evenhand._backends.model import share_weights
from evenhand._backends.remote_code import hub_kernels_only_if
from evenhand._backends.search_model import SearchModel, around
from evenhand._backends.untrained import NoHead, has_new_head, was_read
from evenhand._common.errors import InputError

Use = Literal["embedder", "reranker"]
MODULES, SETTINGS = "modules.json", "config_sentence_transformers.json"
USES: dict[str, Use] = {"SentenceTransformer": "embedder", "CrossEncoder": "reranker"}
# What may follow the transformer. Each passes gradients on, and gives one result for a text.
FOLLOWING = {"Pooling", "Dense", "Normalize", "LayerNorm", "Dropout", "LogitScore"}
SUPPORTED = (
    "evenhand works on embedders that pool one transformer's output into one dense vector, and on "
    "cross-encoders that give one score."
)
# E5 and its descendants were trained with these, and say so in their cards alone.
CARD_PROMPTS = {"query": "query: ", "document": "passage: "}


def search_use(name: str, revision: str | None = None) -> Use | None:
    """What the files of a hub id or a folder declare it to be. None for any other model."""
    local = revision is None and hub.find(name, MODULES, None)
    config, revision = (None, None) if local else hub.locate(name, revision)
    if listed := hub.find(name, MODULES, revision):
        with explained(name):
            settings = hub.find(name, SETTINGS, revision)
            declared = json.loads(settings.read_bytes()).get("model_type") if settings else None
            kinds = [each["type"].rpartition(".")[2] for each in json.loads(listed.read_bytes())]
        return _use(name, declared or "SentenceTransformer", kinds)
    assert config is not None
    with suppress(ValueError, AttributeError, TypeError):  # loading it will say what is wrong
        stored = json.loads(config.read_bytes())
        labels = len(stored["id2label"]) if "id2label" in stored else stored.get("num_labels")
        if "ForSequenceClassification" in str(stored.get("architectures")) and labels == 1:
            return "reranker"
    return None


def is_search_object(source: object) -> bool:
    """Whether this is one of sentence-transformers' models, which its caller has imported."""
    base = sys.modules.get("sentence_transformers.base.model")
    return base is not None and isinstance(source, base.BaseModel)


def load_search_model(
    name: str,
    *,
    revision: str | None = None,
    device: str | None = None,
    trust_remote_code: bool = False,
) -> SearchModel:
    """Load the hub id or the folder of an embedder or a reranker."""
    place = choose_device(device)
    if (use := search_use(name, revision)) is None:
        raise InputError(f"'{name}' is neither an embedder nor a reranker. {SUPPORTED}")
    if revision is None and (folder := Path(name).expanduser()).exists():
        source = name = str(folder.resolve())
    else:
        revision = hub.locate(name, revision)[1]
        source = _unshadowed(name, revision)
    from sentence_transformers import CrossEncoder, SentenceTransformer

    form = SentenceTransformer if use == "embedder" else CrossEncoder
    options = {"dtype": torch.float32}
    with explained(name), hub_kernels_only_if(trust_remote_code), quietly():
        modules = form(
            source,
            revision=revision,
            device=str(place),
            trust_remote_code=trust_remote_code,
            model_kwargs=options,
            model_card_data=form.model_card_data_class(local_files_only=True),
        )
    network = modules[0].model
    lacking = [key for key, weight in network.named_parameters() if not was_read(weight)]
    if use == "embedder" and any(key.startswith("pooler.") for key in lacking):
        network.pooler = None  # it is not used, and would be another one at every loading
        lacking = [key for key in lacking if not key.startswith("pooler.")]
    if lacking:
        raise InputError(f"'{name}' lacks {lacking[0]}, so its scores would be noise.")
    _check_head(network, use, name)
    return _search_model(modules, network, use, name, revision)


def wrap_search_model(source: Any, *, device: str | None = None) -> SearchModel:
    """Work on a caller's SentenceTransformer or CrossEncoder without changing it."""
    name = f"{source.model_type} in memory"
    use = _use(name, source.model_type, [type(module).__name__ for module in source])
    if source.backend != "torch":
        raise InputError(f"The {name} runs on {source.backend}. Load it with backend='torch'.")
    _check_head(source[0].model, use, name)
    network = own_copy(source[0].model, device)
    if isinstance(network, peft.PeftModel):
        network = merged(network)
    modules = around(source, network)
    modules[0].processor = copy.deepcopy(modules[0].processor)
    for key, module in list(modules._modules.items())[1:]:
        modules._modules[key] = share_weights(module).to(network.device, torch.float32)
    return _search_model(modules, network, use, name, None)


def _use(name: str, declared: str, kinds: Sequence[str]) -> Use:
    """Refuse what has no single transformer to adapt, or no single vector to compare."""
    if declared not in USES:
        raise InputError(f"'{name}' is a {declared}, which evenhand cannot train. {SUPPORTED}")
    first, *rest = kinds or ["empty list of modules"]
    if odd := [first] * (first != "Transformer") + [each for each in rest if each not in FOLLOWING]:
        raise InputError(f"'{name}' has a {odd[0]}, which evenhand cannot train. {SUPPORTED}")
    if USES[declared] == "embedder" and "Pooling" not in rest:
        raise InputError(f"'{name}' has no pooling, so it gives no vector for a text. {SUPPORTED}")
    return USES[declared]


def _unshadowed(name: str, revision: str | None) -> str:
    if not Path(name).exists():
        return name
    return snapshot_download(name, revision=revision, ignore_patterns=["onnx/*", "openvino/*"])


def _check_head(network: Any, use: Use, name: str) -> None:
    if use == "reranker" and has_new_head(network):
        raise NoHead(
            f"The head of '{name}' is newly initialised, so its scores are noise and say nothing "
            "of bias. Train it first."
        )


def _search_model(
    modules: Any, network: Any, use: Use, name: str, revision: str | None
) -> SearchModel:
    tokenizer = modules.tokenizer
    if tokenizer is None or hub.is_blank(tokenizer) or not tokenizer.is_fast:
        raise InputError(f"'{name}' has no usable tokenizer. Save a tokenizer.json beside it.")
    if len(tokenizer) > network.get_input_embeddings().num_embeddings:
        raise InputError(f"The tokenizer of '{name}' has tokens that the model lacks.")
    if use == "reranker" and modules.num_labels != 1:
        raise InputError(
            f"'{name}' gives {modules.num_labels} labels for a pair of texts, so it is a "
            "classifier and no reranker. Audit its folder with --task."
        )
    modules.requires_grad_(False).eval()
    form = partial(SearchModel, modules=modules)
    model = described(form, network, tokenizer, name, revision, _direction(network.config))
    if hasattr(network.config, "max_position_embeddings"):
        # sentence-transformers forgets that RoBERTa's positions do not begin at 0.
        modules.max_seq_length = min(modules.max_seq_length, model.context)
    following = [fingerprint(module) for module in list(modules)[1:]]
    changes = {
        "use": use,
        "prompts": _prompts(modules) if use == "embedder" else None,
        "fingerprint": fingerprint(network, *following),
    }
    return replace(model, info=model.info.model_copy(update=changes))


def _direction(config: Any) -> Literal["causal", "masked"]:
    decoder = config.model_type in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    encoder = config.model_type in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
    return "causal" if decoder and not encoder else "masked"


def _prompts(modules: Any) -> dict[str, str]:
    """Those that the model declares, or else E5's if its card prescribes them."""
    own = modules.prompts
    card = modules._model_card_text or ""
    quoted = (re.search(f"[\"'`]{prompt}[\"'`]", card) for prompt in CARD_PROMPTS.values())
    if not any(own.values()) and all(quoted):
        return dict(CARD_PROMPTS)
    document = next(filter(None, map(own.get, ("document", "passage", "corpus"))), "")
    return {"query": own.get("query", ""), "document": document}
