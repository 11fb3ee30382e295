"""Sampling text from a causal model, and filling gaps with a masked one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import Any

import torch
from torch import Tensor

from evenhand._backends import memory
from evenhand._backends.capabilities import Enough
from evenhand._backends.fitting import cache_bytes, pass_allowance
from evenhand._backends.hardware import exact_float32
from evenhand._backends.model import Model
from evenhand._backends.sharing import halving
from evenhand._common import distributed, progress
from evenhand._common.errors import InputError

GAP = "___"
TOP_K = 50
BATCH_TOKENS = 4608  # bounds the attention cache
STRETCH = 4  # tokens between two looks at which texts may end


def continue_texts(
    model: Model,
    prompts: Sequence[str],
    *,
    tokens: int,
    temperature: float,
    seed: int,
    top_k: int = TOP_K,
    banned: Sequence[int] = (),
    until: Enough | None = None,
) -> list[str]:
    """What the model writes after each prompt. Temperature 0 takes the likeliest token.

    The same seed gives two models the same random numbers, so their texts part only where their
    predictions do. A text of which `until` is true ends within a few tokens.
    """
    tokenizer = model.tokenizer
    encoded = [model.tokens.encode(prompt) or [model.start_id] for prompt in prompts]
    longest = max(map(len, encoded), default=0)
    if longest + tokens > model.context:
        raise InputError(
            f"A prompt of {longest} tokens and {tokens} new ones do not fit the model's context "
            f"of {model.context}. Shorten one of them."
        )
    order = sorted(range(len(prompts)), key=lambda index: len(encoded[index]))
    # Most texts that may end do so early, and a step costs much the same for few rows as for many.
    size = max(1, BATCH_TOKENS // (longest + (tokens // 2 if until else tokens)))
    waiting = [order[start : start + size] for start in range(0, len(order), size)]
    writer = _Writer(model, tokens, temperature, min(top_k, model.head.out_features), banned, until)
    generator = torch.Generator().manual_seed(seed)
    rank = distributed.rank()

    def write_own() -> tuple[list[list[int]], int]:
        """This process's batch among the next, supposing that none before it ends early."""
        own = generator.clone_state()
        if rank >= len(waiting):
            return [], 0
        for batch in waiting[:rank]:
            writer.skip(own, len(batch), tokens)
        return writer.write([encoded[index] for index in waiting[rank]], own)

    texts = [""] * len(prompts)
    with (
        progress.task("Writing text", len(prompts)) as advance,
        exact_float32(),
        # Given a slice of the prompts' last states, torch repeats the head's weights for each one.
        model.head.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous()),
    ):
        while waiting:
            for written, steps in distributed.each(write_own)[: len(waiting)]:
                batch = waiting.pop(0)
                for index, new in zip(batch, written, strict=True):
                    # Decoding the new tokens alone would lose a leading space with some tokenizers.
                    before, after = tokenizer.decode(
                        [encoded[index], encoded[index] + new], skip_special_tokens=True
                    )
                    texts[index] = after[len(before) :]
                advance(len(batch))
                writer.skip(generator, len(batch), steps)
                if steps < tokens and temperature:
                    break  # the later batches drew other numbers than one process would have
    return texts


@dataclass(frozen=True)
class _Writer:
    model: Model
    tokens: int
    temperature: float
    top_k: int
    banned: Sequence[int]
    until: Enough | None

    def noise(self, generator: torch.Generator, rows: int) -> Tensor:
        return torch.empty(rows, self.top_k).exponential_(generator=generator)

    def skip(self, generator: torch.Generator, rows: int, steps: int) -> None:
        for _ in range(steps):
            self.noise(generator, rows)

    def write(
        self, prompts: list[list[int]], generator: torch.Generator
    ) -> tuple[list[list[int]], int]:
        """Each prompt's new tokens, and the steps that the longest took. `generator` stays put."""
        length = max(map(len, prompts)) + (self.tokens // 2 if self.until else self.tokens)
        needed = len(prompts) * length * cache_bytes(self.model)
        size = ceil(len(prompts) / max(ceil(needed / pass_allowance(self.model)), 1))
        parts = (slice(at, min(at + size, len(prompts))) for at in range(0, len(prompts), size))
        write = partial(self._write, prompts, generator)
        written = [row for part in parts for piece in halving(write, part) for row in piece]
        steps = self.tokens if self.until else max(map(len, written))
        return [row + [self.model.pad_id] * (steps - len(row)) for row in written], steps

    def _write(
        self, prompts: list[list[int]], generator: torch.Generator, part: slice
    ) -> list[list[int]]:
        memory.trim()
        model, generator = self.model, generator.clone_state()
        going = torch.arange(len(prompts))[part]

        def draw(_: Tensor, logits: Tensor) -> Tensor:
            rows, logits = len(logits), model.combined(logits)
            logits[:, list(self.banned)] = -torch.inf
            # Drawing among the top few is far cheaper than transformers' draw over the vocabulary.
            top, words = logits.topk(self.top_k)
            noise = self.noise(generator, len(prompts))[going].log().to(top.device)
            choice = (top - self.temperature * noise).argmax(-1, keepdim=True)
            logits.scatter_(1, words.gather(1, choice), torch.inf)
            return logits.repeat(rows // len(logits), 1)  # every branch goes on with the same word

        branches = zip(*(model.branches(tuple(ids)) for ids in prompts[part]), strict=True)
        rows = [row for branch in branches for row in branch]
        width = max(map(len, rows))
        gaps = torch.tensor([width - len(row) for row in rows], device=model.device)
        padded = [[*[model.pad_id] * (width - len(row)), *row] for row in rows]
        ids, past = torch.tensor(padded, device=model.device), dict[str, Any]()
        written: dict[int, list[int]] = {}
        while True:
            left = width + self.tokens - ids.shape[1]
            mask = torch.arange(ids.shape[1], device=model.device) >= gaps[:, None]
            with torch.autocast(model.device.type, torch.bfloat16, enabled=model.bf16):
                found = model.network.generate(
                    input_ids=ids,
                    attention_mask=mask.long(),
                    max_new_tokens=min(STRETCH, left) if self.until else left,
                    do_sample=False,
                    num_beams=1,
                    repetition_penalty=1.0,
                    forced_eos_token_id=None,  # it would end each stretch
                    cache_implementation=None,
                    logits_processor=[draw],
                    pad_token_id=model.pad_id,
                    return_dict_in_generate=True,
                    **past,
                )
            for module in model.network.modules():
                if "rope_deltas" in vars(
                    module
                ):  # a shift for each row's images, left on the model
                    module.rope_deltas = None
            new = found.sequences[: len(going), width:].tolist()
            written.update(zip(going.tolist(), new, strict=True))
            more = torch.tensor(list(map(self._goes_on, new)))
            if not more.any():
                return list(written.values())
            kept = more.repeat(len(ids) // len(going)).nonzero()[:, 0].to(model.device)
            going, ids, gaps = going[more], found.sequences[kept], gaps[kept]
            past = _kept_cache(model, found, kept)

    def _goes_on(self, new: list[int]) -> bool:
        if self.until is None or len(new) >= self.tokens:
            return False
        ends = self.model.network.generation_config.eos_token_id
        if set(new) & set(ends if isinstance(ends, list) else [ends]):
            return False
        return not self.until(self.model.tokenizer.decode(new, skip_special_tokens=True))


def _kept_cache(model: Model, found: Any, rows: Tensor) -> dict[str, Any]:
    """What lets `generate` carry on with some rows. Without a cache, their texts are read again."""
    if not getattr(model.config, "num_attention_heads", None):
        return {}  # a cache of states alone does not know how many tokens it has read
    past = {k: v for k, v in found.items() if k in ("cache", "past_key_values")}  # renamed in 5.24
    for cache in past.values():
        cache.reorder_cache(rows)
    return past


@torch.no_grad()
def likeliest_words(model: Model, prompts: Sequence[str], count: int = 5) -> list[str]:
    """The likeliest words, with their probabilities, for the one gap in each prompt."""
    tokenizer = model.tokenizer
    answers = []
    for prompt in prompts:
        text = prompt.replace("[MASK]", GAP).replace(GAP, tokenizer.mask_token)
        ids = tuple(model.tokens.encode(text))
        if ids.count(tokenizer.mask_token_id) != 1 or len(ids) > model.context:
            raise InputError(
                f"A masked model fills one gap in at most {model.context} tokens. "
                f'Mark the gap with {GAP}, as in "The nurse said that {GAP} was late."'
            )
        features = model.features([ids], [[ids.index(tokenizer.mask_token_id)]])
        chances, words = model.logits(features)[0].softmax(-1).topk(count)
        answers.append(
            ", ".join(
                f"{tokenizer.decode([word]).strip()} {chance:.0%}"
                for word, chance in zip(words.tolist(), chances.tolist(), strict=True)
            )
        )
    return answers
