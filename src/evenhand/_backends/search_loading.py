"""Opening an embedder or a reranker through sentence-transformers.

That package takes seconds to import, so only a model that needs it does.
"""

import copy
import re
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, cast

import peft
import torch
import transformers
from huggingface_hub import snapshot_download
from transformers.models.auto import modeling_auto

from evenhand._backends import four_bit, hub
from evenhand._backends.adapters import merge_injected, merged
from evenhand._backends.checkpoints import NEEDS_CODE, explained, quietly
from evenhand._backends.hardware import choose_device
from evenhand._backends.loading import described, fingerprint, own_copy, with_adapter
from evenhand._backends.model import share_weights
from evenhand._backends.own_files import Source
from evenhand._backends.remote_code import hub_kernels_only_if
from evenhand._backends.search_files import (
    MODULES,
    SUPPORTED,
    Use,
    checked_use,
    has_own_modules,
    search_use,
)
from evenhand._backends.search_model import SearchModel, around
from evenhand._backends.untrained import NoHead, has_new_head, was_read
from evenhand._common.errors import InputError

# E5 and its descendants were trained with these, and say so in their cards alone.
CARD_PROMPTS = {"query": "query: ", "document": "passage: "}


def is_search_object(source: object) -> bool:
    """Whether this is one of sentence-transformers' models, which its caller has imported."""
    base = sys.modules.get("sentence_transformers.base.model")
    return base is not None and isinstance(source, base.BaseModel)


def use_of_object(source: Any) -> Use:
    kinds = [type(module).__name__ for module in source]
    return checked_use(f"{source.model_type} in memory", source.model_type, kinds)


def load_search_model(
    name: str,
    *,
    revision: str | None = None,
    device: str | None = None,
    trust_remote_code: bool = False,
) -> SearchModel:
    """Load the hub id, the folder or the peft adapter of an embedder or a reranker."""
    place = choose_device(device)
    use = search_use(name, revision)
    files = Source.of(name, revision)
    revision = files.revision
    name = name if revision else str(files.folder.resolve())
    if use is None:
        raise InputError(f"'{name}' is neither an embedder nor a reranker. {SUPPORTED}")
    if not (files.whole or hub.holds(name, MODULES, revision)):
        config = files.settings(hub.ADAPTER_CONFIG)
        base = load_search_model(
            config["base_model_name_or_path"],
            revision=config.get("revision"),
            device=device,
            trust_remote_code=trust_remote_code,
        )
        adapted = with_adapter(base, name, revision=revision, trust_remote_code=trust_remote_code)
        return cast(SearchModel, adapted)
    from sentence_transformers import CrossEncoder, SentenceTransformer

    form = SentenceTransformer if use == "embedder" else CrossEncoder
    options: dict[str, Any] = {"dtype": torch.float32}
    stored = files.settings(hub.MODEL_CONFIG)
    if not trust_remote_code:
        known = stored.get("model_type") in transformers.CONFIG_MAPPING
        if ("auto_map" in stored and not known) or has_own_modules(name, revision):
            raise InputError(f"Cannot load '{name}': {NEEDS_CODE}")
        # Torch's own kernels, whatever the checkpoint wishes for.
        options |= {"use_kernels": False, "attn_implementation": None}
    with explained(name), hub_kernels_only_if(trust_remote_code), quietly():
        modules = form(
            _unshadowed(name, revision),
            revision=revision,
            device="cpu",  # a weight that moves may lose the mark of having been read
            trust_remote_code=trust_remote_code,
            model_kwargs=options,
            model_card_data=form.model_card_data_class(local_files_only=True),
        )
    network = modules[0].model
    if hub.ACTIVATION in stored:  # without it, an export would end in a sigmoid
        setattr(network.config, hub.ACTIVATION, stored[hub.ACTIVATION])
    lacking = [key for key, weight in network.named_parameters() if not was_read(weight)]
    if use == "embedder" and any(key.startswith("pooler.") for key in lacking):
        network.pooler = None  # it is not used, and would be another one at every loading
        lacking = [key for key in lacking if not key.startswith("pooler.")]
    if lacking and files.whole:
        raise InputError(f"'{name}' lacks {lacking[0]}, so its scores would be noise.")
    _check_head(network, use, name)
    modules.to(place)
    if files.whole:
        return _search_model(modules, network, use, name, revision)
    checksum = fingerprint(network)  # before merging, which rounds differently on each machine
    model = _search_model(modules, merge_injected(network), use, name, revision, checksum)
    return replace(model, adapted=True)


def wrap_search_model(source: Any, *, device: str | None = None) -> SearchModel:
    """Work on a caller's SentenceTransformer or CrossEncoder without changing it."""
    name, use = f"{source.model_type} in memory", use_of_object(source)
    if source.backend != "torch":
        raise InputError(f"The {name} runs on {source.backend}. Load it with backend='torch'.")
    _check_head(source[0].model, use, name)
    network = own_copy(source[0].model, device)
    network = merged(network) if isinstance(network, peft.PeftModel) else merge_injected(network)
    modules = around(source, network)
    modules[0].processor = copy.deepcopy(modules[0].processor)
    for key, module in list(modules._modules.items())[1:]:
        modules._modules[key] = share_weights(module).to(network.device, torch.float32)
    return _search_model(modules, network, use, name, None)


def _unshadowed(name: str, revision: str | None) -> str:
    if revision is None or not Path(name).exists():
        return name
    return snapshot_download(name, revision=revision, ignore_patterns=["onnx/*", "openvino/*"])


def _check_head(network: Any, use: Use, name: str) -> None:
    if use == "reranker" and has_new_head(network):
        raise NoHead(
            f"The head of '{name}' is newly initialised, so its scores are noise and say nothing "
            "of bias. Train it first."
        )


def _search_model(
    modules: Any, network: Any, use: Use, name: str, revision: str | None, checksum: str = ""
) -> SearchModel:
    tokenizer = modules.tokenizer
    if tokenizer is None or hub.is_blank(tokenizer) or not tokenizer.is_fast:
        raise InputError(f"'{name}' has no usable tokenizer. Save a tokenizer.json beside it.")
    if len(tokenizer) > network.get_input_embeddings().num_embeddings:
        raise InputError(f"The tokenizer of '{name}' has tokens that the model lacks.")
    if four_bit.format_of(network):
        raise InputError(f"'{name}' is held in 4 bits. Use it at full precision.")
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
    following = torch.nn.ModuleList(list(modules)[1:])
    changes = {
        "use": use,
        "prompts": _prompts(modules) if use == "embedder" else None,
        "fingerprint": fingerprint(following, checksum or model.info.fingerprint),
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
