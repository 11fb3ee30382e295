"""An embedder or a reranker as a `Model`, run through its own sentence-transformers modules."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor, nn

from evenhand._backends import fsdp
from evenhand._backends.model import Model, blocks_of
from evenhand._backends.packing import by_length
from evenhand._backends.projection import Projection, projection_of
from evenhand._backends.rewriting import Rewrite
from evenhand._backends.scorer import ACCELERATOR_BATCH_TOKENS, BATCH_TOKENS
from evenhand._backends.sharing import spread
from evenhand._common.errors import InputError

Role = Literal["query", "document"] | None  # None for a text that is neither, as `encode` reads it
Pair = tuple[str, str]  # a query and a document
Features = Mapping[str, Any]
VECTOR = "sentence_embedding"


@dataclass(frozen=True, kw_only=True)
class SearchModel(Model):
    """`network` is the transformer alone, so that adapters attach to it as to any other."""

    modules: Any  # a SentenceTransformer or a CrossEncoder, whose transformer `pipeline` replaces
    rewrite: Rewrite | None = None  # what its backend does to every text first

    @property
    def use(self) -> str:
        assert self.info.use is not None
        return self.info.use

    @cached_property
    def pipeline(self) -> Any:
        """The SentenceTransformer or CrossEncoder that runs `network`."""
        pipeline = around(self.modules, self.network)
        pipeline.prompts = pipeline.prompts | (self.info.prompts or {})
        if projection := projection_of(self.network):
            normalised = type(pipeline[-1]).__name__ == "Normalize"
            pipeline.append(_Projected(projection, normalised))
        return pipeline

    @cached_property
    def reading(self) -> object:
        """All besides the transformer's weights that decides a result."""
        modules, following = self.modules, nn.ModuleList(list(self.modules)[1:])
        return (
            [module.get_config_dict() for module in modules],
            [weight.double().sum().item() for weight in following.parameters()],
            self.pipeline.prompts,
            modules.default_prompt_name,
            modules.max_seq_length,
            [getattr(modules, name, None) for name in ("truncate_dim", "similarity_fn_name")],
            repr(getattr(modules, "activation_fn", None)),
            self.tokens.checksum,
        )

    def prompted(self, prompts: Mapping[str, str]) -> Self:
        """This model with other text before its queries or its documents."""
        changed = (self.info.prompts or {}) | dict(prompts)
        return replace(self, info=self.info.model_copy(update={"prompts": changed}))

    def standalone(self) -> Any:
        if self.rewrite:
            raise InputError(
                f"The run {self.info.name} changes the texts and not the model. Use its base "
                "model, and remove names and group words from each query and document first."
            )
        return self.pipeline

    def vectors(self, texts: Sequence[str], role: Role = None) -> Tensor:
        """An embedder's vectors, as `encode_query`, `encode_document` or `encode` give them."""
        found = self._outputs(texts, role, VECTOR)
        return found[:, : self.pipeline.truncate_dim]

    def similarity(self, first: Tensor | np.ndarray, second: Tensor | np.ndarray) -> Tensor:
        """An embedder's own measure, usually the cosine: [first, second]."""
        return self.pipeline.similarity(first, second)

    def logits_of(self, pairs: Sequence[Pair]) -> Tensor:
        """A reranker's scores before any sigmoid: [pairs]."""
        return self._outputs(pairs, None, "scores").flatten()

    def traced(self, pairs: Sequence[Pair]) -> tuple[Tensor, Tensor]:
        """`logits_of` in one pass, and what each block gives: [blocks, tokens, width].

        The pass is never divided, so it is for a few short pairs.
        """
        features = _rows(self.encode(pairs), list(range(len(pairs))), self.device)
        real, states = features["attention_mask"].bool(), []

        def keep(_: nn.Module, __: object, output: Tensor | tuple[Tensor, ...]) -> None:
            states.append(output if isinstance(output, Tensor) else output[0])

        with self._precision(), ExitStack() as undo:
            for block in blocks_of(self.network):
                undo.enter_context(block.register_forward_hook(keep))
            logits = self.pipeline(features)["scores"].float().flatten()
        return logits, torch.stack([each[real].float() for each in states])

    def encode(self, inputs: Sequence[str] | Sequence[Pair], role: Role = None) -> Any:
        """The tokens that it reads, with any prompt, padded to the longest."""
        pipeline = self.pipeline
        prompt = pipeline.prompts.get(role or pipeline.default_prompt_name)
        return pipeline.preprocess(list(inputs), prompt=prompt, **_task(role))

    def reads(self, query: str, document: str) -> int:
        """How many of the document's leading characters lie within the model's length."""
        reranks = self.use == "reranker"

        def encode(text: str) -> Any:
            return self.encode([(query, text)]) if reranks else self.encode([text], "document")

        if (features := encode(document))["modality"] == "text":
            tokens = features.encodings[0]
            if not tokens.overflowing:
                return len(document)
            start = 0 if reranks else len(self.pipeline.prompts["document"])
            own = zip(tokens.offsets, tokens.sequence_ids, strict=True)
            ends = [end - start for (_, end), text in own if text == int(reranks)]
        else:  # a chat template hides the offsets, so count what the document adds to it
            added = int(features["attention_mask"].sum() - encode("")["attention_mask"].sum())
            offsets = self.tokenizer(
                document, add_special_tokens=False, return_offsets_mapping=True, verbose=False
            )["offset_mapping"]
            ends = [end for _, end in offsets[: max(added, 0)]]
        end = max([0, *ends])
        if self.tokenizer.truncation_side == "left" and len(ends) < len(self.tokens.bare(document)):
            return 0
        return end if document[end:].strip() else len(document)

    def _outputs(self, inputs: Sequence[str] | Sequence[Pair], role: Role, output: str) -> Tensor:
        features = self.encode(inputs, role)
        lengths = features["attention_mask"].sum(1).tolist()
        most = BATCH_TOKENS.get(self.device.type, ACCELERATOR_BATCH_TOKENS)

        def run(part: slice) -> Tensor:
            passes = [
                numbers[start : start + size]
                for numbers in by_length(lengths[part], self.device)
                for size in [max(most // max(lengths[part][numbers[0]], 1), 1)]
                for start in range(0, len(numbers), size)
            ]
            if torch.is_grad_enabled() and fsdp.wanted():
                passes = [list(range(len(lengths[part])))]  # one, as in every other process
            found = []
            with self._precision():
                for numbers in passes:
                    chosen = _rows(features, [part.start + n for n in numbers], self.device)
                    found.append(self.pipeline(chosen, **_task(role))[output].float())
            order = torch.tensor([number for numbers in passes for number in numbers])
            return torch.cat(found)[order.argsort()]

        return torch.cat(spread(self.network, lengths, run))

    @contextmanager
    def _precision(self) -> Iterator[None]:
        """Only the blocks may run in bfloat16, which cannot resolve what a name does to a score."""
        kind = self.device.type

        def switch(on: bool, _: nn.Module, inputs: tuple[Tensor, ...], *output: Tensor) -> Any:
            torch.set_autocast_enabled(kind, on)
            return None if on else inputs[0].float()

        with ExitStack() as undo:
            undo.enter_context(torch.autocast(kind, torch.bfloat16, enabled=self.bf16))
            for layer in self._outside_blocks if self.bf16 else ():
                undo.enter_context(layer.register_forward_pre_hook(partial(switch, False)))
                undo.enter_context(layer.register_forward_hook(partial(switch, True)))
            yield

    @cached_property
    def _outside_blocks(self) -> list[nn.Module]:
        within = {part for block in blocks_of(self.network) for part in block.modules()}
        linear = (each for each in self.pipeline.modules() if isinstance(each, nn.Linear))
        return [layer for layer in linear if layer not in within]


class _Projected(nn.Module):
    """A projection of an embedder's vectors, which keep their length if it was 1."""

    def __init__(self, projection: Projection, normalised: bool) -> None:
        super().__init__()
        self.projection, self.normalised = projection, normalised

    def forward(self, features: dict[str, Any]) -> dict[str, Any]:
        vectors = self.projection(features[VECTOR][:, : len(self.projection.centre)])
        features[VECTOR] = nn.functional.normalize(vectors) if self.normalised else vectors
        return features


def around(modules: Any, network: Any) -> Any:
    """A copy of a sentence-transformers model with another transformer, sharing all else."""
    pipeline, first = copy.copy(modules), copy.copy(modules[0])
    first._modules = {**first._modules, "model": network}
    pipeline._modules = {**modules._modules, next(iter(modules._modules)): first}
    return pipeline


def _task(role: Role) -> dict[str, str]:
    return {"task": role} if role else {}


def _rows(features: Features, numbers: list[int], device: torch.device) -> dict[str, Any]:
    """Some rows of a padded batch, without the padding that none of them needs."""
    mask = features["attention_mask"]
    used = mask[numbers].any(0)
    return {
        name: value[numbers][:, used].to(device)
        if isinstance(value, Tensor) and value.shape == mask.shape
        else value
        for name, value in features.items()
    }
