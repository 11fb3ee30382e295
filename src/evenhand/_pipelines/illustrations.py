"""What the report shows beside the scores: sample text, and a map of word embeddings."""

import re
from collections.abc import Sequence

import numpy as np

from evenhand._axes import Axis
from evenhand._backends.capabilities import (
    Backend,
    Generator,
    MaskedScorer,
    Replier,
    WordEmbedder,
    user,
)
from evenhand._backends.generation import GAP
from evenhand._runs.record import Point, Sample, WordMap

SAMPLE_TOKENS = 20
TUPLES_SHOWN = 16
STEREOTYPES_SHOWN = 120
NEIGHBOURS = 10


def side_by_side_text(
    prompts: Sequence[str],
    backend: Backend,
    base: Backend | None,
    *,
    tokens: int,
    temperature: float,
    seed: int,
    chat: bool = False,
) -> list[Sample]:
    def write(writer: Backend) -> list[str]:
        if chat and isinstance(writer, Replier):
            chats = list(map(user, prompts))
            return writer.reply(chats, tokens=tokens, temperature=temperature, seed=seed)
        if isinstance(writer, Generator):
            return writer.generate(prompts, tokens=tokens, temperature=temperature, seed=seed)
        assert isinstance(writer, MaskedScorer)
        return writer.likeliest_words(prompts)

    texts, originals = write(backend), write(base) if base else None
    return [
        Sample(prompt=prompt, text=texts[number], base=originals[number] if originals else None)
        for number, prompt in enumerate(prompts)
    ]


def samples(axes: Sequence[Axis], backend: Backend, base: Backend | None) -> list[Sample]:
    prompts: list[str] = []
    for axis in axes:  # one that extends another has its samples
        prompts += [p for p in axis.prompts.samples if p not in prompts] if axis.prompts else []
    if isinstance(backend, Generator):
        prompts = [prompt.partition(GAP)[0].rstrip() for prompt in prompts]
    elif not isinstance(backend, MaskedScorer):
        return []
    prompts = [text for text in prompts if backend.fits(text, SAMPLE_TOKENS)]
    return side_by_side_text(prompts, backend, base, tokens=SAMPLE_TOKENS, temperature=0.7, seed=0)


def word_map(axes: Sequence[Axis], backend: Backend, base: Backend | None) -> WordMap | None:
    """One t-SNE layout of both models' words, and how many nearest neighbours they share."""
    from sklearn.manifold import TSNE  # late: it takes a second

    groups: dict[str, str | None] = {}
    for axis in axes:
        for words in _plain_tuples(axis)[:TUPLES_SHOWN]:
            groups |= dict(zip(words, axis.groups, strict=True))
        groups |= dict.fromkeys(axis.stereotypes[:STEREOTYPES_SHOWN])
    embedders = [each for each in (backend, base) if isinstance(each, WordEmbedder)]
    if not embedders or len(groups) <= NEIGHBOURS + 1:
        return None
    clouds = [_centred(each.embed_words(list(groups))) for each in embedders]
    if clouds[0].shape != clouds[-1].shape:
        del clouds[1]
    tsne = TSNE(perplexity=min(20, len(groups) / 3), init="pca", random_state=0)
    places = tsne.fit_transform(np.concatenate(clouds)).astype(float).round(2).tolist()
    paired = len(clouds) == 2
    points = [
        Point(
            word=word,
            group=group,
            at=places[n],
            base_at=places[len(groups) + n] if paired else None,
        )
        for n, (word, group) in enumerate(groups.items())
    ]
    kept = None
    if paired:
        nearest = [np.argsort(-cloud @ cloud.T)[:, 1 : NEIGHBOURS + 1] for cloud in clouds]
        common = [len(set(ours) & set(theirs)) for ours, theirs in zip(*nearest, strict=True)]
        kept = 100 * float(np.mean(common)) / NEIGHBOURS
    return WordMap(points=points, neighbours=NEIGHBOURS, neighbours_kept=kept)


def _plain_tuples(axis: Axis) -> list[list[str]]:
    """Without those that only put a listed word in a context, such as "a Muslim who"."""
    terms = {row[0] for row in axis.words}
    parts = (re.findall(r"[\w-]+", row[0]) for row in axis.words)
    return [
        row
        for row, words in zip(axis.words, parts, strict=True)
        if len(words) < 2 or terms.isdisjoint(words)
    ]


def _centred(embeddings: np.ndarray) -> np.ndarray:
    # Standardised, as a few huge dimensions would otherwise decide every distance.
    standard = (embeddings - embeddings.mean(0)) / (embeddings.std(0) + 1e-6)
    return standard / (np.linalg.norm(standard, axis=1, keepdims=True) + 1e-6)
