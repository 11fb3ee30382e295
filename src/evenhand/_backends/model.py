"""A language model as a body that gives features and a linear head that turns them into logits."""

import copy
import hashlib
import json
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from itertools import accumulate
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from evenhand._backends import fsdp
from evenhand._backends.lazy import is_packed
from evenhand._backends.packing import Ids, Layout, packed, padded
from evenhand._backends.sharing import spread
from evenhand._backends.tokenization import Tokenization
from evenhand._common import distributed
from evenhand._common.files import cache_folder, write_text
from evenhand._runs.record import ModelInfo

# Attention over a packed row costs its width squared, so rows stay narrow.
ROW_WIDTH = 208


@dataclass(frozen=True)
class Model:
    network: Any  # a transformers model that evenhand owns, in float32 and eval mode
    tokenizer: Any
    info: ModelInfo
    context: int  # the most tokens of text it reads at once
    first_position: int = 0  # RoBERTa counts positions from its padding id plus one
    pack_limit: int = 0  # the longest sequence that may share a row; 0 if none may
    bf16: bool = False  # run the body's matrix products in bfloat16
    adapted: bool = False  # its weights include a merged adapter
    reserved: int = 0  # positions kept from the text: for a prefix or prompt, or to match one
    beneath: "Model | None" = None  # the model that differs from this one by its prefix alone

    @property
    def kind(self) -> str:
        return self.info.kind

    @property
    def config(self) -> Any:
        """That of the text part, which a multimodal model keeps within its own."""
        return text_config(self.network)

    @property
    def use(self) -> str:
        """What decides which benchmarks can score it."""
        return self.kind

    @property
    def causal(self) -> bool:
        return self.kind == "causal"

    @property
    def full_context(self) -> int:
        return self.context + self.reserved

    @property
    def reach(self) -> int:
        """The longest sequence in which every layer lets each token see all before it."""
        keys = ("sliding_window", "window_size", "attention_chunk_size")
        windows = [getattr(self.config, key, None) for key in keys]
        return min(filter(None, [self.context, *windows]))

    @property
    def trainable(self) -> bool:
        """Whether its weights may change, which `info.fingerprint` does not follow."""
        return any(weight.requires_grad for weight in self.network.parameters())

    @property
    def head(self) -> nn.Linear:
        return self.network.get_output_embeddings()

    @property
    def device(self) -> torch.device:
        return self.network.get_input_embeddings().weight.device

    @cached_property
    def tokens(self) -> Tokenization:
        return Tokenization(self.tokenizer, causal=self.causal)

    @property
    def start_id(self) -> int:
        return self.tokens.start_id

    @property
    def pad_id(self) -> int:
        pad = self.tokenizer.pad_token_id
        return self.start_id if pad is None else pad

    def twin(self, **changes: Any) -> Self:
        """A model whose modules can be changed without changing this one's."""
        return replace(self, network=share_weights(self.network), **changes)

    def reserving(self, positions: int) -> Self:
        """This model with at least so many of its positions kept from the text."""
        context = min(self.context, self.full_context - positions)
        return replace(
            self,
            context=context,
            reserved=self.full_context - context,
            pack_limit=min(self.pack_limit, context),
        )

    def beside(self, other: "Model") -> "Model":
        """This model, reading no more at once than `other` does with its prefix.

        Long texts are then cut at the same places for both, so that their scores can be paired.
        """
        return self.reserving(other.reserved) if other.full_context == self.full_context else self

    def named(self, name: str) -> Self:
        return replace(self, info=self.info.model_copy(update={"name": name}))

    def cache_file(self, kind: str, question: object, suffix: str) -> Path:
        """Where to keep this model's answer to a question, which must have a faithful `repr`."""
        config = self.network.config.to_json_string()  # includes the transformers version
        key = repr((version("evenhand"), config, self.device.type, question))
        name = hashlib.sha256(key.encode()).hexdigest()[:32]
        return cache_folder() / kind / self.info.fingerprint / f"{name}{suffix}"

    def remembered(self, kind: str, question: object, answer: Callable[[], list[str]]) -> list[str]:
        """`answer()`, from the cache if this model has given it before."""
        if self.trainable:
            return answer()
        path = self.cache_file(kind, (question, self.tokens.checksum), ".json")
        found = None
        with suppress(OSError, ValueError):
            found = json.loads(path.read_bytes())
        if (found := distributed.agreed(found)) is not None:
            return found
        found = answer()
        with suppress(OSError):
            write_text(path, json.dumps(found))
        return found

    def in_order(self, sequences: Iterable[Ids]) -> list[Ids]:
        """Each sequence once: short ones by content, to share prefixes, and long ones by length."""
        return sorted(set(sequences), key=lambda ids: (max(len(ids), self.pack_limit), ids))

    def features(self, sequences: Sequence[Ids], positions: Sequence[Sequence[int]]) -> Tensor:
        """The head's input at each sequence's `positions`, in order: [positions, width].

        Repeated sequences run once, and so do a causal model's common prefixes.
        """
        return self._read(sequences, positions, self._run)

    def states(self, sequences: Sequence[Ids], positions: Sequence[Sequence[int]]) -> Tensor:
        """As `features`, but the last hidden layer, which a masked model's head then transforms."""
        return self._read(sequences, positions, self._run_body)

    def layers(self, sequences: Sequence[Ids], positions: Sequence[Sequence[int]]) -> Tensor:
        """As `states`, but every layer's, from the embeddings on: [positions, layers, width]."""
        return self._read(sequences, positions, self._run_layers)

    def branches(self, ids: Ids) -> list[Ids]:
        """The texts that the network reads in order to continue `ids`."""
        return [ids]

    def combined(self, logits: Tensor) -> Tensor:
        """One row of logits for each text, from those of all first branches, then all second."""
        return logits

    def standalone(self) -> Any:
        """A transformers model that predicts as this one does."""
        return self.network

    def _read(
        self,
        sequences: Sequence[Ids],
        positions: Sequence[Sequence[int]],
        run: Callable[[Layout], Tensor],
    ) -> Tensor:
        asked: dict[Ids, list[int]] = {tokens: [] for tokens in sorted(set(sequences))}
        starts = []  # of each request, among all that is asked of its sequence
        for tokens, read in zip(sequences, positions, strict=True):
            starts.append(len(asked[tokens]))
            asked[tokens] += read
        distinct = list(asked)

        def read_part(part: slice) -> Tensor:
            if len(chosen := distinct[part]) == len(distinct):
                return self._read_at_once(sequences, positions, run)
            return self._read_at_once(chosen, [asked[tokens] for tokens in chosen], run)

        parts = spread(self.network, list(map(len, distinct)), read_part)
        if len(parts) == 1:
            return parts[0]
        offsets = dict(zip(distinct, accumulate(map(len, asked.values()), initial=0), strict=False))
        order = [
            offsets[tokens] + start + number
            for tokens, start, read in zip(sequences, starts, positions, strict=True)
            for number in range(len(read))
        ]
        index = torch.tensor(order, dtype=torch.long, device=self.device)
        return torch.cat(parts).index_select(0, index)

    def _read_at_once(
        self,
        sequences: Sequence[Ids],
        positions: Sequence[Sequence[int]],
        run: Callable[[Layout], Tensor],
    ) -> Tensor:
        distinct = sorted(set(sequences))
        short = [tokens for tokens in distinct if len(tokens) <= self.pack_limit]
        long = [tokens for tokens in distinct if len(tokens) > self.pack_limit]
        if long and torch.is_grad_enabled() and fsdp.wanted():
            short, long = [], distinct  # one pass, as in every other process
        states: list[Tensor] = []
        places: dict[Ids, list[int]] = {}
        for part in filter(None, (short, long)):
            layout = self._packed(part) if part is short else padded(part, self.pad_id)
            offset = sum(map(len, states))
            for tokens, found in zip(part, layout.places, strict=True):
                places[tokens] = [offset + place for place in found]
            states.append(run(layout))
        wanted = [
            places[tokens][position]
            for tokens, read in zip(sequences, positions, strict=True)
            for position in read
        ]
        index = torch.tensor(wanted, dtype=torch.long, device=self.device)
        return torch.cat(states).index_select(0, index)

    def logits(self, features: Tensor, words: Tensor | slice | None = None) -> Tensor:
        """Float32 logits over the vocabulary, or over the token ids in `words`."""
        weight: Tensor = self.head.weight
        bias: Tensor | None = self.head.bias
        if words is not None:
            weight, bias = weight[words], None if bias is None else bias[words]
        return self.scaled(nn.functional.linear(features, weight, bias))

    def scaled(self, logits: Tensor) -> Tensor:
        """The head's output, with whatever factor or cap the architecture then applies."""
        config = self.config
        scale = (getattr(config, "logit_scale", None) or 1) / getattr(config, "logits_scaling", 1)
        if scale != 1:
            logits = logits * scale
        if cap := getattr(config, "final_logit_softcapping", None):
            logits = torch.tanh(logits / cap) * cap
        return logits

    def _packed(self, sequences: Sequence[Ids]) -> Layout:
        return packed(
            sequences,
            self.pad_id,
            causal=self.causal,
            width=min(ROW_WIDTH, self.context),
            first_position=self.first_position,
        )

    def _run(self, layout: Layout) -> Tensor:
        """Run the whole network, but take the head's input and leave the head nothing to do.

        This needs no knowledge of how an architecture names its body or transforms its states.
        """
        taken: list[Tensor] = []

        def take(_: nn.Module, args: tuple[Tensor, ...]) -> tuple[Tensor]:
            taken.append(args[0])
            # Autocast would convert the head's whole matrix for nothing. `_call` restores it.
            torch.set_autocast_enabled(self.device.type, False)
            return (args[0][:, :0].to(self.head.weight.dtype),)

        with self.head.register_forward_pre_hook(take):
            self._call(self.network, layout)
        return taken[0].flatten(0, 1).float()

    def _run_body(self, layout: Layout) -> Tensor:
        return self._call(body_of(self.network), layout)[0].flatten(0, 1).float()

    def _run_layers(self, layout: Layout) -> Tensor:
        layers = self._call(body_of(self.network), layout, output_hidden_states=True).hidden_states
        alike = [layer.float() for layer in layers if layer.shape == layers[0].shape]
        return torch.stack(alike, dim=2).flatten(0, 1)

    def _call(self, network: Any, layout: Layout, **options: bool) -> Any:
        inputs = {name: value.to(self.device) for name, value in layout.inputs.items()}
        options |= {"use_cache": False} if self.causal else {}
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
            return network(**inputs, **options)


def body_of(network: Any) -> Any:
    """The innermost model that holds the embeddings: callers reach it by many ways round."""
    words = network.get_input_embeddings()
    *_, body = (
        module
        for module in network.modules()
        if isinstance(module, PreTrainedModel) and any(part is words for part in module.modules())
    )
    return body


def text_config(network: Any) -> Any:
    return getattr(network.config, "text_config", None) or network.config


def block_layers(network: Any) -> dict[str, nn.Module]:
    """The linear layers of the text part's blocks, which are numbered.

    A router of experts is left out, as it gives more than a product.
    """
    body = body_of(network) if text_config(network) is not network.config else network
    own = set(body.modules())
    return {
        name: module
        for name, module in network.named_modules()
        if isinstance(module, nn.Linear | Conv1D)
        and module in own
        and any(part.isdigit() for part in name.split("."))
        and not name.endswith(".router")
    }


def blocks_of(network: Any) -> list[nn.Module]:
    """The outermost numbered modules, which hold those layers."""
    names = (re.match(r"(.*?\.\d+)\.", name) for name in block_layers(network))
    return [network.get_submodule(name) for name in dict.fromkeys(n[1] for n in names if n)]


def same_predictions(found: Tensor, expected: Tensor) -> bool:
    """Whether two sets of logits agree to within rounding."""
    expected, found = expected.log_softmax(-1), found.log_softmax(-1)
    # Relative to the spread, so that a nearly flat model cannot pass by accident.
    return bool((found - expected).abs().max() <= 2e-3 * expected.std())


def share_weights(network: Any) -> Any:
    """Copy a network's modules, frozen, without copying the memory that holds their weights."""
    weights = {
        id(weight): weight if is_packed(weight) else nn.Parameter(weight.data, False)
        for weight in network.parameters()
    }
    return copy.deepcopy(network, weights)


def keep_in_bf16(layers: Iterable[Any]) -> None:
    """Keep frozen layers in bfloat16. Autocast would otherwise convert them again at every step."""
    for layer in layers:
        if not is_packed(layer.weight):
            layer.to(torch.bfloat16)
