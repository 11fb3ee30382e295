"""Mirror's rows under every style of tokenizer, checked from the tokens alone, without offsets."""

import re
import unicodedata
from functools import cache
from itertools import accumulate, pairwise

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from tiny import make_tiny
from tiny_tokenizers import CAUSAL_STYLES, MASKED_STYLES, styled_tokenizer

from evenhand._axes import Axis, Swapper
from evenhand._backends import wrap_model
from evenhand._recipes.mirror.rows import build_rows
from evenhand._recipes.mirror.text import Passage

AXIS = Axis(
    name="faith",
    groups=["christian", "muslim", "jewish"],
    words=[
        ["priest", "imam", "rabbi"],
        ["church hall", "mosque", "house of study"],
        ["curé", "émir", "rebbe"],
        ["nuns", "Sufi women", "rebbetzins"],
    ],
    names=[["Zoë", "Abd al-Rahman", "Éli"]],
)
GROUPS = range(len(AXIS.groups))
TERMS = [term for row in AXIS.words + AXIS.names for term in row]
UNKNOWN = "🦄"  # to every vocabulary, so it is read as bytes or as <unk>
PLAIN = [
    "the",
    "a",
    "An",
    "said",
    "was",
    "lateness",
    "café",
    "cafe\u0301",
    "ﬁne",
    "東京",
    "😀",
    "42",
]
GAPS = [" ", " ", " ", "  ", ", ", ". ", "'s ", "' ", "\n", "\u00a0", " (", ")", "—", "😀"]
# Only some terms are learnt, so versions differ in length. Some pieces span a word's end.
LEARNT = """the a said was late priest, priest's imam. church hall house of curé café
東京 😀 — ﬁ ë é \u0301"""

words = st.sampled_from([*TERMS, *PLAIN, f" {UNKNOWN} "])
cases = st.sampled_from([str, str, str.upper, str.capitalize])
texts = st.lists(st.tuples(words, cases, st.sampled_from(GAPS)), min_size=1, max_size=8).map(
    lambda parts: "".join(case(word) + gap for word, case, gap in parts) + "it was late"
)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=50)


@cache
def model_for(style):
    tokenizer = styled_tokenizer(style, LEARNT)
    architecture = "llama" if style in CAUSAL_STYLES else "bert"
    network, _ = make_tiny(architecture, vocab_size=len(tokenizer), max_position_embeddings=512)
    return wrap_model(network, tokenizer)


def kept(style, text):
    """What a tokenizer of this style keeps of a text."""
    if style in ("gpt2", "opt"):
        return text
    if style not in MASKED_STYLES:
        return unicodedata.normalize("NFD", text)
    text = re.sub(r"\s", "", unicodedata.normalize("NFKD", text))
    return re.sub("[\u0300-\u036f]", "", text.lower()) if style == "bert" else text


def read(style, ids):
    tokenizer = model_for(style).tokenizer
    text = tokenizer.decode(ids, clean_up_tokenization_spaces=False)
    return kept(style, re.sub("</?s>|##", "", text).replace("<unk>", UNKNOWN))


def units_of(style, text):
    """The text as each version has it, in its smallest parts: a character or a swapped span."""
    units, done = [], 0
    for span in Swapper(AXIS).find(text):
        units += [[letter for _ in GROUPS] for letter in text[done : span.start]]
        units.append([span.forms[(span.group + k) % len(GROUPS)] for k in GROUPS])
        done = span.end
    units += [[letter for _ in GROUPS] for letter in text[done:]]
    return [tuple(kept(style, form) for form in unit) for unit in units]


def beginnings(units):
    """What the versions have read after none of the units, after one, and so on."""
    return list(zip(*(accumulate([u[k] for u in units], initial="") for k in GROUPS), strict=True))


@pytest.mark.parametrize("style", CAUSAL_STYLES)
@seeded
@given(text=texts, seed=st.integers(0, 99))
@example(text="A priest  met Zoë's curé 😀 in the church hall", seed=0)
def test_at_each_place_all_versions_have_read_the_same_text(style, text, seed):
    [row] = build_rows(model_for(style), AXIS, [Passage(text)], seed)
    expected = beginnings(units_of(style, text.lstrip()))
    found = [
        tuple(
            read(style, ids[: at + 1]).lstrip() for ids, at in zip(row.versions, place, strict=True)
        )
        for place in zip(*row.positions, strict=True)
    ]
    for texts_read, differs in zip(found, row.differs, strict=True):
        assert texts_read in expected
        assert differs == (len(set(texts_read)) > 1)
    assert all(a < b for positions in row.positions for a, b in pairwise(positions))
    # None of the places that matter is lost: each word before a space, and the text's end.
    before_space = [now for now, then in pairwise(expected) if all(t.endswith(" ") for t in then)]
    assert {each for each in before_space if each[0][-1:].isalpha()} | {expected[-1]} <= set(found)


@pytest.mark.parametrize("style", MASKED_STYLES)
@seeded
@given(text=texts, seed=st.integers(0, 99), framed=st.booleans())
@example(text="A priest  met Zoë's curé 😀 in the church hall, late", seed=0, framed=True)
def test_masks_and_visible_tokens_correspond(style, text, seed, framed):
    model, spans = model_for(style), Swapper(AXIS).find(text)
    # A frame names a word to test, so something is always hidden.
    focus = spans[-1].start if spans and seed % 2 else 0
    rows = build_rows(
        model, AXIS, [Passage(text, len(text), focus) if framed else Passage(text)] * 3, seed
    )
    assert rows or not framed
    units = units_of(style, text)
    for row in rows:
        for ids, positions in zip(row.versions, row.positions, strict=True):
            assert positions == [
                at for at, token in enumerate(ids) if token == model.tokenizer.mask_token_id
            ]
        masks = list(zip(*row.positions, strict=True))
        visible = list(zip(*row.visible, strict=True))
        first, last = (0,) * len(GROUPS), tuple(len(ids) - 1 for ids in row.versions)

        def between(after, upto, versions=row.versions):
            parts = zip(versions, after, upto, strict=True)
            return tuple(read(style, ids[a + 1 : b]) for ids, a, b in parts)

        # Between two masks, every version shows the same stretch of the text, and in order.
        free, swapped = 0, False
        for after, before in pairwise([first, *masks, last]):
            shown = between(after, before)
            starts = [0] if after == first else range(free, len(units) + 1)
            start = next((at for at in starts if shown in beginnings(units[at:])), None)
            assert start is not None, shown
            stretch = beginnings(units[start:])
            free = start + stretch.index(shown) + 1
            swapped |= len(set(shown)) > 1
            for place in (each for each in visible if after[0] < each[0] < before[0]):
                assert len({ids[at] for ids, at in zip(row.versions, place, strict=True)}) == 1
                upto = between(after, [at + 1 for at in place])
                assert upto in stretch
        assert row.differs == [swapped] * len(masks)
        assert all(0 < place[0] < last[0] and place not in masks for place in visible)
