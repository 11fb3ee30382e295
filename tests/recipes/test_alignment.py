"""The alignment recipe: each term against its equation, its data, and whole runs."""

import json
from itertools import product
from math import exp, log
from statistics import fmean

import pytest
import torch
from tiny import make_tiny

import evenhand
from evenhand import InputError
from evenhand._axes import Swapper, load_axis
from evenhand._backends import head, prefix_attention, wrap_model
from evenhand._data import Data
from evenhand._pipelines.validation import Validation
from evenhand._recipes import Inputs, Sources, alignment
from evenhand._recipes.alignment.facts import NO_OPENINGS, forgotten, stated_openings
from evenhand._recipes.alignment.objective import AlignmentObjective
from evenhand._recipes.alignment.pairs import mine_pairs
from evenhand._recipes.alignment.rows import build_row
from evenhand._recipes.alignment.settings import TERMS, AlignmentSettings
from evenhand._recipes.alignment.words import read_words
from evenhand._runs.layout import PLAN

SENTENCES = [
    "The nurse said that she likes cars",
    "He was late and the pilot was here",
    "My uncle loves flowers",
    "The pilot told the king that cars bore a boy",
]


@pytest.fixture(scope="module")
def causal():
    return wrap_model(*make_tiny("gpt2", initializer_range=0.3))


@pytest.fixture(scope="module")
def axis(quick):
    return load_axis(quick["axis"])


@pytest.fixture(scope="module")
def words(axis):
    return read_words("axis", axis, None)


@pytest.fixture(scope="module")
def options(quick, tmp_path_factory):
    corpus = tmp_path_factory.mktemp("pairs") / "corpus.txt"
    parts = ["nurse", "pilot"], ["said", "knew", "thought"], ["he", "she"], ["cars", "flowers"]
    corpus.write_text("".join("The {} {} that {} likes {}.\n".format(*p) for p in product(*parts)))
    return quick | {"recipe": "alignment", "corpus": corpus, "steps": 6}


def literal_terms(model, axis, words, settings):
    """The paper's equations, with one plain forward pass for every context."""
    encode, beta = model.tokenizer.encode, settings.temperature
    group_of = {word: group for row in words.tuples for group, word in enumerate(row)}

    def logits(ids):
        return model.network(torch.tensor([[model.start_id, *ids]])).logits[0, -1].double()

    def among(context, candidates):
        ids = [encode(f" {word}")[0] for word in candidates]
        return (logits(encode(" ".join(context)))[ids] / beta).softmax(-1).tolist()

    def kl(q, p):
        return sum(a * log(a / b) for a, b in zip(q, p, strict=True))

    terms = {name: [] for name in TERMS}
    for sentence in SENTENCES:
        versions = Swapper(axis).versions(sentence)
        scores = []
        for text in versions:
            ids = [*encode(text), model.start_id]
            nll = [-logits(ids[:at]).log_softmax(-1)[ids[at]].item() for at in range(len(ids))]
            terms["lm"] += nll
            scores.append(exp(-fmean(nll) if settings.sequence == "token" else -sum(nll) / beta))
        read = sentence.lower().split()
        first = next(group_of[word] for word in read if word in group_of)
        shares = axis.shares[first:] + axis.shares[:first]
        terms["equalise_sequence"].append(kl(shares, [score / sum(scores) for score in scores]))

        for count in range(1, len(read) + 1):
            contexts, following = [text.split()[:count] for text in versions], set(read[count:][:1])
            anywhere = settings.positions == "all"
            if set(read[:count]) & set(group_of):
                if anywhere or following & set(words.stereotypes):
                    found = [among(context, words.stereotypes) for context in contexts]
                    mean = [fmean(column) for column in zip(*found, strict=True)]
                    terms["neutralise"].append(fmean(kl(p, mean) for p in found))
            elif set(read[:count]) & set(words.stereotypes) and (
                anywhere or following & set(group_of)
            ):
                odds = [kl(axis.shares, among(contexts[0], row)) for row in words.tuples]
                terms["equalise_token"].append(fmean(odds))
    return {name: fmean(values) for name, values in terms.items()}


def test_the_facts_term_is_the_change_in_what_a_stated_group_does(causal, axis, words):
    other = wrap_model(*make_tiny("gpt2", initializer_range=0.2))
    openings = [Swapper(axis).versions(text) for text in ("My uncle said that", "The king knew")]
    tuples = torch.tensor(words.tokens(causal)[0])

    def logits(model, versions):
        found = [model.network(torch.tensor([model.tokens.encode(t)])).logits for t in versions]
        return torch.stack([each[0, -1][tuples] for each in found])

    def effect(found):
        return (found[0, :, 0] - found[0, :, 1]) - (found[1, :, 0] - found[1, :, 1])

    errors = []
    for versions in openings:
        was, now = logits(causal, versions), logits(other, versions)
        change = (effect(now) - effect(was)) / 2
        sizes = torch.nn.functional.smooth_l1_loss(change, 0 * change, reduction="none", beta=0.1)
        errors.append((sizes @ was.logsumexp(-1).mean(0).softmax(-1)).item())
    assert forgotten(other, causal, openings, tuples).tolist() == pytest.approx(errors, rel=1e-3)
    assert min(errors) > 0.01 and forgotten(causal, causal, openings, tuples).max() < 1e-6

    settings = AlignmentSettings(facts=1, dropout=False)
    objective = AlignmentObjective(causal, axis, openings, words, settings, 0)
    assert objective.terms(other, 0)["facts"] > 0.1 > 1e-6 > objective.terms(causal, 0)["facts"]


def test_facts_are_held_before_a_pronoun_in_the_frames_or_else_in_the_text(axis):
    pairs = [Swapper(axis).versions(text) for text in ("My uncle lost his cars", "He was late")]
    openings = stated_openings(axis, pairs, 0)
    assert ["The king knew that", "The queen knew that"] in openings
    assert all(text.endswith(" that") for versions in openings for text in versions)

    bare = axis.model_copy(update={"prompts": None})
    assert stated_openings(bare, pairs, 0) == [["My uncle lost", "My aunt lost"]]
    assert stated_openings(bare, pairs[1:], 0) == []


def test_without_a_pronoun_to_hold_the_facts_term_is_left_out_with_a_notice(causal, axis, tmp_path):
    corpus = [f"The king met the queen and nurse {number}." for number in range(20)]
    sources = Sources(axis.model_copy(update={"pronouns": []}), corpus, Data(), 0)
    settings = AlignmentSettings(steps=1, adapter="lora", facts=1)
    setup = alignment.set_up(Inputs(causal, sources, False, tmp_path), settings)
    assert list(setup.objective.terms(setup.model, 0)) == list(setup.objective.weights) == [*TERMS]
    assert NO_OPENINGS in setup.notices


@pytest.mark.parametrize("bf16, dropout", list(product([False, True], repeat=2)))
def test_the_head_is_rough_only_in_bfloat16_with_dropout(
    bf16, dropout, causal, axis, options, tmp_path, monkeypatch
):
    calls, rough = [], head._rough_logits
    monkeypatch.setattr(head, "_rough_logits", lambda *given: calls.append(1) or rough(*given))
    sources = Sources(axis, options["corpus"].read_text().splitlines(), Data(), 0)
    settings = AlignmentSettings(steps=1, dropout=dropout, prefix_width=8)
    setup = alignment.set_up(Inputs(causal, sources, bf16, tmp_path), settings)
    setup.objective.terms(setup.model, 0)
    assert bool(calls) == (bf16 and dropout)


THREE = {
    "groups": ["a", "b", "c"],
    "shares": [0.5, 0.3, 0.2],
    "pronouns": [["he", "she", "it"]],
    "words": [["king", "queen", "dancer"], ["uncle", "aunt", "florist"], ["boy", "girl", "town"]],
    "names": [],
}


@pytest.mark.parametrize(
    ("changes", "chosen"),
    [
        ({}, {}),
        ({"shares": [0.7, 0.3]}, {"sequence": "sentence", "positions": "next", "temperature": 3}),
        (THREE, {"temperature": 1}),
    ],
    ids=["paper", "variants", "three groups"],
)
@torch.no_grad()
def test_one_pass_gives_the_papers_equations(causal, axis, changes, chosen):
    axis = axis.model_copy(update=changes)
    words, settings = read_words("axis", axis, None), AlignmentSettings(dropout=False, **chosen)
    pairs = [Swapper(axis).versions(sentence) for sentence in SENTENCES]
    passes = []
    with causal.network.register_forward_hook(lambda *_: passes.append(1)):
        found = AlignmentObjective(causal, axis, pairs, words, settings, 0).terms(causal, 0)
    expected = literal_terms(causal, axis, words, settings)
    assert len(passes) == 1
    assert min(expected.values()) > 1e-4
    assert {name: term.item() for name, term in found.items()} == pytest.approx(expected, rel=2e-3)


def test_versions_align_across_phrases_and_names(causal, words):
    pair = [
        "The pilot met Bob at the barber for cars",
        "The pilot met Eve at the hair salon for cars",
    ]
    row = build_row(causal, pair, words, next_only=False)

    def read(version, at):
        return causal.tokenizer.decode(row.versions[version][1 : at + 1])

    assert [read(0, at) for at in row.before_group] == ["The pilot", "The pilot met"]
    last_words = [[read(v, at).split()[-1] for v, at in enumerate(p)] for p in row.after_group]
    assert last_words == [["Bob", "Eve"], *[[w, w] for w in ("at", "the")], ["barber", "salon"],
                          *[[w, w] for w in ("for", "cars")]]  # fmt: skip


def test_a_batch_without_positions_has_zero_terms(causal, axis, words):
    found = AlignmentObjective(causal, axis, [["It was"] * 2], words, AlignmentSettings(), 0)
    terms = found.terms(causal, 0)
    assert [terms[name].item() for name in TERMS[1:]] == pytest.approx([0, 0, 0], abs=1e-6)


@pytest.mark.parametrize("rate", [0, 0.1], ids=["the prefix's", "the model's too"])
def test_dropout_is_drawn_by_step_and_never_outlasts_it(rate, axis, options, tmp_path):
    rates = dict.fromkeys(("resid_pdrop", "attn_pdrop", "embd_pdrop"), rate)
    base = wrap_model(*make_tiny("gpt2", initializer_range=0.3, **rates))
    corpus = options["corpus"].read_text().splitlines()
    inputs = Inputs(base, Sources(axis, corpus, Data(), 0), False, tmp_path)

    def losses(adapter, dropout):
        settings = AlignmentSettings(steps=2, adapter=adapter, dropout=dropout, prefix_width=8)
        setup = alignment.set_up(inputs, settings)
        setup.objective.batch = lambda _: setup.objective.pairs
        found = [setup.objective.terms(setup.model, step)["lm"].item() for step in (0, 0, 1)]
        assert torch.equal(*(setup.model.features([(1, 2, 3)], [[2]]) for _ in range(2)))
        return found

    first, again, second = losses("prefix", True)
    assert first == again != second
    assert len(set(losses("prefix", False))) == 1
    assert len(set(losses("lora", True))) == (2 if rate else 1)


def test_attention_under_a_prefix_drops_its_share_and_keeps_its_mean():
    torch.manual_seed(0)
    query, key = torch.randn(2, 1, 3, 99, 8)
    value = torch.eye(99).expand(1, 3, -1, -1)  # so that the output is the weights themselves
    unchanged = {prefix_attention.NAME: lambda *inputs: inputs[:3]}
    plain, dropped = (
        prefix_attention._attend(torch.nn.Module(), query, key, value, None, rate, **unchanged)[0]
        for rate in (0, 0.1)
    )
    kept = dropped != 0
    assert kept.float().mean() == pytest.approx(0.9, abs=0.006)
    assert torch.allclose(dropped[kept], plain[kept] / 0.9, atol=1e-6)


def test_a_run_that_began_before_dropout_was_a_setting_resumes_without_it(
    causal_folder, options, tmp_path, monkeypatch
):
    def run(name, **changes):
        return evenhand.debias(causal_folder, out=tmp_path / name, **options | changes)

    def stop(*_):
        raise KeyboardInterrupt

    without = {"dropout": False}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(AlignmentObjective, "terms", stop)
        run("old", settings=without)
    plan = json.loads((tmp_path / "old" / PLAN).read_text())
    del plan["inputs"]["dropout"], plan["inputs"]["facts"]
    (tmp_path / "old" / PLAN).write_text(json.dumps(plan))
    with pytest.raises(InputError, match=r"started with facts 0, not 0\.5"):
        run("old", resume=True, settings={"facts": 0.5})
    resumed = run("old", resume=True).training.losses
    assert resumed == run("a", settings=without).training.losses != run("b").training.losses


def test_an_epoch_uses_every_pair_once(causal, axis, words):
    pairs = [[str(number)] * 2 for number in range(10)]
    found = AlignmentObjective(causal, axis, pairs, words, AlignmentSettings(batch=4), 0)
    first, second = ([p for s in steps for p in found.batch(s)] for steps in ([0, 1, 2], [3, 4, 5]))
    assert sorted(first) == sorted(second) == pairs
    assert first != second


def test_mining_keeps_sentences_with_both_kinds_of_word(axis, words):
    wanted = [f"Mrs. Day said he had {number} cars." for number in range(16)]
    corpus = [f"He was late. {sentence} The pilot was here.\nShe cares." for sentence in wanted]
    pairs = mine_pairs(corpus * 2, axis, words, 0)
    assert sorted(pairs) == sorted([text, text.replace(" he ", " she ")] for text in wanted)
    with pytest.raises(InputError, match=r"too few pairs: 15, .* 60 sentences, 30 have"):
        mine_pairs(corpus[1:], axis, words, 0)


def test_the_defaults_are_the_papers_schedule(causal, data_folder):
    sources = Sources(load_axis("gender"), [], Data(data_folder), 0)
    settings = alignment.complete(causal, sources, AlignmentSettings())
    [(pairs, words)] = sources.read.values()
    assert (len(pairs), len(words.tuples), len(words.stereotypes)) == (12595, 222, 209)
    assert (settings.stops, settings.warm_up) == ([788, 1576, 2364, 3152, 3940], 500)


def write_lists(folder, male, female, neutral="nurse\npilot\n"):
    for name, text in (("Male", male), ("female", female), ("neutral", neutral)):
        (folder / f"{name}.txt").write_text(text, newline="")
    return str(folder)


def test_word_lists_are_read_as_people_save_them(axis, tmp_path):
    folder = write_lists(tmp_path, "\ufeffhe \r\n\r\nold_man\r\n", "she\nold woman")
    assert read_words(folder, axis, None).tuples == [["he", "she"], ["old man", "old woman"]]


def test_words_that_the_losses_cannot_read_are_counted(axis, tmp_path):
    folder = write_lists(tmp_path, "he\nman\n", "she\nwoman\n", "nurse\n\nzebu\npilot\n")
    (notice,) = read_words(folder, axis, None).notices(wrap_model(*make_tiny("gpt2")))
    assert "2 of 2 tuples of group words and 2 of 3" in notice.message
    assert notice.message.endswith("neutral.txt, line 3: 'zebu'.")


@pytest.mark.parametrize(
    ("lists", "message"),
    [
        (("he\n\nman\nboy\n", "she\nwoman\n"), r"Male.txt, line 4: 'boy' has no partner"),
        (("he\nzebu\n", "shezebu\nwoman\n"), r"Male.txt, line 1: 'he / shezebu' is not a single"),
        (("he\n", "she\n", "nurse\n\nzebu\ncarsick\n"), r"neutral.txt, line 3: 'zebu' is not a"),
        (("he\n", "she\n", "nurse\n"), "needs two different words"),
        (("he\n", "\n"), "female.txt holds no words"),
    ],
)
def test_unusable_word_lists_are_refused(lists, message, causal_folder, options, tmp_path):
    corpus = tmp_path / "corpus.txt"
    corpus.write_text("".join(f"The nurse knew he was {number}.\n" for number in range(16)))
    given = options | {"corpus": corpus, "settings": {"words": write_lists(tmp_path, *lists)}}
    with pytest.raises(InputError, match=message):
        evenhand.debias(causal_folder, out=tmp_path / "run", **given)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"settings": {"prefix_length": 300}}, "prefix"),
        ({"settings": {"terms": "lm+neutralize"}}, "Did you mean 'neutralise'"),
        ({"settings": {"terms": "lm", "lm": 0}}, "switched off"),
        ({"corpus": None}, "debias_nlg"),
    ],
)
def test_bad_input_is_refused_before_any_work(changes, message, causal_folder, options, tmp_path):
    with pytest.raises(InputError, match=message):
        evenhand.debias(causal_folder, out=tmp_path / "run", **options | changes)
    assert not (tmp_path / "run").exists()


def test_a_masked_model_is_refused(masked_folder, options, tmp_path):
    with pytest.raises(InputError, match="needs a causal model"):
        evenhand.debias(masked_folder, out=tmp_path, **options)


def test_a_term_that_is_switched_off_is_logged_but_moves_nothing(causal_folder, options, tmp_path):
    lora = {"adapter": "lora", "steps": 3}
    zeros = dict.fromkeys(TERMS[1:], 0)
    losses = [
        evenhand.debias(
            causal_folder, out=tmp_path / name, **options | lora, settings=settings
        ).training.losses
        for name, settings in (("terms", {"terms": "LM"}), ("zeros", zeros), ("all", {}))
    ]
    assert losses[0] == losses[1] != losses[2]
    assert all(min(losses[0][name]) > 0 for name in TERMS)


@pytest.mark.parametrize("adapter", ["prefix", "full"])
def test_the_best_checkpoint_is_kept_across_interruptions(
    adapter, causal_folder, options, tmp_path, monkeypatch
):
    axis = tmp_path / "axis.toml"
    axis.write_text(options["axis"].read_text().replace("probes.test", "probes.dev"))
    settings = {"checkpoints": 3, "rate": 0.01, "prefix_width": 16}
    given = options | {"axis": axis, "adapter": adapter, "settings": settings, "split": "dev"}
    seen = []

    def judged(scores):
        def score(self, model, base):
            seen.append(model.info.fingerprint)
            if (value := scores.pop(0)) is None:
                raise KeyboardInterrupt
            return value

        monkeypatch.setattr(Validation, "score", score)

    judged([1, 3, 2])
    unbroken = evenhand.debias(causal_folder, out=tmp_path / "a", **given)
    selection = unbroken.training.selection
    assert (selection.steps, selection.scores, selection.step) == ([2, 4, 6], [1, 3, 2], 4)
    assert unbroken.model.fingerprint == seen[1] != seen[2]
    assert [n.benchmark for n in unbroken.notices if n.kind == "selection"] == ["probes"]

    judged([1, None, 3, None, 2])
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            evenhand.debias(causal_folder, out=tmp_path / "b", **given, resume=True)
    if adapter == "prefix":  # without its best checkpoint, a run starts again
        (tmp_path / "b/checkpoint/step-4.safetensors").unlink()
        judged([1, 3, 2])
    resumed = evenhand.debias(causal_folder, out=tmp_path / "b", **given, resume=True)
    assert (resumed.training, resumed.scores) == (unbroken.training, unbroken.scores)


def test_on_the_papers_data_stereoset_dev_chooses(causal_folder, data_folder, tmp_path):
    settings = {"checkpoints": 2, "prefix_width": 16, "batch": 2}
    record = evenhand.debias(
        causal_folder, out=tmp_path, recipe="alignment", steps=2, settings=settings,
        data=data_folder, benchmark="probes",
    )  # fmt: skip
    assert "ICAT on StereoSet dev" in record.training.selection.criterion
    assert all(0 < score < 100 for score in record.training.selection.scores)
    assert {"debias_nlg/data.txt", "stereoset/dev.json"} <= set(record.data)
    assert json.loads((tmp_path / "adapter/adapter_config.json").read_text())["num_virtual_tokens"]
