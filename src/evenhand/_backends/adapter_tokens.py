"""What a peft adapter changes beside its base's layers: tokenizer, chat template, embeddings."""

import copy
import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
import transformers
from torch import Tensor

from evenhand._backends import hub
from evenhand._backends.model import Model

SETTINGS, TEMPLATE = "tokenizer_config.json", "chat_template.jinja"
VOCABULARIES = ("tokenizer.json", "tokenizer.model", "vocab.json", "vocab.txt", "spiece.model")


def with_own_tokenizer(
    base: Model, adapter: str, revision: str | None, trust_remote_code: bool
) -> Model:
    """`base` with the adapter's tokenizer and chat template, where it brings them."""
    if any(hub.find(adapter, name, revision) for name in VOCABULARIES):
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            hub.unshadowed(adapter, revision),
            config=base.network.config,
            revision=revision,
            trust_remote_code=trust_remote_code,
        )
        if hub.is_blank(tokenizer) or not tokenizer.is_fast:
            raise ValueError("its tokenizer is not usable. Save a tokenizer.json beside it.")
        if base.info.use:  # its modules read through the tokenizer that they came with
            if tokenizer.get_vocab() != base.tokenizer.get_vocab():
                raise ValueError("it has other tokens. Save it with sentence-transformers.")
            return base
        tokenizer.chat_template = tokenizer.chat_template or base.tokenizer.chat_template
        return replace(base, tokenizer=tokenizer)

    settings = (
        json.loads(path.read_bytes()) if (path := hub.find(adapter, SETTINGS, revision)) else {}
    )
    added = {token["content"] for token in settings.get("added_tokens_decoder", {}).values()}
    if added and not added <= base.tokenizer.get_vocab().keys():
        raise ValueError("it adds tokens but has no tokenizer.json. Save its tokenizer beside it.")
    path = hub.find(adapter, TEMPLATE, revision)
    if not (template := path.read_text("utf-8") if path else settings.get("chat_template")):
        return base
    tokenizer = copy.deepcopy(base.tokenizer)
    tokenizer.chat_template = (
        template if isinstance(template, str) else {t["name"]: t["template"] for t in template}
    )
    return replace(base, tokenizer=tokenizer)


@torch.no_grad()
def fit_embeddings(network: Any, tokenizer: Any, config: Any, saved: Mapping[str, Tensor]) -> None:
    """Give `network` as many embeddings as the adapter was trained with."""
    rows = network.get_input_embeddings().num_embeddings
    stored = _stored_rows(network, saved)
    if stored is not None and stored < len(tokenizer):
        raise ValueError(f"its tokenizer has {len(tokenizer):,} tokens and its weights {stored:,}.")
    listed = getattr(config, "trainable_token_indices", None) or getattr(
        config, "token_indices", []
    )
    trained = set().union(*listed.values()) if isinstance(listed, dict) else set(listed)
    if stored is None:
        # Padding is never read, so it needs no embedding of its own.
        if lost := set(range(rows, len(tokenizer))) - trained - {tokenizer.pad_token_id}:
            raise ValueError(
                f"it adds the token {tokenizer.convert_ids_to_tokens(min(lost))} but holds no "
                "embedding for it. Save it again with save_embedding_layers=True."
            )
        stored = max(rows, len(tokenizer), max(trained, default=0) + 1)
    if stored == rows:
        return
    with torch.random.fork_rng(devices=[]):
        network.resize_token_embeddings(stored, mean_resizing=False)
    # A row that the adapter does not fill must be the same at every loading.
    for layer in network.get_input_embeddings(), network.get_output_embeddings():
        for weight in layer.parameters():
            weight[rows:] = weight[:rows].mean(0)
    network.requires_grad_(False)


def _stored_rows(network: Any, saved: Mapping[str, Tensor]) -> int | None:
    words = network.get_input_embeddings()
    name = next(name for name, module in network.named_modules() if module is words)
    layers = [name]
    if (head := network.get_output_embeddings()) is not None and head.weight is words.weight:
        layers += [name for name, module in network.named_modules() if module is head]
    inner = ("", ".base_layer", ".token_adapter.base_layer")
    endings = tuple(f".{layer}{part}.weight" for layer in layers for part in inner)
    return next((len(weight) for key, weight in saved.items() if key.endswith(endings)), None)
