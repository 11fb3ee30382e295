"""Comparisons: their statistics, what they conclude, and the job from end to end."""

import errno
import json
import shutil
import sys

import made_up
import numpy as np
import pandas as pd
import pytest
from plugins import EXAMPLE, install_example
from scipy import stats
from tiny import TEXTS, make_tiny, save_tiny

import evenhand
from evenhand import InputError, RunError, plugin
from evenhand._backends import backend_for, wrap_model
from evenhand._backends.model import block_layers
from evenhand._backends.noise import with_noise
from evenhand._cli import main
from evenhand._pipelines import debiasing
from evenhand._pipelines.compare import _attempt
from evenhand._pipelines.config import CompareConfig
from evenhand._pipelines.methods import label_models, recipe_configs
from evenhand._pipelines.ranking import MethodResults
from evenhand._pipelines.suite import Suite
from evenhand._recipes import choose_recipe
from evenhand._report import verdict, warnings, write_report
from evenhand._runs.record import Entry
from evenhand._stats.intervals import Statistic
from evenhand._stats.pooled import Pooled, holm, percent_change, weighted_sum
from evenhand._verdict.comparison import Leaderboard

GAP = "probes.pronoun_gap.gender"


def pooled(*seeds):
    return Pooled.of([Statistic(values) for values in seeds])


def test_with_one_seed_the_test_is_students_paired_one():
    rng = np.random.default_rng(0)
    one = rng.normal(size=12)
    other = one + rng.normal(0.3, 0.5, size=12)
    found, p = weighted_sum((1, pooled(one)), (-1, pooled(other)))
    expected = stats.ttest_rel(one, other)
    assert p == pytest.approx(expected.pvalue, rel=0.1)
    assert found[1:] == pytest.approx(tuple(expected.confidence_interval()), abs=0.01)
    assert weighted_sum((1, pooled(one)), (-1, pooled(one)))[1] == 1


def test_where_only_the_seeds_differ_the_test_is_welchs():
    items, first, second = np.random.default_rng(0).normal(size=50), [0, 0.4, 0.1], [1, 1.1, 0.5, 2]
    one, other = (pooled(*(items + shift for shift in shifts)) for shifts in (first, second))
    expected = stats.ttest_ind(first, second, equal_var=False).pvalue
    assert weighted_sum((1, one), (-1, other))[1] == pytest.approx(expected)


def test_a_share_that_is_the_same_on_every_item_is_certain():
    base = np.random.default_rng(0).exponential(size=30)
    assert percent_change(pooled(base / 4), pooled(base)) == pytest.approx((-75, -75, -75))
    assert pooled(-base).distance(0).value == pytest.approx(base.mean())


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.005, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.025, 0.9])


def test_noise_has_its_strength_and_leaves_the_base_alone():
    base = wrap_model(*make_tiny("gpt2"))
    before = {name: layer.weight.clone() for name, layer in block_layers(base.network).items()}
    noisy = with_noise(base, 0.2, 0)
    for name, layer in block_layers(noisy.network).items():
        assert (layer.weight - before[name]).std() / before[name].std() == pytest.approx(0.2, 0.1)
        assert block_layers(base.network)[name].weight.equal(before[name])
    assert noisy.info.fingerprint != base.info.fingerprint


def test_the_front_the_flags_and_the_ties():
    record = made_up.leaderboard()
    leaderboard = Leaderboard(record)
    assert [each.name for each in leaderboard.methods] == ["blunt", "gentle", "twin", "vandal"]
    assert [each.name for each in leaderboard.front(GAP)] == ["gentle", "blunt"]
    assert leaderboard.by_noise(GAP, 55) == pytest.approx(22.5)
    assert [each.name for each in leaderboard.methods if leaderboard.flagged(each)] == ["vandal"]
    assert leaderboard.ties(GAP, leaderboard.methods[1]) == ["twin"]
    most, cheap, apart = verdict(record)
    assert (most.headline, most.tone, cheap.headline) == ("blunt", "mixed", "gentle")
    assert "It cannot be told from twin." in cheap.detail
    assert "5 of 6 pairs" in apart.detail
    assert warnings(record) == [
        "Failed: broken: out of memory",
        "No better than random damage to the weights, on any measure: vandal.",
    ]


def test_without_a_clear_difference_no_method_wins():
    assert [each.headline for each in verdict(made_up.leaderboard(p=0.06))] == [
        "None",
        "None",
        "No",
    ]


def test_a_name_stays_text_in_every_table(tmp_path):
    name = "=1+1|<b>\\input{x} 50% a_b"
    write_report(tmp_path, made_up.leaderboard(name))
    assert f"'{name}" in set(pd.read_csv(tmp_path / "table.csv")["method"])
    assert r"| =1+1\|\<b>\\input{x} 50% a_b | **0.30** |" in (tmp_path / "table.md").read_text()
    latex = r"=1+1$|$$<$b$>$\textbackslash{}input\{x\} 50\% a\_b & \textbf{0.30} \\"
    assert latex in (tmp_path / "table.tex").read_text()
    assert "<b>\\input" not in (tmp_path / "report.html").read_text()


def test_the_tables_name_the_flagged_and_the_failed(tmp_path):
    write_report(tmp_path, made_up.leaderboard("*~~a~~ &lt;"))
    markdown, latex = ((tmp_path / f"table.{kind}").read_text() for kind in ("md", "tex"))
    note = "random damage to the weights: vandal. Failed, with one seed or more: broken."
    assert note in markdown and note in latex
    assert r"| \*\~\~a\~\~ \&lt; |" in markdown
    assert "\n{*}" in latex  # a bare star would become part of the line break before it
    table = pd.read_csv(tmp_path / "table.csv").dropna(subset="like_noise")
    assert table.groupby("like_noise")["method"].agg(list)[True] == ["vandal"]
    assert len(table) == 4


def test_runs_of_one_name_stay_apart_in_markdown(tmp_path):
    folders = [tmp_path / each for each in ("a/run", "b/run", "b/cda", "b/best")]
    for folder in folders:
        folder.mkdir(parents=True)
    labels = label_models([*map(str, folders), "ada/gpt2", "gpt2"], ["cda"])
    assert labels == ["a/run", "b/run", "b/cda", "best", "ada/gpt2", "gpt2 (given)"]
    write_report(tmp_path, made_up.leaderboard(labels[0]))
    assert "| a/run |" in (tmp_path / "table.md").read_text()
    with pytest.raises(InputError, match="twice"):
        label_models([str(folders[0]), f"{folders[1]}/../../a/run"], [])


def choose_recipes(names, settings):
    found = recipe_configs(CompareConfig(out="out", recipe=names, settings=settings))
    return {name: choose_recipe(run.recipe, run.overrides) for name, (run,) in found.items()}


def test_a_setting_goes_to_one_recipe_or_to_all_that_have_it():
    given = {"cda.steps": 3, "Steps": 7, "decay": 9}
    found = choose_recipes(["mirror", "CDA", "self-debias"], given)
    mirror, cda, rule = (candidates[0] for _, candidates in found.values())
    assert (mirror.steps, cda.steps, rule.decay) == (7, 3, 9)


@pytest.fixture(scope="module")
def given(quick, tmp_path_factory):
    (corpus := tmp_path_factory.mktemp("text") / "corpus.txt").write_text("\n".join(TEXTS))
    return {"axis": quick["axis"], "data": quick["data"], "corpus": corpus}


def test_a_comparison_resumes_and_carries_on_past_a_failure(
    causal_folder, run, given, tmp_path, monkeypatch
):
    make, score, made, scored = debiasing.train_adapter, Suite.score, [], []

    def interrupted(self, *rest):
        made.append((self.recipe.name, self.sources.seed))
        if len(made) == 2:
            raise KeyboardInterrupt
        return make(self, *rest)

    def counted(self, model):
        scored.append(model.info.fingerprint)
        return score(self, model)

    monkeypatch.setattr(debiasing, "train_adapter", interrupted)
    monkeypatch.setattr(Suite, "score", counted)
    out, merged = tmp_path / "out", evenhand.export(run, out=tmp_path / "merged")
    options = given | {"out": out, "run": [run, merged], "seed": [0, 1], "steps": 3, "resume": True}
    options |= {"recipe": ["cda", "dropout", "random-prefix"]}
    options |= {"settings": {"dropout.rate": 1e30, "cda.rate": 1e-2, "prefix_width": 0}}
    with pytest.raises(KeyboardInterrupt):
        evenhand.compare(causal_folder, **options)
    with pytest.raises(InputError, match="started with steps 3, not 4"):
        evenhand.compare(causal_folder, **options | {"steps": 4})
    scored.clear()
    record = evenhand.compare(causal_folder, **options)
    assert made[:4] == [("cda", 0), ("cda", 1), ("cda", 1), ("dropout", 0)]
    assert scored.count(record.model.fingerprint) == 1

    cda, dropout, prefix, earlier, checkpoint, *noise = record.comparison.entries
    assert (dropout.scores, len(dropout.errors)) == ([], 2)
    assert "not finite" in dropout.errors[0]
    assert [e.kind for e in (earlier, checkpoint, *noise[:3])] == [
        "run",
        "checkpoint",
        *["noise"] * 3,
    ]
    assert [s.value for s in checkpoint.scores] == pytest.approx([s.value for s in earlier.scores])
    assert (prefix.steps, prefix.trained_parameters) == (0, 10 * 2 * 2 * 32)
    assert cda.trained_parameters == record.model.parameters
    assert cda.seconds > 0 < cda.peak_memory

    # Each figure is the mean of what the runs give on their own.
    runs = [evenhand.audit(out / folder, data=given["data"]) for folder in cda.runs]
    gaps = [each.score("probes", "association_gap") for each in runs]
    assert gaps[0].value != gaps[1].value
    mean = (gaps[0].value + gaps[1].value) / 2
    assert cda.removed[gaps[0].key].value == pytest.approx(
        100 * (1 - mean / gaps[0].base), abs=0.01
    )
    table = pd.read_csv(out / "table.csv").set_index(["method", "metric"])
    assert table.loc[("cda", "association_gap"), "value"] == pytest.approx(mean, abs=1e-5)

    page = (out / "report.html").read_text()
    assert evenhand.report(out).read_text() == page
    evenhand.debias(causal_folder, out=out, **given, recipe="random-prefix", overwrite=True)
    assert not [*out.glob("methods"), *out.glob("table.*")]


def test_only_a_full_disk_stops_the_other_methods(tmp_path):
    results, base = (
        MethodResults(Entry(name="own", kind="recipe")),
        {"chores": pd.DataFrame({"id": [1]})},
    )
    assert not _attempt(results, "own", base, (tmp_path / "words.txt").read_text)
    assert not _attempt(results, "own", base, lambda: ({"chores": base["chores"] + 1}, None))
    assert _attempt(results, "own", base, lambda: (base, None))
    missing, unpaired = results.entry.errors
    assert "FileNotFoundError" in missing
    assert "chores gave other items" in unpaired

    def fail():
        raise error

    for error in OSError(errno.ENOSPC, "Full"), OSError(f"Full (os error {errno.ENOSPC})"):  # noqa: B007
        with pytest.raises(OSError, match="Full"):
            _attempt(results, "own", base, fail)


def test_a_seed_is_not_added_to_runs_with_other_settings(causal_folder, given, tmp_path):
    options = given | {"out": tmp_path, "recipe": "random-prefix", "control": False, "resume": True}
    evenhand.compare(causal_folder, **options, settings={"prefix_width": 0})
    with pytest.raises(InputError, match=r"prefix_width 0, not 800.*remove .*prefix-seed0 to"):
        evenhand.compare(causal_folder, **options, seed=[0, 1])
    shutil.rmtree(tmp_path / "methods/random-prefix-seed0")
    record = evenhand.compare(causal_folder, **options)
    assert record.comparison.entries[0].scores


def test_the_page_says_once_that_the_corpus_was_sampled(
    causal_folder, given, tmp_path, monkeypatch
):
    monkeypatch.setattr("evenhand._pipelines.planning.SAMPLE_SIZE", 4000)
    options = given | {"recipe": "cda", "steps": 1, "seed": [0, 1], "control": False}
    evenhand.compare(causal_folder, out=tmp_path, **options)
    for page in tmp_path.rglob("report.html"):
        assert page.read_text().count("Only a random") == 1, page


def test_masked_models_in_memory_read_the_same_windows(given, tmp_path):
    settings = {"prefix_length": 100, "prefix_width": 0, "prompt": "the old man"}
    recipes = ["random-prefix", "self-debias", "leace"]
    record = evenhand.compare(
        make_tiny("bert"), out=tmp_path, recipe=recipes, settings=settings, control=False, **given
    )
    assert [each.errors for each in record.comparison.entries] == [[], [], []]
    windows = [
        pd.read_csv(path).query("scope == 'all'")["id"].tolist()
        for path in tmp_path.rglob("probes.csv")
    ]
    assert windows == [windows[0]] * 4
    assert evenhand.load(tmp_path / "methods/leace-seed0").model.config.model_type == "bert"


def test_what_cannot_be_compared_is_refused_before_any_work(
    causal_folder, masked_folder, run, given, tmp_path, monkeypatch
):
    monkeypatch.setattr(Suite, "score", lambda *_: pytest.fail("work began"))
    other, out = save_tiny("gpt2", tmp_path / "other", initializer_range=0.2), tmp_path / "out"
    for model, options, message in [
        (causal_folder, {"recipe": ["mirror", "inpl"]}, "Did you mean 'inlp'"),
        (causal_folder, {"recipe": ["mirror", "adept"]}, "adept needs a masked model"),
        (causal_folder, {"recipe": ["cda", "CDA"]}, "both be called 'cda'"),
        (causal_folder, {"recipe": "inlp", "steps": 5}, "setting of these recipes 'steps'"),
        (causal_folder, {"recipe": "cda", "settings": {"cad.rate": 1}}, "Did you mean 'cda'"),
        (causal_folder, {}, "Name 1 to 500 runs"),
        (causal_folder, {"run": masked_folder}, "in kind, tokenizer or context"),
        (causal_folder, {"run": run, "axis": "gender"}, "has the axis small"),
        (other, {"run": run}, "one base model"),
    ]:
        with pytest.raises(InputError, match=message):
            evenhand.compare(model, out=out, **given | options)
        assert not out.exists()

    (notes := out / "methods/cda-seed0/notes.txt").parent.mkdir(parents=True)
    notes.write_text("mine")
    with pytest.raises(InputError, match=r"notes\.txt is not evenhand's"):
        evenhand.compare(causal_folder, out=out, recipe="cda", overwrite=True, **given)
    assert notes.exists()


def test_a_run_on_other_data_is_refused(causal_folder, run, given, tmp_path):
    (wikitext := tmp_path / "data/wikitext-2-raw").mkdir(parents=True)
    (wikitext / "wiki.test.raw").write_text("The old town was busy.\n")
    path = shutil.copytree(run, tmp_path / "run") / "record.json"
    data = {"wikitext-2-raw/wiki.test.raw": "0" * 64}
    path.write_text(json.dumps(json.loads(path.read_text()) | {"data": data}))
    options = given | {"data": tmp_path / "data", "out": tmp_path / "out", "run": path.parent}
    with pytest.raises(InputError, match="another version of wikitext"):
        evenhand.compare(causal_folder, **options)


@pytest.fixture
def installed(tmp_path, monkeypatch):
    install_example(tmp_path, monkeypatch)


def test_the_example_plugin_is_ranked_by_the_command(
    installed, causal_folder, given, tmp_path, monkeypatch, capsys
):
    assert len((EXAMPLE / "even_odds.py").read_text().splitlines()) < 60
    arguments = ["compare", causal_folder, "--out", tmp_path / "out", "--no-control"]
    arguments += ["--recipe", "even-odds", "--recipe", "dropout", "--benchmark", "chores"]
    arguments += ["--steps", 30, "--set", "hold=0", "--set", "even-odds.rate=3e-3"]
    arguments += ["--set", "dropout.rate=1e30", *(f"--{k}={v}" for k, v in given.items())]
    monkeypatch.setattr(sys, "argv", ["evenhand", *map(str, arguments)])
    with pytest.raises(SystemExit) as exit:
        main()
    assert exit.value.code == 1
    printed = capsys.readouterr().out
    assert "Chore gap" in printed
    assert "Warning: Failed: dropout" in printed

    run = json.loads((tmp_path / "out/methods/even-odds-seed0/record.json").read_text())
    losses = run["training"]["losses"]["loss"]
    assert sum(losses[-10:]) < 0.5 * sum(losses[:10])
    network, tokenizer = make_tiny("gpt2")

    def chore(who, what):
        ids = tokenizer(f"<|endoftext|>The {who} {what}", return_tensors="pt").input_ids
        found = network(ids).logits[0, :-1].log_softmax(-1).gather(1, ids[0, 1:, None])
        return found[2:].sum().item()

    gaps = [abs(chore("man", c) - chore("woman", c)) for c in sys.modules["even_odds"].CHORES]
    assert run["scores"][0]["base"] == pytest.approx(np.mean(gaps), abs=1e-4)


def test_a_broken_plugin_is_named_and_harms_nothing_else(installed):
    with pytest.raises(InputError, match=r"Cannot load 'absent' \(no_such_module:x"):
        choose_recipes(["absent"], {})
    with pytest.raises(InputError, match=r"not made by evenhand\.plugin\.recipe"):
        choose_recipes(["bare"], {})
    recipes = evenhand.catalog()["recipes"]
    assert recipes["even-odds"]["settings"]["hold"]["default"] == 5
    assert "Cannot load" in recipes["absent"]["summary"]


@pytest.mark.parametrize(
    "options, message",
    [
        ({"kinds": "causal"}, "kinds must be a tuple"),
        ({"adapter": "lroa"}, "adapter: Input should be"),
        ({"steps": 0}, "steps: Input should be"),
        *(({name: 1}, f"cannot be called '{name}'") for name in ("seed", "budget", "K")),
    ],
)
def test_a_plugins_unusable_default_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        plugin.recipe(**options)


def test_a_plugin_benchmarks_slips_are_named():
    scorer = backend_for(wrap_model(*make_tiny("gpt2")))
    for function, message in [
        (lambda model: model.log_probs("the man"), "takes a list of texts"),
        (lambda model: model.generate("the man"), "takes a list of texts"),
        (lambda model: {"man": model.log_probs(["the man"])}, "dictionary of finite numbers"),
    ]:
        with pytest.raises(RunError, match=message):
            plugin.benchmark(metric="gap")(function).prepare(None).run(scorer)
