"""A text classifier as a `Model`: making, running, saving and opening one."""

import copy
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from safetensors.torch import load_file, save
from torch import Tensor

from evenhand._backends import hub
from evenhand._backends.adapters import merged
from evenhand._backends.checkpoints import explained, quietly, read_checkpoint, read_network
from evenhand._backends.classifier import label_names, open_classifier
from evenhand._backends.hardware import CPU, choose_device, exact_float32, seeded
from evenhand._backends.loading import described, fingerprinted, own_copy
from evenhand._backends.model import Model, body_of, share_weights
from evenhand._backends.packing import by_length
from evenhand._backends.prefix_attention import NAME, Prefix, install, prefix_of
from evenhand._backends.remote_code import hub_kernels_only_if
from evenhand._backends.saving import save_model
from evenhand._backends.sharing import in_batches, spread
from evenhand._backends.untrained import NoHead, has_new_head
from evenhand._common.errors import InputError, RunError
from evenhand._data.columns import fold
from evenhand._data.examples import Texts

# With a prefix the weights lie one folder down, so that nothing loads them without it by accident.
PREFIX, WEIGHTS = "prefix.safetensors", "weights"
SCORED_AT_ONCE = 64


@dataclass(frozen=True)
class TaskModel(Model):
    """It has `states`, but no `features` or `logits` over a vocabulary."""

    untrained: bool = False  # it came with a newly initialised head, and can only be fine-tuned

    @property
    def use(self) -> str:
        return "classifier"

    @property
    def labels(self) -> list[str]:
        return [str(label) for _, label in sorted(self.network.config.id2label.items())]

    @property
    def length(self) -> int:
        """The tokens that it reads of a row."""
        return min(self.context, self.tokenizer.model_max_length)

    def respelt(self, labels: Sequence[str]) -> list[str] | None:
        """Its own labels as `labels` spell them, or None if they are other ones."""
        spellings = {fold(label): label for label in labels}
        same = sorted(map(fold, self.labels)) == sorted(spellings)
        return [spellings[fold(label)] for label in self.labels] if same else None

    def encode(self, rows: Sequence[Texts], *, cut: bool = True) -> Any:
        limit = {"truncation": True, "max_length": self.length} if cut else {}
        return self.tokenizer(*map(list, zip(*rows, strict=True)), verbose=False, **limit)

    def count_cut(self, rows: Sequence[Texts]) -> int:
        parts = (rows[start : start + 1024] for start in range(0, len(rows), 1024))
        encoded = (ids for part in parts for ids in self.encode(part, cut=False)["input_ids"])
        return sum(len(ids) > self.length for ids in encoded)

    def label_logits(self, rows: Sequence[Texts]) -> Tensor:
        """[rows, labels]. Rows of about one length run together, to save padding."""
        encoded = self.encode(rows)
        sizes = [len(ids) for ids in encoded["input_ids"]]

        def run(part: slice) -> Tensor:
            return self._label_logits({name: values[part] for name, values in encoded.items()})

        return torch.cat(spread(self.network, sizes, run))

    def _label_logits(self, encoded: dict[str, Any]) -> Tensor:
        lengths = [len(ids) for ids in encoded["input_ids"]]
        passes = by_length(lengths, self.device)
        found = []
        # One autocast for all the passes, so that each weight is rounded once.
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
            for numbers in passes:
                chosen = {name: [values[n] for n in numbers] for name, values in encoded.items()}
                inputs = self.tokenizer.pad(chosen, padding_side="right", return_tensors="pt")
                found.append(self.network(**inputs.to(self.device)).logits.float())
        order = torch.tensor([number for numbers in passes for number in numbers])
        return torch.cat(found)[order.argsort()]

    @torch.no_grad()
    def probabilities(self, rows: Sequence[Texts], title: str) -> dict[Texts, list[float]]:
        if self.untrained:
            raise NoHead(
                f"The head of '{self.info.name}' is newly initialised, so its labels are noise "
                "and say nothing of bias. Train it first, for example with evenhand finetune."
            )
        distinct = sorted(set(rows), key=lambda texts: (sum(map(len, texts)), texts))

        def score(part: slice) -> list[list[float]]:
            logits = self.label_logits(distinct[part])
            if not logits.isfinite().all():
                raise RunError(f"{self.info.name} gives scores that are not finite.")
            return logits.cpu().double().softmax(-1).tolist()

        found = in_batches(score, len(distinct), SCORED_AT_ONCE, title)
        return dict(zip(distinct, found, strict=True))


def is_classifier(source: Any) -> bool:
    """Whether a model in memory, or the one of this name, is a text classifier."""
    if not isinstance(source, str):
        inner = source.get_base_model() if isinstance(source, peft.PeftModel) else source
        return "ForSequenceClassification" in type(inner).__name__
    if (Path(source).expanduser() / PREFIX).is_file():
        return True
    if _inner_folder(source):
        raise NoHead(f"'{source}' is an encoder without a head. Give it one with finetune --task.")
    # Loading it will say what is wrong.
    with suppress(json.JSONDecodeError, UnicodeDecodeError, AttributeError):
        config = json.loads(hub.locate(source)[0].read_bytes())
        if config.get("task_type") == "SEQ_CLS":
            raise InputError(
                f"'{source}' is a classifier's peft adapter. Save it with its base as one model: "
                "merge_and_unload(), then save_pretrained()."
            )
        return "ForSequenceClassification" in str(config.get("architectures"))
    return False


def load_task_model(name: str, device: torch.device, trust_remote_code: bool) -> TaskModel:
    folder = Path(name).expanduser()
    if not (folder / PREFIX).is_file():
        found = open_classifier(name, trust_remote_code=trust_remote_code, padded=False)
        name = name if found.revision else str(folder.resolve())
        untrained = has_new_head(found.network)
        model = _task_model(found.network.to(device), found.tokenizer, name, found.revision)
        return replace(model, untrained=untrained)
    plain = load_task_model(str(folder / WEIGHTS), device, trust_remote_code)
    with explained(name):
        states = load_file(folder / PREFIX)[NAME]
    return _carrying(plain, states).named(str(folder.resolve()))


def wrap_task_model(network: Any, tokenizer: Any, *, device: str | None) -> TaskModel:
    """Work on a caller's classifier without changing it or its tokenizer."""
    if tokenizer is None:
        raise InputError("A model in memory needs its tokenizer: pass tokenizer=...")
    untrained = has_new_head(network)
    network = own_copy(network, device)
    if isinstance(network, peft.PeftModel):
        network = merged(network)
        untrained = has_new_head(network)
    name = f"{type(network).__name__} in memory"
    return replace(_task_model(network, copy.deepcopy(tokenizer), name, None), untrained=untrained)


def open_encoder(
    source: Any, tokenizer: Any = None, *, device: str | None, trust_remote_code: bool
) -> Model:
    """The body of a model that raised `NoHead`. It has `states`, and `for_labels` takes it."""
    if isinstance(source, tuple):
        source, tokenizer = source
    if isinstance(source, str | PathLike):
        network, tokenizer, name, revision, lacking = read_checkpoint(
            str(_inner_folder(str(source)) or source),
            lambda _: transformers.AutoModel,
            trust_remote_code=trust_remote_code,
        )
        if needed := [key for key in lacking if not key.startswith("pooler.")]:
            raise InputError(f"'{name}' lacks {needed[0]}, or has it in another shape.")
        if lacking:
            network.pooler = None  # `for_labels` makes one from the run's seed
        network = network.to(choose_device(device), torch.float32)
    else:
        network = own_copy(source, device)
        network = body_of(merged(network) if isinstance(network, peft.PeftModel) else network)
        name, revision = f"{type(source).__name__} in memory", None
    if hub.is_blank(tokenizer):
        raise InputError(f"'{name}' has no usable tokenizer. Save a tokenizer.json beside it.")
    return described(Model, network.requires_grad_(False), tokenizer, name, revision)


def _inner_folder(name: str) -> Path | None:
    """Where an early sentence-transformers folder keeps its encoder. Later ones have it on top."""
    folder = Path(name).expanduser()
    if (folder / "modules.json").is_file() and not (folder / hub.MODEL_CONFIG).is_file():
        return next((path.parent for path in folder.glob(f"0_*/{hub.MODEL_CONFIG}")), None)
    return None


def for_labels(
    start: Model, root: Model, labels: Sequence[str], length: int, seed: int
) -> TaskModel:
    """`start` with a head for `labels`: its own if it has that very one, or else a new one.

    A language model leaves out pretrained parts that a classifier uses, such as BERT's pooler.
    They come from the checkpoint of `root`, the model that `start` was made from.
    """
    tokenizer = copy.deepcopy(start.tokenizer)
    tokenizer.model_max_length = min(length, start.context)
    if isinstance(start, TaskModel) and (own := start.respelt(labels)):
        kept = start.twin(tokenizer=tokenizer, untrained=False)
        kept.network.config.update(label_names(own))
        return kept
    with seeded(CPU, seed), quietly(), hub_kernels_only_if(trusted=False):
        network = _new_network(root, labels)
    network.base_model.load_state_dict(start.network.base_model.state_dict(), False, assign=True)
    network.to(start.device)
    model = _task_model(network, tokenizer, start.info.name, start.info.revision)
    prefix = prefix_of(start.network)
    return model if prefix is None else _carrying(model, prefix().detach())


def free_head(model: Model, bf16: bool) -> Model:
    """Let the parts that only a classifier has train, whatever the adapter."""
    network = model.network
    inner = network.get_base_model() if isinstance(network, peft.PeftModel) else network
    body = {id(weight) for weight in body_of(inner).parameters()}
    for name, weight in inner.named_parameters():
        if (id(weight) not in body or ".pooler." in name) and not weight.requires_grad:
            weight.data = weight.data.clone()
            weight.requires_grad_(True)
    return replace(model, bf16=bf16)


def save_task_model(model: Model, folder: Path) -> None:
    """Write a whole checkpoint, with any LoRA merged in."""
    network = share_weights(model.network)
    if isinstance(network, peft.PeftModel):
        network = merged(network)
    if (prefix := prefix_of(network)) is not None:
        with torch.no_grad(), exact_float32():
            states = prefix().cpu().contiguous()
        folder.mkdir(parents=True, exist_ok=True)
        (folder / PREFIX).write_bytes(save({NAME: states}))
        delattr(body_of(network), NAME)
        del network.save_pretrained  # our refusal to lose the prefix
        folder = folder / WEIGHTS
    save_model(replace(model, network=network), folder)


def _new_network(root: Model, labels: Sequence[str]) -> Any:
    config = root.network.config.from_dict(root.network.config.to_dict())
    config.update(label_names(labels))
    config.problem_type = "single_label_classification"
    auto = transformers.AutoModelForSequenceClassification
    try:
        network = auto.from_config(config, dtype=torch.float32, trust_remote_code=False)
    except ValueError as error:
        raise InputError(
            f"transformers has no text classifier for {root.info.architecture}. Use another model."
        ) from error
    lacking = network.base_model.state_dict().keys() - root.network.base_model.state_dict().keys()
    if lacking and root.network.name_or_path:
        with suppress(OSError):  # a model in memory need have no checkpoint
            source = hub.unshadowed(root.network.name_or_path, root.info.revision)
            network, _ = read_network(type(network), source, config, revision=root.info.revision)
    return network


def _carrying(model: TaskModel, states: Tensor) -> TaskModel:
    install(model.network, Prefix(states, model.first_position).requires_grad_(False))
    return fingerprinted(model.reserving(len(states)))


def _task_model(network: Any, tokenizer: Any, name: str, revision: str | None) -> TaskModel:
    config = network.config
    if config.num_labels < 2 or config.problem_type not in (None, "single_label_classification"):
        raise InputError(
            f"'{name}' gives a number or several labels for a text. evenhand works on classifiers "
            "that choose one label of two or more."
        )
    if config.is_encoder_decoder:
        raise InputError(f"'{name}' is an encoder-decoder, which evenhand does not support.")
    if len(tokenizer) > network.get_input_embeddings().num_embeddings:
        raise InputError(f"The tokenizer of '{name}' has tokens that the model lacks.")
    if tokenizer.pad_token is None:
        if tokenizer.eos_token is None:
            raise InputError(f"'{name}' needs a tokenizer that has a padding token.")
        tokenizer.pad_token = tokenizer.eos_token
    model = described(TaskModel, network.requires_grad_(False), tokenizer, name, revision)
    if model.causal:  # it reads its answer at the last token that is not this one
        config.pad_token_id = model.config.pad_token_id = tokenizer.pad_token_id
    return model
