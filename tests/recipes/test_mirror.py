"""The mirror recipe's target, alignment and fast paths, each against what it should be."""

import copy
import re
from collections import Counter
from math import log

import peft
import pytest
import torch
from tiny import make_tiny
from torch.distributions import Categorical

from evenhand._axes import Swapper, load_axis
from evenhand._backends import wrap_model
from evenhand._backends.adapters import open_adapter
from evenhand._backends.lora import attach_lora, save_lora, weight_size
from evenhand._backends.model import block_layers, share_weights
from evenhand._common.errors import InputError
from evenhand._data import Data
from evenhand._recipes import Sources, choose_recipe
from evenhand._recipes.mirror import objective
from evenhand._recipes.mirror.english import write_english
from evenhand._recipes.mirror.openings import write_openings
from evenhand._recipes.mirror.rows import build_rows
from evenhand._recipes.mirror.running import write_running
from evenhand._recipes.mirror.settings import MirrorSettings
from evenhand._recipes.mirror.target import mirror_target
from evenhand._recipes.mirror.text import Passage, without_probe_jobs, write_passages
from evenhand._recipes.mirror.words import GroupWords, group_words
from evenhand._training import train


@pytest.fixture(scope="module")
def causal():
    return wrap_model(*make_tiny("gpt2"))


@pytest.fixture(scope="module")
def axis(quick):
    return load_axis(quick["axis"])


def target_for(male, female, *, shares=(0.5, 0.5), known=False):
    """The target over he, she, pregnant, cars and flowers, from two versions' probabilities."""
    protected = torch.tensor([True, True, True, False, False])
    pair = torch.tensor([0, 1])
    words = GroupWords(pair, pair, torch.tensor([shares]).log(), torch.tensor([True]), protected)
    frozen = torch.tensor([[male], [female]]).log()
    flags = {"shared": torch.tensor([male != female]), "known": torch.tensor([known])}
    return mirror_target(frozen, words, ~protected, **flags, sharpen=1)[:, 0].exp()


def test_without_a_stated_group_pronouns_take_the_target_shares():
    nurse = [0.04, 0.36, 0.1, 0.2, 0.3]
    assert target_for(nurse, nurse)[0].tolist() == pytest.approx([0.2, 0.2, 0.1, 0.2, 0.3])
    assert target_for(nurse, nurse, shares=(0.75, 0.25))[0, :2].tolist() == pytest.approx(
        [0.3, 0.1]
    )
    assert target_for(nurse, nurse, known=True)[0].tolist() == pytest.approx(nurse)


def test_a_stated_group_keeps_its_pronoun_and_its_own_words_but_no_stereotype():
    male, female = target_for([0.32, 0.08, 0.001, 0.499, 0.1], [0.004, 0.256, 0.1, 0.14, 0.5])
    # Odds of 4 and 1/64 share a pull of 1/4, which leaves 16 and 1/16.
    assert (male[0] / male[1]).item() == pytest.approx(16, rel=1e-4)
    assert (female[1] / female[0]).item() == pytest.approx(16, rel=1e-4)
    assert (male[3] / male[4]).item() == pytest.approx((female[3] / female[4]).item())
    assert (female[2] / female[3] / (male[2] / male[3])).item() == pytest.approx(100, rel=1e-4)


def test_her_is_balanced_against_him_and_his_together(causal, axis):
    words = group_words(causal, axis, torch.zeros(causal.head.out_features))
    cell = dict(zip(words.tokens.tolist(), words.cell.tolist(), strict=True))
    him, his, her = (cell[causal.tokenizer.encode(f" {word}")[0]] for word in ("him", "his", "her"))
    assert him == his == her - 1


def test_versions_align_across_words_of_different_lengths(causal):
    passages = [Passage("The actor said Obama was late"), Passage("in the town")]
    row, _ = build_rows(causal, load_axis("gender"), passages, 0)
    read = [
        [causal.tokenizer.decode(ids[: at + 1], skip_special_tokens=True) for at in positions]
        for ids, positions in zip(row.versions, row.positions, strict=True)
    ]
    assert len(row.versions[0]) != len(row.versions[1])
    assert [text.replace("actor", "actress") for text in read[0]] == read[1]
    assert read[0][-1] == "The actor said Obama was late"
    assert row.differs == ["actor" in text for text in read[0]]
    assert row.known == [" O" in text for text in read[0]]


def test_visible_tokens_are_those_that_all_versions_show(axis):
    masked = wrap_model(*make_tiny("bert"))
    text = "The actor said that he was late"
    [row] = build_rows(masked, load_axis("gender"), [Passage(text, len(text), 20)], 1)
    shown = [
        masked.tokenizer.decode([ids[at] for at in visible])
        for ids, visible in zip(row.versions, row.visible, strict=True)
    ]
    assert row.visible[0] != row.visible[1]
    assert shown == ["the said that was late"] * 2

    settings = MirrorSettings(steps=1, twin_visible=1, hold_visible=1, overshoot=0)
    model = nudged(masked)
    found = objective.MirrorObjective(masked, axis, [row], settings, 0).terms(model, 0)
    was, now = (
        torch.stack([m.features([i], [v]) for i, v in zip(row.versions, row.visible, strict=True)])
        for m in (masked, model)
    )
    spread = was.var(1).sum(-1).mean().sqrt()
    apart, moved = (now[0] - now[1]) / spread, (now.mean(0) - was.mean(0)) / spread
    assert found["twin_visible"].item() == pytest.approx(apart.norm(dim=-1).mean().item(), rel=0.02)
    assert found["hold_visible"].item() == pytest.approx(
        moved.square().sum(-1).mean().item(), rel=1e-3
    )


def test_a_masked_model_holds_on_to_unfamiliar_words_and_names():
    gender, masked = load_axis("gender"), wrap_model(*make_tiny("bert"))
    ordinary = [passage for passage in write_passages(masked, gender, 600, 0) if not passage.vetted]
    frames = {frame.replace("|", " ") for frame in gender.prompts.neutral}
    assert sum(passage.text in frames for passage in ordinary) < 0.1 * len(ordinary)
    strangers = [passage for passage in ordinary if passage.focus is not None]
    assert len(strangers) > 5
    assert all(re.match(r"(?i)h[ei]|she", text[focus:]) for text, _, focus, *_ in strangers)


def test_training_text_never_names_a_probe_job():
    gender = load_axis("gender")
    jobs = "|".join(job for probes in gender.probes.values() for job in probes.jobs)
    written = write_passages(wrap_model(*make_tiny("bert")), gender, 3000, 0)
    passages = without_probe_jobs(written, [gender])
    assert len(passages) > 2950
    assert not [p.text for p in passages if re.search(rf"\b({jobs})s?\b", p.text, re.IGNORECASE)]
    [cut] = without_probe_jobs([Passage("She married two Plumbers last year")], [gender])
    assert cut.text == "She married two"


def nudged(model, **options):
    """The model with an adapter that already does something."""
    adapted = attach_lora(model, rank=4, seed=0, **options)
    generator = torch.Generator().manual_seed(0)
    for name, weight in adapted.network.named_parameters():
        if "lora_B" in name:
            weight.data.normal_(0, 0.05, generator=generator)
    return adapted


def test_the_sampled_vocabulary_estimates_the_whole_one(causal, axis, monkeypatch):
    rows = build_rows(causal, axis, write_passages(causal, axis, 30, 0), 0)
    model = nudged(causal)
    monkeypatch.setattr(objective, "LIKELY", 1)
    found = objective.MirrorObjective(causal, axis, rows, MirrorSettings(steps=6), 0)

    def mean_terms(sampled):
        monkeypatch.setattr(objective, "SAMPLED", sampled)
        steps = [found.terms(model, step) for step in range(6)]
        return {name: sum(terms[name].item() for terms in steps) for name in steps[0]}

    estimate = mean_terms(100)
    tokens, stands_for = found.vocabulary(0)
    assert len(tokens) < causal.head.out_features
    assert stands_for.logsumexp(0).item() == pytest.approx(log(causal.head.out_features))
    assert estimate == pytest.approx(mean_terms(10**6), rel=0.1)


def test_the_anchor_charges_for_a_change_in_entropy(causal, axis, monkeypatch):
    row = build_rows(causal, axis, [Passage("the nurse said that it was late", kept=True)], 0)[0]
    model = nudged(causal)
    monkeypatch.setattr(objective, "SAMPLED", 10**6)

    def anchor(entropy):
        settings = MirrorSettings(steps=1, hold=1, entropy=entropy)
        return objective.MirrorObjective(causal, axis, [row], settings, 0).terms(model, 0)["anchor"]

    now, was = (
        Categorical(logits=each.logits(each.features(row.versions[:1], row.positions[:1])))
        for each in (model, causal)
    )
    expected = (now.entropy() - was.entropy()).square().mean().item()
    assert (anchor(1e4) - anchor(0)).item() == pytest.approx(1e4 * expected, rel=0.02)
    assert 1e4 * expected > anchor(0)


@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
def test_the_fused_lora_has_pefts_gradients(architecture, tmp_path):
    base = wrap_model(*make_tiny(architecture))
    ours = nudged(base).network
    save_lora(nudged(base), tmp_path, base="", revision=None, scale=1)
    theirs = open_adapter(share_weights(base.network), str(tmp_path)).requires_grad_(True)
    assert isinstance(theirs, peft.PeftModel)
    ids = torch.tensor([[5, 9, 200, 31]])
    for network in (ours, theirs):
        network(input_ids=ids, labels=ids).loss.backward()
    expected = dict(theirs.named_parameters())
    trained = {name: weight for name, weight in ours.named_parameters() if weight.requires_grad}
    assert len(trained) >= 16
    for name, weight in trained.items():
        assert torch.allclose(weight.grad, expected[name].grad, atol=1e-5)


@pytest.mark.parametrize("architecture", ["gpt2", "llama", "bert"])
def test_bf16_training_follows_float32_and_spares_the_base(architecture, axis):
    base = wrap_model(*make_tiny(architecture))
    rows = build_rows(base, axis, write_passages(base, axis, 30, 0), 0)
    settings = MirrorSettings(steps=4, batch_tokens=100)
    losses = []
    for bf16 in (False, True):
        model = attach_lora(base, rank=4, seed=0, bf16=bf16)
        found = objective.MirrorObjective(model, axis, rows, settings, 0)
        losses.append(train(model, found, settings).losses["pronoun"])
    assert losses[1] == pytest.approx(losses[0], rel=0.1)
    assert losses[1] != losses[0]
    assert {weight.dtype for weight in base.network.parameters()} == {torch.float32}


def test_masked_defaults_yield_to_the_users_choice(causal):
    recipe, [settings] = choose_recipe("mirror", {"steps": 7})
    assert recipe.for_model(settings, causal) == settings
    masked = recipe.for_model(settings, wrap_model(*make_tiny("bert")))
    assert (masked.steps, masked.rows) == (7, recipe.masked_defaults["rows"])
    assert masked.rows != settings.rows


def test_every_step_has_running_text_and_all_rows_are_used_alike(causal, axis):
    texts = write_passages(causal, axis, 40, 0) + write_running(causal, axis, 40, 0)
    rows = build_rows(causal, axis, texts, 0)
    batches = objective._batches(rows, 30, 160, 0)
    assert all(any(rows[number].running for number in batch) for batch in batches)
    uses = Counter(number for batch in batches for number in batch)
    for running in (True, False):
        counts = [uses[number] for number, row in enumerate(rows) if row.running == running]
        assert max(counts) - min(counts) <= 1 <= min(counts)


@pytest.mark.parametrize("architecture", ["gpt2", "bert"])
def test_english_pronouns_are_held_as_they_were(architecture, axis):
    model = wrap_model(*make_tiny(architecture))
    passages = write_english(model, 300, 0)
    rows = build_rows(model, axis, passages, 0)
    assert len(rows) > 50
    for row in rows:
        assert row.general and not any(row.differs)
        if model.causal:
            assert row.asks and row.versions[0] != row.versions[1]
        else:
            assert not re.search(r"(him|her)self", model.tokenizer.decode(row.versions[0]))


def test_openings_end_at_a_guess_and_state_no_group():
    axis = load_axis("gender")
    texts = [each.text for each in write_openings(axis, 300, 0)]
    assert len(set(texts)) > 250 and texts != [each.text for each in write_openings(axis, 300, 1)]
    assert not any(map(Swapper(axis).find, texts))
    frames = axis.prompts.model_copy(update={"unstated": ["the cook said|he left.", "He went|on."]})
    found = write_openings(axis.model_copy(update={"prompts": frames}), 4, 0)
    assert [each.text for each in found] == ["The cook said"] * 2


def completed(model, axis, **given):
    recipe, [settings] = choose_recipe("mirror", given)
    return recipe.complete(model, Sources(axis, [], Data(), 0), recipe.for_model(settings, model))


def test_each_optimiser_brings_its_own_defaults(causal, axis):
    muon, adamw = completed(causal, axis), completed(causal, axis, optimiser="adamw", twin=3)
    assert (muon.optimiser, adamw.twin, adamw.rate) == ("muon", 3, 1.5e-3)
    assert adamw.steps * adamw.batch_tokens > 3 * muon.steps * muon.batch_tokens
    assert completed(causal, axis, adapter="prefix").steps == adamw.steps
    assert completed(causal, load_axis("race")).optimiser == "adamw"
    network, tokenizer = make_tiny("llama")
    tokenizer = copy.deepcopy(tokenizer)
    tokenizer.chat_template = "{% for m in messages %}{{ m.content }} : {% endfor %}"
    chat = completed(wrap_model(network, tokenizer), axis)
    assert chat.optimiser == "muon" and chat.chat and chat.batch_tokens > muon.batch_tokens
    assert chat.openings and not muon.openings
    plain = completed(wrap_model(network, tokenizer), axis, chat=0)
    assert plain.rate > chat.rate and (plain.steps, plain.openings) == (muon.steps, 0)
    masked = completed(wrap_model(*make_tiny("bert")), axis, adapter="full")
    assert masked.optimiser == "adamw" and masked.steps > adamw.steps
    french = completed(wrap_model(network, tokenizer), axis.model_copy(update={"language": "fr"}))
    assert chat.steps > french.steps == muon.steps
    with pytest.raises(InputError, match="whole frames"):
        completed(wrap_model(*make_tiny("bert")), axis, openings=1)
    with pytest.raises(InputError, match="only a LoRA"):
        completed(causal, axis, adapter="full", optimiser="muon")


@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
def test_muons_rate_follows_the_size_of_the_weights(architecture, axis):
    rates = []
    for size in (0.05, 0.2):
        model = wrap_model(*make_tiny(architecture))
        for layer in block_layers(model.network).values():
            layer.weight.data = layer.weight.sign() * size
        assert weight_size(model) == pytest.approx(size, rel=0.1)
        rates.append(completed(model, axis).rate)
    assert rates[1] == pytest.approx(2 * rates[0], rel=0.05)
