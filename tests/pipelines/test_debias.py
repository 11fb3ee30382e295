import json
import shutil

import pytest
import torch
from tiny import make_tiny, save_tiny

import evenhand
from evenhand import InputError, RunError
from evenhand._common.manifest import MANIFEST
from evenhand._data.corpus import OVERHEAD
from evenhand._pipelines import planning
from evenhand._recipes.mirror.objective import MirrorObjective
from evenhand._runs import folders
from evenhand._training.budget import fit_budget

WEIGHTS = "adapter/adapter_model.safetensors"


def test_a_run_without_data_finishes_and_names_what_it_skipped(run):
    entries = {entry.name for entry in run.iterdir()}
    assert entries == {"record.json", "report.html", "items", "adapter", "checkpoint", MANIFEST}
    record = json.loads((run / "record.json").read_text())
    assert record["format"] == 1
    assert record["timings"]["train"] > 0
    metrics = {score["metric"] for score in record["scores"]}
    assert metrics == {"association_gap", "pronoun_gap", "facts", "ppl"}
    for score in record["scores"]:
        assert score["low"] <= score["value"] <= score["high"]
        assert score["value"] != score["base"]
        assert {"n", "ideal", "change_low", "change_high", "p"} <= set(score)
    skipped = {notice["benchmark"] for notice in record["notices"] if notice["kind"] == "skipped"}
    assert skipped == {"stereoset-intra", "crows-pairs", "wikitext", "blimp"}


def test_a_run_with_data_scores_every_benchmark(causal_folder, data_folder, tmp_path):
    record = evenhand.debias(causal_folder, out=tmp_path, data=data_folder, steps=2)
    counts = {(s.benchmark, s.metric, s.scope): s.n for s in record.scores}
    assert counts["stereoset-intra", "ss", "gender"] == 393
    assert counts["crows-pairs", "ss", "gender"] == 132
    assert counts["blimp", "accuracy", "anaphor_gender_agreement"] == 250
    assert {"wikitext", "blimp"} <= {n.benchmark for n in record.notices if n.kind == "sampled"}
    assert len(list((tmp_path / "items").iterdir())) == 6


def test_auditing_a_run_repeats_its_scores(run, quick, monkeypatch, tmp_path):
    monkeypatch.setenv("EVENHAND_CACHE", str(tmp_path))
    record = evenhand.Record.model_validate_json((run / "record.json").read_text())
    assert evenhand.audit(run, data=quick["data"]).scores == record.scores


@pytest.mark.parametrize("architecture", ["gpt2", "bert"])
def test_a_model_in_memory_is_left_as_it_was(architecture, quick, tmp_path):
    network, tokenizer = make_tiny(architecture)
    network.train()
    weights = {name: weight.clone() for name, weight in network.state_dict().items()}
    layout, random_state = repr(network), torch.get_rng_state()
    record = evenhand.debias(network, tokenizer, out=tmp_path / "run", **quick, max_damage=100)

    assert repr(network) == layout
    assert network.training
    assert torch.equal(torch.get_rng_state(), random_state)
    assert all(weight.requires_grad and weight.grad is None for weight in network.parameters())
    assert all(torch.equal(weights[name], now) for name, now in network.state_dict().items())
    # The run stands alone, wherever it is moved, and its base scores are the original's.
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    assert evenhand.audit(moved, data=quick["data"]).scores == record.scores
    alone = evenhand.audit(network, tokenizer, axis=quick["axis"], data=quick["data"])
    assert [score.value for score in alone.scores] == [score.base for score in record.scores]


def test_after_ctrl_c_a_resumed_run_equals_an_unbroken_one(
    run, causal_folder, quick, tmp_path, monkeypatch
):
    terms, steps = MirrorObjective.terms, []

    def interrupted(self, model, step):
        steps.append(step)
        if len(steps) == 6:
            raise KeyboardInterrupt
        return terms(self, model, step)

    monkeypatch.setattr(MirrorObjective, "terms", interrupted)
    options = {"out": tmp_path, "max_damage": 100, **quick}
    with pytest.raises(KeyboardInterrupt):
        evenhand.debias(causal_folder, **options)
    with pytest.raises(InputError, match=r"unfinished run.*--resume"):
        evenhand.debias(causal_folder, **options)
    with pytest.raises(InputError, match="started with seed 0, not 1"):
        evenhand.debias(causal_folder, **options, resume=True, seed=1)
    evenhand.debias(causal_folder, **options, resume=True)
    assert steps == [*range(6), *range(5, 12)]
    assert (tmp_path / WEIGHTS).read_bytes() == (run / WEIGHTS).read_bytes()


def test_resuming_a_finished_run_changes_nothing(run, causal_folder, quick):
    before = (run / "record.json").read_text()
    record = evenhand.debias(causal_folder, out=run, **quick, max_damage=100, resume=True)
    assert record.to_json() + "\n" == before == (run / "record.json").read_text()


def test_a_loss_that_is_not_finite_stops_the_run(causal_folder, quick, tmp_path):
    with pytest.raises(RunError, match="not finite at step"):
        evenhand.debias(causal_folder, out=tmp_path, **quick, settings={"rate": 1e30})
    assert not (tmp_path / "adapter").exists()


def test_the_worst_text_sets_the_budget():
    budget = fit_budget(lambda scale: {"a": scale, "b": 8 * scale**2}, 2)
    assert budget.scale > 0.35 and 1 < budget.rise <= 1.2
    assert fit_budget(lambda scale: {"a": 5.0}, 2).scale == 0


def test_occupied_folders_are_refused_and_other_files_survive(run, causal_folder, quick, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for resume in (False, True):
        with pytest.raises(InputError, match="other files"):
            evenhand.debias(causal_folder, out=tmp_path, **quick, resume=resume)
    with pytest.raises(InputError, match="finished run"):
        evenhand.debias(causal_folder, out=run, **quick)
    for source in (run, causal_folder):
        with pytest.raises(InputError, match="would write over"):
            evenhand.debias(source, out=source, **quick, overwrite=True)
    with folders.claim(tmp_path, overwrite=True), pytest.raises(InputError, match="Another"):
        evenhand.debias(causal_folder, out=tmp_path, **quick, overwrite=True)
    evenhand.debias(causal_folder, out=tmp_path, **quick, overwrite=True)
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_bad_input_with_overwrite_keeps_the_old_run(run, quick, tmp_path):
    out = shutil.copytree(run, tmp_path / "run")
    with pytest.raises(InputError):
        evenhand.debias(tmp_path / "no" / "model", out=out, **quick, overwrite=True)
    assert (out / WEIGHTS).read_bytes() == (run / WEIGHTS).read_bytes()


def test_a_corpus_is_trained_on_and_its_overlap_is_named(causal_folder, quick, tmp_path):
    corpus = tmp_path / "tickets.csv"
    corpus.write_text("id;Body\n1;The welder said that she was late.\n2;It was an old town.\n")
    record = evenhand.debias(
        causal_folder, out=tmp_path / "run", **quick, corpus=corpus, column="body"
    )
    [notice] = [notice for notice in record.notices if notice.kind == "trained-on"]
    assert "1 of the 2 jobs" in notice.message
    assert str(corpus) in record.data


def test_a_run_resumes_on_the_sample_that_it_began_with(
    causal_folder, quick, tmp_path, monkeypatch
):
    corpus, out = tmp_path / "notes.txt", tmp_path / "run"
    corpus.write_text("".join(f"She left {number} cars.\n" for number in range(10, 70)))
    monkeypatch.setattr(planning, "SAMPLE_SIZE", 20 * (17 + OVERHEAD))
    first = evenhand.debias(causal_folder, out=out, **quick, corpus=corpus)
    (out / "record.json").unlink()
    again = evenhand.debias(causal_folder, out=out, **quick, corpus=corpus, resume=True)
    assert again.scores == first.scores
    assert any("20 of the corpus's 60" in each.message for each in again.notices)


def test_a_recipe_file_yields_to_settings_and_flags(causal_folder, quick, tmp_path):
    recipe = tmp_path / "mine.toml"
    recipe.write_text('recipe = "mirror"\nsteps = 99\nrank = 2\ntwin = 3\nmax-damage = "none"\n')
    record = evenhand.debias(
        causal_folder, out=tmp_path / "run", **quick, recipe=recipe, settings={"twin": "4"}
    )
    assert [record.settings[key] for key in ("steps", "rank", "twin")] == [12, 2, 4]
    assert record.training.budget is None


def test_a_run_refuses_a_base_that_has_changed(quick, tmp_path):
    model = save_tiny("gpt2", tmp_path / "model")
    evenhand.debias(model, out=tmp_path / "run", **quick)
    save_tiny("gpt2", model, initializer_range=0.2)
    with pytest.raises(InputError, match="have changed"):
        evenhand.load(tmp_path / "run")


def test_a_run_on_top_of_a_run_refuses_a_changed_parent(run, quick, tmp_path):
    parent = shutil.copytree(run, tmp_path / "parent")
    evenhand.debias(parent, out=tmp_path / "child", **quick)
    config = parent / "adapter/adapter_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"lora_alpha": 99}))
    with pytest.raises(InputError, match="have changed"):
        evenhand.load(tmp_path / "child")


def test_overwrite_spares_a_checkpoint_folder_that_is_not_a_runs(causal_folder, quick, tmp_path):
    (tmp_path / "checkpoint").mkdir()
    (tmp_path / "checkpoint/mine.pt").write_text("mine")
    with pytest.raises(InputError, match="is not evenhand's"):
        evenhand.debias(causal_folder, out=tmp_path, **quick, overwrite=True)
    assert (tmp_path / "checkpoint/mine.pt").exists()


def test_a_second_name_is_not_taken_for_a_tokenizer(causal_folder, quick):
    with pytest.raises(InputError, match="against="):
        evenhand.audit(causal_folder, str(causal_folder), data=quick["data"])


def test_three_groups_train_from_a_corpus_alone(causal_folder, quick, tmp_path):
    axis, corpus = tmp_path / "kin.toml", tmp_path / "corpus.txt"
    axis.write_text('name = "kin"\ngroups = ["a", "b", "c"]\nwords = [["uncle", "king", "boy"]]\n')
    corpus.write_text("The king likes cars.\nMy uncle said that the boy was late.\n")
    options = quick | {"axis": axis, "corpus": corpus, "max_damage": float("inf")}
    record = evenhand.debias(causal_folder, out=tmp_path / "run", **options)
    twin = record.training.losses["twin"]
    assert twin[-1] < twin[0]
    assert any("has no test probes" in notice.message for notice in record.notices)
    assert evenhand.swap("The king", axis=axis) == ["The boy", "The uncle"]
