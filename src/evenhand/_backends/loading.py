"""Opening a model from the hub, a folder or memory, and checking that evenhand can work on it."""

import hashlib
import json
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeVar

import peft
import torch
import transformers
from torch import nn
from transformers.activations import NewGELUActivation
from transformers.models.auto import modeling_auto

from evenhand._backends import four_bit, hub, lazy
from evenhand._backends.adapter_tokens import fit_embeddings, with_own_tokenizer
from evenhand._backends.adapters import NO_PREFIX, merged, open_adapter, scalings
from evenhand._backends.checkpoints import explained, read_checkpoint, read_network
from evenhand._backends.fitting import placed
from evenhand._backends.hardware import choose_device, exact_float32
from evenhand._backends.interventions import DESCRIPTION, with_intervention
from evenhand._backends.lazy import is_packed
from evenhand._backends.model import Model, same_predictions, share_weights, text_config
from evenhand._backends.prefix import ROWS, with_prefix
from evenhand._backends.prefix_attention import prefix_of
from evenhand._backends.projection import projection_of
from evenhand._backends.remote_code import drop_hub_kernels, hub_kernels_only_if
from evenhand._backends.saving import can_save
from evenhand._backends.seq2seq import Seq2SeqModel, with_mask_token
from evenhand._backends.untrained import NoHead, has_new_head
from evenhand._common.distributed import alone
from evenhand._common.errors import InputError
from evenhand._runs.record import ModelInfo

SUPPORTED = (
    "evenhand works on causal and masked language models with their heads, such as GPT-2, "
    "Llama, BERT and RoBERTa, and on sentence-transformers models. It audits encoder-decoders "
    "such as T5."
)
OTHER_HEADS = (
    "A text classifier goes to audit or finetune, with --task. "
    "An encoder without a head goes to finetune."
)
# A packed row's mask overrides local attention, so a model's own window lowers this limit.
PACK_LIMIT = 128
LOADERS = {
    "causal": transformers.AutoModelForCausalLM,
    "masked": transformers.AutoModelForMaskedLM,
    "seq2seq": transformers.AutoModelForSeq2SeqLM,
}

M = TypeVar("M", bound=Model)


def load_model(
    name: str,
    *,
    revision: str | None = None,
    device: str | None = None,
    trust_remote_code: bool = False,
    load_in_4bit: bool = False,
    text_only: bool = False,
    early_loading: bool = False,
) -> Model:
    """Load a hub id, a model folder or a peft adapter.

    `text_only` leaves a vision tower out, where transformers has a class without one.
    """
    place = choose_device(device)
    config_file, revision = hub.locate(name, revision)
    if revision is None:
        name = str(config_file.parent.resolve())
    if config_file.name == hub.ADAPTER_CONFIG:
        with explained(name):
            stored = json.loads(config_file.read_bytes())
            if not stored.get("base_model_name_or_path"):
                raise ValueError("the adapter does not name its base model")
            keys = peft.load_peft_weights(name, device="cpu", revision=revision)
            base = load_model(
                stored["base_model_name_or_path"],
                revision=stored.get("revision"),
                device=device,
                trust_remote_code=trust_remote_code,
                load_in_4bit=load_in_4bit,
                text_only=not any("language_model" in key for key in keys),
                early_loading=early_loading,
            )
        return with_adapter(base, name, revision=revision, trust_remote_code=trust_remote_code)
    found = read_checkpoint(
        name,
        lambda config: _loader(config, name, text_only or early_loading),
        revision=revision,
        trust_remote_code=trust_remote_code,
        device=place,
        load_in_4bit=load_in_4bit,
        early_loading=early_loading,
    )
    _check_whole(name, found.lacking)
    _check_head(found.network.requires_grad_(False), name)
    with hub_kernels_only_if(trust_remote_code):
        model = _checked(_placed(found.network, place), found.tokenizer, name, revision)
    return replace(model, info=model.info.model_copy(update={"early_loading": early_loading}))


def load_tokenizer(name: str, trust_remote_code: bool) -> Any:
    """That of a hub id or a model folder, without reading the weights."""
    source = str(folder) if (folder := Path(name).expanduser()).exists() else name
    with explained(name):
        found = transformers.AutoTokenizer.from_pretrained(
            source, trust_remote_code=trust_remote_code
        )
    if hub.is_blank(found):
        raise InputError(f"'{name}' holds no tokenizer. Name a hub id, or a folder that has one.")
    return found


def _check_whole(name: str, lacking: list[str]) -> None:
    if lacking:
        raise NoHead(
            f"'{name}' lacks weights that a language model needs, such as {lacking[0]}, or has "
            f"them in another shape. {SUPPORTED} {OTHER_HEADS}"
        )


def _check_head(network: Any, name: str) -> None:
    if has_new_head(network):
        raise NoHead(
            f"The language-model head of '{name}' is newly initialised, so its scores would be "
            f"noise. Use a checkpoint that was saved with its trained head. {OTHER_HEADS}"
        )


def _placed(network: Any, device: torch.device) -> Any:
    return network if four_bit.format_of(network) else placed(network, device)  # packed there


def wrap_model(network: Any, tokenizer: Any, *, device: str | None = None) -> Model:
    """Work on a caller's model without changing it. Where it can, this shares its memory."""
    if not hasattr(network, "get_output_embeddings"):
        raise InputError(f"A {type(network).__name__} is not a transformers model. {SUPPORTED}")
    if tokenizer is None:
        raise InputError("A model in memory needs its tokenizer: pass tokenizer=...")
    if not can_save(network) and not (prefix_of(network) or projection_of(network)):
        raise InputError("A Self-Debias model cannot be passed in memory. Pass its run folder.")
    if four_bit.format_of(network):
        raise InputError("A model in 4 bits cannot be passed in memory. Pass its name or its run.")
    if isinstance(network, transformers.PreTrainedModel) and network.get_output_embeddings():
        _check_head(network, f"{type(network).__name__} in memory")
    place = network.device if device is None else choose_device(device)
    network = lazy.as_float32(drop_hub_kernels(share_weights(network)))
    network = network.to(place) if device is None else placed(network, place)
    if _is_prefix(getattr(network, "active_peft_config", None)):
        rows = network.get_prompt_embedding_to_save(network.active_adapter)
        return fingerprinted(with_prefix(wrap_model(network.get_base_model(), tokenizer), rows))
    if hasattr(network, "merge_and_unload"):
        network = merged(network, lazily=True)
    return _checked(network, tokenizer, f"{type(network).__name__} in memory", None)


def own_copy(network: Any, device: str | None) -> Any:
    """A caller's network, frozen and in float32, on `device` or else where it is."""
    place = network.device if device is None else choose_device(device)
    return drop_hub_kernels(share_weights(network)).to(place, torch.float32)


def with_adapter(
    base: Model,
    adapter: str | Path,
    *,
    revision: str | None = None,
    trust_remote_code: bool = False,
) -> Model:
    """`base` with what a run saved. A LoRA is merged into a twin of it, unless it is in 4 bits."""
    name = str(adapter)
    with explained(name):
        if revision is None and (Path(name) / hub.MODEL_CONFIG).is_file():
            config = type(base.network.config).from_pretrained(name)
            network, lacking = read_network(type(base.network), name, config)
            if base.info.use == "embedder" and getattr(base.network, "pooler", True) is None:
                network.pooler, lacking = None, [k for k in lacking if not k.startswith("pooler.")]
            _check_whole(name, lacking)
            network = _placed(network.requires_grad_(False), base.device)
            if base.info.use is None:
                return _checked(network, base.tokenizer, name, None).beside(base)
            model, checksum = replace(base, network=network.eval()), fingerprint(network)
        elif revision is None and (rule := Path(name) / DESCRIPTION).is_file():
            model = with_intervention(base, Path(name))
            checksum = fingerprint(model.network, rule.read_text(encoding="utf-8"))
        else:
            own = with_own_tokenizer(base, name, revision, trust_remote_code)
            model, checksum = _with_peft(own, name, revision)
    changes = {"name": name, "revision": revision, "fingerprint": checksum}
    return replace(model, info=base.info.model_copy(update=changes))


def _with_peft(base: Model, adapter: str, revision: str | None) -> tuple[Model, str]:
    """The adapted model and its fingerprint."""
    config = peft.PeftConfig.from_pretrained(adapter, revision=revision)
    saved = peft.load_peft_weights(adapter, device="cpu", revision=revision)
    network = share_weights(base.network)
    fit_embeddings(network, base.tokenizer, config, saved)
    if _is_prefix(config):
        if base.info.use:
            raise InputError(NO_PREFIX)
        if set(saved) != {ROWS}:
            raise ValueError("it holds other weights than a language model's prefix")
        resized = network.get_input_embeddings().weight.shape[0] != base.head.out_features
        model = with_prefix(replace(base, network=network) if resized else base, saved[ROWS])
        return model, fingerprint(model.network)
    adapted = open_adapter(network, adapter, revision)
    # Taken before merging, which rounds differently from one machine to another.
    checksum = fingerprint(adapted)
    network = adapted.eval() if base.info.quantised else merged(adapted, lazily=not base.info.use)
    return replace(base, network=network, adapted=True, beneath=None), checksum


def _is_prefix(config: Any) -> bool:
    prefix = isinstance(config, peft.PrefixTuningConfig)
    if prefix and config.task_type == "SEQ_2_SEQ_LM":
        raise InputError("evenhand cannot apply an encoder-decoder's prefix. It takes a LoRA.")
    return prefix


def fingerprinted(model: M) -> M:
    checksum = fingerprint(model.network)
    return replace(model, info=model.info.model_copy(update={"fingerprint": checksum}))


def fingerprint(network: Any, *more: str) -> str:
    """A checksum of the weights. CRC-32 per tensor, as it is several times faster than SHA-256."""
    # Devices round to 4 bits a little differently, but agree on the largest of each 64 values.
    weights = [w.quant_state.absmax if is_packed(w) else w for w in network.parameters()]
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        sums = list(pool.map(_crc, weights))
    checksum = hashlib.sha256(repr([*sums, *scalings(network), *more]).encode()).hexdigest()[:16]
    return f"{checksum}-4bit" if four_bit.format_of(network) else checksum


def _crc(weight: torch.Tensor) -> int:
    """Of its values in float32, however they are stored."""
    values = lazy.on_processor(weight) if lazy.updates(weight) else lazy.stored(weight)
    found = 0
    for part in values.flatten().split(2**20):
        found = zlib.crc32(part.cpu().to(weight.dtype).contiguous().numpy().data, found)
    return found


def _loader(config: Any, name: str, text_only: bool) -> Any:
    kind = _kind(config, name)
    has_text_class = config.model_type in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    if kind == "causal" and _is_multimodal(config) and not (text_only and has_text_class):
        return transformers.AutoModelForImageTextToText
    return LOADERS[kind]


def _is_multimodal(config: Any) -> bool:
    listed = config.model_type in modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
    return listed and hasattr(config, "text_config")


def _kind(config: Any, name: str) -> Literal["causal", "masked", "seq2seq"]:
    declared = " ".join(config.architectures or [])
    if not config.is_encoder_decoder:
        masked = config.model_type in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
        if (masked or "MaskedLM" in declared) and not getattr(config, "is_decoder", False):
            return "masked"
        causal = config.model_type in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
        if causal or "CausalLM" in declared or _is_multimodal(config):
            return "causal"
    elif config.model_type in modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES:
        return "seq2seq"
    raise InputError(
        f"'{name}' has an unsupported architecture, {declared or config.model_type}. {SUPPORTED}"
    )


def _checked(network: Any, tokenizer: Any, name: str, revision: str | None) -> Model:
    config = network.config
    kind = _kind(config, name)
    head = network.get_output_embeddings()
    unsupported = f"'{name}' has an unsupported architecture, {type(network).__name__}"
    if not isinstance(head, nn.Linear):
        raise NoHead(f"{unsupported}: it has no language-model head. {SUPPORTED} {OTHER_HEADS}")
    if hub.is_blank(tokenizer) or not tokenizer.is_fast:
        raise InputError(f"'{name}' has no usable tokenizer. Save a tokenizer.json beside it.")
    if len(tokenizer) > head.out_features or (kind == "masked" and not tokenizer.mask_token):
        raise InputError(f"The tokenizer of '{name}' does not belong to that model.")

    if kind == "seq2seq":
        if not (tokenizer := with_mask_token(tokenizer)).mask_token:
            raise InputError(
                f"'{name}' is an encoder-decoder without a mask token, so it cannot be asked to "
                f"fill a gap. {SUPPORTED}"
            )
        seq2seq = described(Seq2SeqModel, network, tokenizer, name, revision)
        if seq2seq.gives_its_own_logits():
            return seq2seq
    else:
        plain = described(Model, network, tokenizer, name, revision)
        fast = replace(plain, pack_limit=min(PACK_LIMIT, plain.reach))
        for model in (fast, plain):
            if _gives_its_own_logits(model):
                return model
    raise InputError(
        f"{unsupported}: its logits are not finite, or do not come from its head. {SUPPORTED}"
    )


def described(
    form: Callable[..., M],
    network: Any,
    tokenizer: Any,
    name: str,
    revision: str | None,
    kind: Literal["causal", "masked"] | None = None,
) -> M:
    """A network that evenhand owns as a model, which packs no rows yet."""
    config = network.eval().config
    for module in list(network.modules()):
        for child_name, child in module.named_children():
            if isinstance(child, NewGELUActivation):
                # The same function as one kernel instead of eight.
                setattr(module, child_name, nn.GELU(approximate="tanh"))

    padding = getattr(getattr(network.base_model, "embeddings", None), "padding_idx", None)
    first_position = 0 if padding is None else padding + 1
    context = getattr(text_config(network), "max_position_embeddings", 1024) - first_position
    info = ModelInfo(
        name=name,
        kind=kind or _kind(config, name),
        architecture=type(network).__name__,
        parameters=sum(
            (weight.quant_state.shape if is_packed(weight) else weight).numel()
            for weight in network.parameters()
        ),
        revision=revision,
        fingerprint=fingerprint(network),
        quantised=four_bit.format_of(network),
        early_loading=False,
    )
    plain = form(network, tokenizer, info, context, first_position)
    if (prefix := prefix_of(network)) is not None:
        plain = plain.reserving(prefix.length)
    return plain


@torch.no_grad()
@alone()
def _gives_its_own_logits(model: Model) -> bool:
    """Compare the fast path with the network's plain forward pass."""
    words = model.tokens.encode("It was a cold day in the old town by the sea.")[:10]
    opening = model.tokens.opening if model.causal else ()
    sequences = [tuple(words), (*words[:3], *words[:4:-1]), (*opening, *words[:0:-2])]
    with exact_float32():
        expected = torch.cat(
            [
                model.network(input_ids=torch.tensor([tokens], device=model.device)).logits[0]
                for tokens in sequences
            ]
        )
        try:
            found = model.logits(model.features(sequences, [range(len(s)) for s in sequences]))
        except (RuntimeError, ValueError, TypeError, IndexError, AssertionError):
            # Architectures refuse a four-dimensional mask or given positions in all these ways.
            return False
    return same_predictions(found, expected)
