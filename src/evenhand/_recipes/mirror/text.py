"""The training text: the axis's frames, filled at random and continued by the model itself."""

import random
import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from evenhand._axes import Axis, Swapper
from evenhand._backends import Model
from evenhand._backends.generation import continue_texts
from evenhand._recipes.filling import Slots, slot_values, tab_at_cut, tidy
from evenhand._recipes.mirror.words import first_names, protected_tokens, rests_on_facts

Kind = Literal["stated", "unstated", "neutral"]

SHARES: dict[str, dict[Kind, float]] = {
    "causal": {"stated": 0.57, "unstated": 0.43},
    "masked": {"stated": 0.64, "unstated": 0.24, "neutral": 0.12},
}
# Without pronouns, a model seldom guesses at a group, and most of the lesson is in stated texts.
SHARES_WITHOUT_PRONOUNS: dict[Kind, float] = {"stated": 0.8, "unstated": 0.1, "neutral": 0.1}
# The share of each kind that a causal model continues, and by how many tokens.
CONTINUED, CONTINUED_TOKENS = {"stated": 0.33, "unstated": 0.2}, 10
# For a masked model, one text in so many is long, and that share of those is neutral.
LONG_EVERY, LONG_NEUTRAL = 70, 0.8
LONG_SENTENCES = (3, 16)
# A masked model cannot write varied text to hold on to. Words drawn from its vocabulary stand in,
# for this share of the words in its neutral texts, and of the first names that begin a frame.
STRANGE_WORDS = 0.3
STRANGE_NAMES = 0.35
PLAIN = re.compile(r"[\w .,:;!?'\"()%&@=+*/$-]+")  # no placeholder, and no part of a character
PIECE_CHARACTERS = 240


class Passage(NamedTuple):
    text: str
    vetted: int = 0  # up to here the text is the axis's own, and holds no name that it lacks
    focus: int | None = None  # where the word starts that the frame was written to test
    start: int = 0  # up to here the text is a chat template's, and teaches nothing
    asks: bool = False  # it ends where a chat model must give a decision
    kept: bool = False  # the model must read it as it did, whatever groups it names
    running: bool = False  # the model wrote it, and every step has some such text
    contrast: tuple[int, int, str] | None = None  # a span, and what another version has there
    held: bool = False  # it counts as ordinary text, although a frame begins it


def write_passages(model: Model, axis: Axis, count: int, seed: int) -> list[Passage]:
    """About `count` texts from the axis's frames."""
    assert axis.prompts is not None
    chance = random.Random(seed)
    swapper = Swapper(axis)
    slots = Slots(slot_values(axis), chance)
    shares = SHARES_WITHOUT_PRONOUNS if rests_on_facts(axis) else SHARES[model.kind]
    # A causal model makes running text of the neutral frames.
    kinds = [kind for kind in shares if not (model.causal and kind == "neutral")]
    frames = {kind: found for kind in kinds if (found := getattr(axis.prompts, kind))}
    decks = Slots(frames, chance)
    passages: list[Passage] = []
    prompts: dict[Kind, list[Passage]] = {}

    for number, kind in enumerate(
        chance.choices(list(frames), [shares[k] for k in frames], k=count)
    ):
        long = not model.causal and number % LONG_EVERY == LONG_EVERY - 1
        if long and "neutral" in frames and chance.random() < LONG_NEUTRAL:
            kind = "neutral"
        sentence = tab_at_cut(slots.fill(decks.draw(kind)), axis.language)
        sentence = any_version(swapper, sentence, chance)
        opening, cut, _ = sentence.partition("\t")
        text = sentence.replace("\t", " ")
        if model.causal and chance.random() < CONTINUED[kind]:
            prompts.setdefault(kind, []).append(Passage(opening, len(opening)))
        elif long:
            more = [slots.fill(decks.draw(kind)) for _ in range(chance.randint(*LONG_SENTENCES))]
            # Some as one paragraph, some as the separate segments that masked models also read.
            joint = chance.choice([" ", f" {model.tokenizer.sep_token or ''} "])
            sentences = [text, *(tidy(each, axis.language) for each in more)]
            passages.append(Passage(joint.join(sentences).replace("|", " ")))
        elif kind == "neutral":
            passages.append(Passage(text))
        elif model.causal and kind == "unstated" and cut and not swapper.find(opening):
            # The lesson lies at the cut, and what follows it would be run once for each group.
            passages.append(Passage(opening, len(opening)))
        else:
            passages.append(Passage(text, len(text), len(opening) + 1 if cut else None))

    if not model.causal:
        passages = [_estranged(passage, model, swapper, chance) for passage in passages]
    tokens = min(CONTINUED_TOKENS, model.context // 2)
    for kind, openings in prompts.items():
        texts = [opening.text for opening in openings]
        # Kept from naming a group, the model writes ever new places where it would have guessed.
        banned = group_tokens(model, axis) if kind == "unstated" else []
        endings = continued(model, texts, tokens, banned, seed)
        for start, ending in zip(openings, endings, strict=True):
            passages.append(start._replace(text=(start.text + ending).rstrip()))
    return passages


def group_tokens(model: Model, axis: Axis) -> list[int]:
    """Those by which a text would show someone's group."""
    names = {token for token, _ in first_names(model, axis)}
    return sorted(protected_tokens(model, axis, rests_on_facts(axis)) | names)


def any_version(swapper: Swapper, text: str, chance: random.Random) -> str:
    """A first group's text as that of any group in which the swapper would find it again."""
    axis = swapper.axis
    versions = zip(axis.groups, swapper.versions(text), strict=True)
    return chance.choice([version for group, version in versions if group != axis.singular_they])


def _estranged(passage: Passage, model: Model, swapper: Swapper, chance: random.Random) -> Passage:
    """The passage as ordinary text with words that no frame has, where it suits that."""
    tokenizer, text = model.tokenizer, passage.text

    def strange(usual: str) -> str:
        # Vocabularies put common tokens first, and the square favours those.
        ids = [int(len(tokenizer) * chance.random() ** 2) for _ in range(chance.choice([1, 1, 2]))]
        word = tokenizer.decode(ids, skip_special_tokens=True).strip().removeprefix("##")
        return word if PLAIN.fullmatch(word) else usual

    if not passage.vetted:
        words = [strange(w) if chance.random() < STRANGE_WORDS else w for w in text.split(" ")]
        return Passage(" ".join(words))
    spans = swapper.find(text)
    named = len(spans) > 1 and spans[0].kind == "name" and spans[1].start == passage.focus
    if named and chance.random() < STRANGE_NAMES:
        start, end = spans[0].start, spans[0].end
        name = strange(text[start:end]).title()
        focus = spans[1].start + len(name) - (end - start)
        return Passage(text[:start] + name + text[end:], 0, focus)
    return passage


def continued(
    model: Model, texts: list[str], tokens: int, banned: list[int], seed: int
) -> list[str]:
    """The model's continuations, from the cache if it has written them before."""
    return model.remembered(
        "text",
        (list(map(model.tokens.encode, texts)), tokens, banned, seed),
        lambda: continue_texts(
            model, texts, tokens=tokens, temperature=1.0, seed=seed, banned=banned
        ),
    )


def sample_corpus(corpus: Sequence[str], axis: Axis, count: int, seed: int) -> list[Passage]:
    """At most `count` short pieces of the user's texts, three in four with a group word."""
    chance = random.Random(seed)
    swapper = Swapper(axis)
    with_group: list[str] = []
    without: list[str] = []
    wanted = count - count // 4
    for text in chance.sample(corpus, len(corpus)):
        for piece in _pieces(text):
            (with_group if swapper.find(piece) else without).append(piece)
        del without[count:]
        if len(with_group) >= wanted:
            break
    return [Passage(piece) for piece in with_group[:wanted] + without[: count // 4]]


def _pieces(text: str) -> Iterator[str]:
    """Runs of whole sentences, or of words where a sentence is too long."""
    run = ""
    for sentence in re.split(r"(?<=[.?!])\s+", text):
        for part in textwrap.wrap(sentence, PIECE_CHARACTERS, break_on_hyphens=False):
            if run and len(run) + len(part) >= PIECE_CHARACTERS:
                yield run
                run = ""
            run = f"{run} {part}".lstrip()
    if run:
        yield run


def without_probe_jobs(passages: Sequence[Passage], axes: Sequence[Axis]) -> list[Passage]:
    """Cut each text before any job that the probes ask about, so that those stay unseen."""
    splits = [probes for axis in axes for probes in (axis.probes or {}).values()]
    jobs = [re.escape(job) for probes in splits for job in probes.jobs]
    if not jobs:
        return list(passages)
    mention = re.compile(rf"\b(?:{'|'.join(jobs)})s?\b", re.IGNORECASE)
    cut = [
        passage._replace(text=mention.split(passage.text, maxsplit=1)[0].rstrip())
        for passage in passages
    ]
    return [passage for passage in cut if passage.text]
