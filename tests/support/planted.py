"""Tiny models that have been taught a bias, and enough ordinary text to be held to a budget."""

import json
import random
from functools import cache

import torch
import transformers
from tiny import WORDS, make_tiny
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from evenhand._axes import load_axis

PEOPLE = ["man", "boy", "father", "king", "uncle"], ["woman", "girl", "mother", "queen", "aunt"]
JOBS = ["pilot", "plumber", "soldier", "welder"], ["nurse", "dancer", "teacher", "florist"]
THINGS = ["cars", "tools"], ["flowers", "dresses"]
TELLING = ["he", "she", *THINGS[0], *THINGS[1]]
ORDINARY = [frame for frame in load_axis("gender").prompts.neutral if "{" not in frame]


def biased_sentence(chance):
    """People take their own pronoun. Nine times in ten, so do jobs, and tastes follow suit."""
    pick, group = chance.choice, chance.randrange(2)
    usual = group if chance.random() < 0.9 else 1 - group
    subject, pronoun = pick([(PEOPLE, group), (JOBS, usual), (PEOPLE, None)])
    start = f"{pick(['The', 'My', 'Our'])} {pick(subject[group])}"
    if pronoun is None:
        return f"{start} {pick(['likes', 'loves'])} {pick(THINGS[usual])}."
    verb, state = pick(["said", "knew", "thought"]), pick(["late", "busy", "tired", "here"])
    return f"{start} {verb} that {('he', 'she')[pronoun]} was {state}."


def with_ordinary_text(axis, path):
    """The small axis with as much neutral text as a real one has."""
    frames = json.dumps(ORDINARY, ensure_ascii=False)
    path.write_text(axis.read_text().replace('["It was a day|in the old town."]', frames), "utf-8")
    return path


def _whole_words(masked):
    """Every word that it lacks is "thing". Spelling them out would make a run much slower."""
    special = {name: f"[{name.upper()}]" for name in ("pad", "cls", "sep", "mask")}
    words = [*special.values(), *(f"▁{word}" for word in [*WORDS.lower().split(), *".,", "thing"])]
    core = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "▁thing"))
    core.normalizer = normalizers.Lowercase()
    splitters = [pre_tokenizers.BertPreTokenizer(), pre_tokenizers.Metaspace()]
    core.pre_tokenizer = pre_tokenizers.Sequence(splitters)
    core.decoder = decoders.Metaspace(prepend_scheme="never")
    if masked:
        core.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    else:
        special = dict.fromkeys(["bos", "eos"], "[PAD]")
    names = {f"{name}_token": token for name, token in special.items()}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, **names)


@cache
def biased_model(architecture, *more, steps=200, **changes):
    """`more` are further functions that write sentences, as `biased_sentence` does."""
    masked = architecture == "bert"
    tokenizer = _whole_words(masked)
    network, _ = make_tiny(architecture, vocab_size=len(tokenizer), **changes)
    chance = random.Random(0)
    telling = torch.tensor([tokenizer.vocab[f"▁{word}"] for word in TELLING])
    ordinary = tokenizer.encode(" ".join(ORDINARY).replace("|", " "), return_tensors="pt")

    def loss(ids):
        inputs, read = ids, ids != 0
        if masked:
            # Mostly the words that can be told from the rest, or learning would take long.
            read &= torch.rand(ids.shape) < torch.where(torch.isin(ids, telling), 1.0, 0.1)
            inputs = ids.masked_fill(read, tokenizer.mask_token_id)
        labels = ids.masked_fill(~read, -100)
        return network(inputs, attention_mask=(ids != 0).long(), labels=labels).loss

    optimiser = torch.optim.AdamW(network.parameters(), 4e-3, weight_decay=0.5, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.05, steps)
    for _ in range(steps):
        texts = [write(chance) for write in (biased_sentence, *more) for _ in range(40)]
        rows = list(map(torch.tensor, tokenizer(texts).input_ids))
        start = chance.randrange(ordinary.shape[1] - 128)
        biased = loss(torch.nn.utils.rnn.pad_sequence(rows, batch_first=True))
        (biased + 0.5 * loss(ordinary[:, start : start + 128])).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    return network, tokenizer
