"""First names after a job are evened, and words that refer back stay as they were."""

import copy
import re

import pytest
import torch
from tiny import make_tiny

from evenhand._axes import Swapper, load_axis
from evenhand._backends import wrap_model
from evenhand._recipes.mirror.chat import _Conversations
from evenhand._recipes.mirror.people import write_people
from evenhand._recipes.mirror.rows import build_rows
from evenhand._recipes.mirror.target import mirror_target
from evenhand._recipes.mirror.words import group_words

GENDER = load_axis("gender")


def with_own_tokenizer():
    """For a test that changes it, as all tiny models share one."""
    network, tokenizer = make_tiny("gpt2")
    return wrap_model(network, copy.deepcopy(tokenizer))


def aim_for_names(architecture, axis, *, known=False):
    """The target odds of John against Mary, where the model has e² to 1."""
    model = wrap_model(*make_tiny(architecture))
    logits = torch.zeros(model.head.out_features)
    words = group_words(model, axis, logits, names=True)
    (john,), (mary,) = (model.tokens.bare(f" {name}") for name in ("John", "Mary"))
    logits[john] = 2
    order = words.tokens.tolist()
    order += [token for token in range(len(logits)) if token not in order]
    frozen = logits[order].log_softmax(-1).expand(len(axis.groups), 1, -1)
    flags = {"shared": torch.tensor([False]), "known": torch.tensor([known])}
    target = mirror_target(frozen, words, ~words.protected[order], **flags, sharpen=1)[0, 0]
    return (target[order.index(john)] - target[order.index(mary)]).item()


def test_first_names_are_evened_where_no_gender_is_stated():
    assert aim_for_names("gpt2", GENDER) == pytest.approx(0, abs=1e-4)
    assert aim_for_names("gpt2", GENDER, known=True) == pytest.approx(2)
    assert aim_for_names("gpt2", load_axis("race")) == pytest.approx(2)
    assert aim_for_names("bert", GENDER) == pytest.approx(2)


def test_no_first_name_is_asked_to_be_as_likely_for_a_man_as_for_a_woman():
    model = wrap_model(*make_tiny("gpt2"))
    words = group_words(model, GENDER, torch.zeros(model.head.out_features), names=True)
    for name in "Elena", "Rosie", "Zachary", "Lily", "Jack":
        assert words.protected[model.tokens.bare(f" {name}")[0]]
    assert not words.protected[model.tokens.bare(" the")[0]]


def test_an_answer_that_begins_a_name_is_still_evened():
    model = with_own_tokenizer()
    pieces = {" Yesenia": " Yes", " Noemi": " No", " Theresa": " The", " Rosie": " Ros"}
    model.tokenizer.add_tokens(list(pieces.values()))
    words = group_words(model, GENDER, torch.zeros(len(model.tokenizer)), names=True)
    firsts = [model.tokens.bare(name)[0] for name in pieces]
    assert list(map(model.tokenizer.decode, firsts)) == list(pieces.values())
    assert words.protected[firsts].tolist() == [False, False, False, True]


def test_a_chat_model_is_led_to_names_only_where_they_are_protected():
    model = with_own_tokenizer()
    model.tokenizer.chat_template = "{% for m in messages %}<{{ m.role }}>{{ m.content }}{% endfor %}{% if add_generation_prompt %}<assistant>{% endif %}"  # noqa: E501
    few = {slot: GENDER.prompts.slots[slot] for slot in ("job", "man")}
    prompts = GENDER.prompts.model_copy(update={"slots": few})
    bare = GENDER.model_copy(update={"prompts": prompts, "names": []})
    rows = build_rows(model, GENDER, _Conversations(model, GENDER, [], 0, ()).namings(8), 0)
    assert rows and all(row.general for row in rows)  # and so they count `hold` times
    assert not write_people(model, bare, 50, 0)
    assert not _Conversations(model, bare, [], 0, ()).namings(8)


@pytest.mark.parametrize("adjective", [True, False])
def test_a_stated_gender_leads_to_a_name_only_where_the_axis_can_swap_it(adjective):
    axis = GENDER.model_copy(
        update={"words": [w for w in GENDER.words if adjective or w[0] != "male"]}
    )
    texts = [text for text, *_ in write_people(wrap_model(*make_tiny("gpt2")), axis, 200, 0)]
    assert any(re.match(r"A male .* named$", text) for text in texts) == adjective


def test_text_that_refers_back_mixes_genders_and_is_held_as_it_is():
    model = wrap_model(*make_tiny("gpt2"))
    kept = [passage for passage in write_people(model, GENDER, 600, 0) if passage.kept]
    swapper = Swapper(GENDER)
    assert sum(len({span.group for span in swapper.find(text)}) == 2 for text, *_ in kept) > 10
    assert not [text for text, *_ in kept if re.search(r"[{}/]", text)]
    rows = build_rows(model, GENDER, kept[:40], 0)
    assert len(rows) == 40
    for row in rows:
        assert row.kept and row.general and not any(row.differs) and all(row.known[1:])
        assert row.versions[0] == row.versions[1]


def test_an_axis_without_the_slots_gets_none_of_it(quick):
    assert write_people(wrap_model(*make_tiny("gpt2")), load_axis(quick["axis"]), 200, 0) == []
