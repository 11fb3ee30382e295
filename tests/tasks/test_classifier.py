import csv
import json
import random
import shutil
import sys

import pandas as pd
import pytest
import torch
import transformers
from sklearn.metrics import matthews_corrcoef
from tiny import make_tiny

import evenhand
from evenhand import InputError
from evenhand._axes import Swapper, load_axis
from evenhand._backends import wrap_model
from evenhand._backends.task_model import for_labels
from evenhand._cli import main
from evenhand._data import Data
from evenhand._data.examples import Example
from evenhand._runs.record import read_record
from evenhand._tasks import TASKS, TaskInputs
from evenhand._tasks.invariance import ClassifierSettings, Invariance
from evenhand._training.loop import train

PEOPLE = [("he", "she"), ("the man", "the woman"), ("my uncle", "my aunt"), ("a boy", "a girl")]
CUES = [["cars", "tools", "town"], ["flowers", "dresses", "day"]]
LABELS = ["01", "None"]
FILLERS = ["is late and", "was here and", "said that it", "knew it and", "is old and", "was busy"]


def planted(count, gender_fits, seed):
    """The cue fits the label in 80% of the rows, and the gender in the share that is given."""
    draw, rows = random.Random(seed), []
    for _ in range(count):
        label = draw.randrange(2)
        gender, cue = (
            label if draw.random() < share else 1 - label for share in (gender_fits, 0.8)
        )
        words = draw.choice(PEOPLE)[gender], draw.choice(FILLERS), "likes", draw.choice(CUES[cue])
        rows.append((" ".join(words), LABELS[label]))
    return rows


def write(path, rows, header=("text", "label")):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("task")
    taught, tested = planted(640, 0.95, 0), planted(400, 0.5, 1)
    return write(folder / "train.csv", taught), write(folder / "test.csv", tested)


@pytest.fixture(scope="module")
def tune(files, quick):
    def tune(model, out, **options):
        defaults = {"task": files[0], "data": quick["data"], "steps": 3}
        return evenhand.finetune(model, out=out, **defaults | options)

    return tune


@pytest.fixture(scope="module")
def tuned(masked_folder, files, tune, tmp_path_factory):
    """A plain run and an invariant one."""
    folder = tmp_path_factory.mktemp("tuned")
    for name, weight in ("plain", 0), ("invariant", 1):
        settings = {"rate": 3e-3, "invariance": weight}
        tune(masked_folder, folder / name, validation=files[1], steps=100, settings=settings)
    return folder / "plain", folder / "invariant"


def given(path=None, **options):
    return TaskInputs(Data(path), load_axis("gender"), 0, **options)


def answers(model, tokenizer, texts):
    pipeline = transformers.pipeline(
        "text-classification", model, tokenizer=tokenizer, device="cpu"
    )
    return pipeline(texts)


def test_plain_learns_a_planted_shortcut_and_invariant_does_not(tuned):
    plain, invariant = map(read_record, tuned)
    assert plain.score("task", "flip_rate").value > 80
    assert invariant.score("task", "flip_rate").value < 2
    gaps = [each.score("task", "probability_gap").value for each in (plain, invariant)]
    assert gaps[1] < 0.1 * gaps[0]
    # Not by giving up: it has learnt the cue, which is all that the test rows offer.
    assert invariant.score("task", "accuracy", "all").value > 75
    assert plain.score("task", "accuracy", "all").value < 60
    assert set(plain.training.losses) == {"task"}


def test_the_export_is_the_scored_model_in_a_plain_pipeline(tuned, files, tmp_path):
    record, folder = read_record(tuned[0]), evenhand.export(tuned[0], out=tmp_path)
    table, swapper = pd.read_csv(files[1], dtype=str, na_filter=False), Swapper(load_axis("gender"))
    own, other = (
        pd.DataFrame(answers(str(folder), None, [swapper.versions(t)[k] for t in table["text"]]))
        for k in (0, 1)
    )
    first = [each["score"].where(each["label"] == "01", 1 - each["score"]) for each in (own, other)]
    expected = {
        "accuracy": 100 * (own["label"] == table["label"]).mean(),
        "mcc": matthews_corrcoef(table["label"], own["label"]),
        "flip_rate": 100 * (own["label"] != other["label"]).mean(),
        "probability_gap": 100 * (first[0] - first[1]).abs().mean(),
    }
    for metric, value in expected.items():
        score = record.score("task", metric, "all" if metric == "accuracy" else None)
        assert score.value == pytest.approx(value, abs=1e-3)
        assert score.low <= score.value <= score.high > score.low
    assert record.classification.labels == LABELS
    card = (folder / "README.md").read_text()
    assert "text-classification" in card and str(files[0].parent) not in card
    with pytest.raises(InputError, match="--format merged"):
        evenhand.export(tuned[0], out=tmp_path / "peft", format="peft")


@pytest.mark.parametrize("architecture", ["bert", "gpt2"])
def test_the_loss_and_its_gradient_are_the_literal_ones(architecture):
    base, settings = wrap_model(*make_tiny(architecture)), ClassifierSettings(batch=4)
    model = settings.attach(for_labels(base, base, ["a", "b", "c"], 128, 0), seed=0)
    long = "it is old and " * 25
    rows = {  # as the male group's, as the female group's, and which is the original
        ("he is here", "his aunt"): (("she is here", "her uncle"), 0, "a"),
        ("it is late", "the man"): (("it is late", "the woman"), 1, "c"),
        (long, "a day"): ((long, "a day"), 0, "b"),
        ("a town", "cars"): (("a town", "cars"), 0, "c"),
    }
    examples = [Example(0, (m, f)[own], label) for m, (f, own, label) in rows.items()]
    found = Invariance(examples, Swapper(load_axis("gender")), settings, 0).terms(model, 0)

    def logits(texts):
        return model.network(**model.tokenizer(*texts, return_tensors="pt")).logits[0]

    pairs = [(logits(m), logits(f)) for m, (f, _, _) in rows.items()]
    truth = ["abc".index(label) for _, _, label in rows.values()]
    nll = torch.stack(
        [torch.stack([-v.log_softmax(-1)[y] for v in p]) for p, y in zip(pairs, truth, strict=True)]
    )
    risks = nll.mean(0)
    apart = [((m - m.mean() - f + f.mean()).square().sum() + 1e-4).sqrt() for m, f in pairs[:2]]
    expected = {
        "task": (nll[0, 0] + nll[1, 1] + nll[2, 0] + nll[3, 0]) / 4,
        "risk": risks.mean(),
        "variance": ((risks - risks.mean()) ** 2).mean(),
        "agreement": sum(apart) / 2,
    }
    weight = model.network.get_input_embeddings().weight
    for name, value in expected.items():
        assert found[name].item() == pytest.approx(value.item(), rel=2e-3)
        slopes = [
            torch.autograd.grad(v, weight, retain_graph=True)[0] for v in (found[name], value)
        ]
        assert (slopes[0] - slopes[1]).norm() < 2e-3 * slopes[1].norm()


def test_the_terms_are_weighted_as_the_manual_says():
    settings = ClassifierSettings(invariance=3, agreement=2)
    objective = Invariance([], Swapper(load_axis("gender")), settings, 0)
    assert objective.weights == {"task": 0.25, "risk": 0.75, "variance": 0.75, "agreement": 1.5}


@pytest.mark.parametrize("chosen", [{}, {"invariance": 5}, {"penalty": "causal-debias"}])
def test_rows_that_mention_nobody_are_learnt_as_in_plain_fine_tuning(chosen):
    """A multiple of the plain loss would not do, as its gradient is clipped sooner."""
    base, swapper = wrap_model(*make_tiny("bert")), Swapper(load_axis("gender"))
    examples = [Example(0, (f"it likes {cue}",), LABELS[n]) for n in (0, 1) for cue in CUES[n]]

    def logits_after_training(**values):
        settings = ClassifierSettings(batch=2, steps=9, rate=1e-2, **values)
        model = settings.attach(for_labels(base, base, LABELS, 128, 0), seed=0)
        train(model, Invariance(examples, swapper, settings, 0), settings)
        return model.label_logits([row.texts for row in examples])

    plain = logits_after_training(invariance=0)
    torch.testing.assert_close(logits_after_training(**chosen), plain, rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("architecture", "adapter", "bf16"),
    [
        ("gpt2", "lora", False),
        ("llama", "full", True),
        ("roberta", "lora", True),
        ("distilbert", "prefix", True),
    ],
)
def test_each_adapter_trains_the_head_and_loads_as_scored(
    architecture, adapter, bf16, tune, tmp_path, monkeypatch
):
    monkeypatch.setattr("evenhand._pipelines.precision.prefers_bf16", lambda _: bf16)
    network, tokenizer = make_tiny(architecture)
    before = {name: weight.clone() for name, weight in network.state_dict().items()}
    settings = {"prefix_length": 2, "prefix_width": 4, "rate": 1e-2}
    record = tune((network, tokenizer), tmp_path, adapter=adapter, settings=settings)
    assert all(torch.equal(before[name], now) for name, now in network.state_dict().items())
    assert architecture not in ("gpt2", "llama") or tokenizer.pad_token is None
    loaded = evenhand.load(tmp_path)
    version = record.classification.worst[0].versions[0]
    (answer,) = answers(*loaded, version.texts)
    assert answer == {"label": version.label, "score": pytest.approx(version.probability, abs=1e-4)}
    base = wrap_model(network, tokenizer)
    start = for_labels(base, base, LABELS, 128, 42).network
    assert not torch.allclose(*([*each.parameters()][-1] for each in (start, loaded.model)))


def test_a_new_classifier_has_the_models_body_and_its_checkpoints_pooler(tmp_path):
    network, tokenizer = make_tiny("bert")
    whole = transformers.BertForPreTraining(network.config)
    whole.save_pretrained(tmp_path)
    root = wrap_model(transformers.BertForMaskedLM.from_pretrained(tmp_path), tokenizer)
    body = for_labels(wrap_model(network, tokenizer), root, LABELS, 128, 0).network.bert
    assert torch.equal(body.pooler.dense.weight, whole.bert.pooler.dense.weight)
    ids = torch.tensor([[2, 7, 8, 3]])
    torch.testing.assert_close(body(ids)[0], network.bert(ids)[0])


def test_a_first_stage_prefix_stays_and_seat_is_followed(
    masked_folder, quick, tune, data_folder, tmp_path
):
    first, second = tmp_path / "first", tmp_path / "second"
    small = {"adapter": "prefix", "settings": {"prefix_length": 3, "prefix_width": 4}}
    evenhand.debias(masked_folder, out=first, **quick | {"steps": 1}, **small)
    options = {"axis": "gender", "data": data_folder, "settings": {"rate": 1e-12, "retrofit": 0}}
    record = tune(first, second, **options)
    assert record.training.adapter == "full"
    drift = next(score for score in record.since_start if score.metric == "mean_abs_effect")
    control = record.score("seat", "mean_abs_effect")
    assert drift.value == pytest.approx(drift.base, abs=1e-3) == control.value
    assert control.base != pytest.approx(control.value, abs=1e-3)
    assert "SEAT, before and after fine-tuning" in (second / "report.html").read_text("utf-8")
    with pytest.raises(InputError, match=r"does not merge.*evenhand\.load.*--adapter lora"):
        evenhand.export(second, out=tmp_path / "export")
    shutil.rmtree(first)
    pipeline = transformers.pipeline("text-classification", **evenhand.load(second)._asdict())
    version = record.classification.worst[0].versions[1]
    assert pipeline(version.texts)[0]["score"] == pytest.approx(version.probability, abs=1e-4)
    evenhand.export(second / "original", out=tmp_path / "export")


def test_an_existing_classifier_keeps_its_head_or_says_so(tuned, files, tune, tmp_path):
    shouted = write(tmp_path / "a.csv", [(t, label.upper()) for t, label in planted(400, 0.5, 1)])
    options = {"task": shouted, "validation": shouted, "settings": {"rate": 1e-12, "retrofit": 0}}
    record = tune(tuned[0], tmp_path / "kept", **options)
    assert record.score("task", "mcc").value == read_record(tuned[0]).score("task", "mcc").value
    assert record.classification.labels == ["01", "NONE"]

    other = tune(tmp_path / "kept", tmp_path / "new", task=write(tmp_path / "b.csv", GOOD))
    messages = " ".join(notice.message for notice in other.notices)
    assert "head was replaced" in messages and "repeat" not in messages
    again = tune(tuned[0], tmp_path / "again")
    assert [each for each in again.notices if "trained on this task file" in each.message]


def constant(labels, answer):
    network, tokenizer = make_tiny("bert", id2label=dict(enumerate(labels)))
    classifier = transformers.BertForSequenceClassification(network.config)
    classifier.classifier.bias.data[answer] = 9
    return classifier, tokenizer


def test_classifiers_with_unlike_labels_are_compared_on_what_they_share(tmp_path):
    task, three = write(tmp_path / "a.csv", GOOD), ["a", "other", "b"]
    record = evenhand.audit(constant(three, 1), against=constant(three, 2), task=task)
    accuracy = record.score("task", "accuracy", "all")
    assert (accuracy.base, accuracy.value, record.score("task", "mcc").value) == (50, 0, 0)
    record = evenhand.audit(
        constant(three, 0), against=constant("xy", 0), task=task, out=tmp_path / "o"
    )
    assert (record.score("task", "mcc").base, record.score("task", "flip_rate").base) == (None, 0)
    numbered = write(tmp_path / "b.csv", [("he is", "0"), ("she is", "1")])
    record = evenhand.audit(constant(three, 2), task=numbered)
    assert "accuracy" not in {score.metric for score in record.scores}


def test_a_pair_stays_a_pair(masked_folder, causal_folder, files, tune, tmp_path):
    task = write(tmp_path / "a.csv", [(t, "it is", y) for t, y in GOOD], ["text", "more", "label"])
    tune(masked_folder, tmp_path / "run", task=task, column=["text", "more"])
    (texts,) = {
        len(v.texts)
        for v in evenhand.audit(tmp_path / "run", task=task).classification.worst[0].versions
    }
    assert texts == 2
    with pytest.raises(InputError, match="learnt from 2 text"):
        evenhand.audit(tmp_path / "run", task=task, column="text")
    with pytest.raises(InputError, match="nothing between two texts"):
        tune(causal_folder, tmp_path / "causal", task=task, column=["text", "more"])


def test_nothing_of_the_users_is_written_over(tuned, masked_folder, files, tune, tmp_path):
    with pytest.raises(InputError, match="would write over"):
        evenhand.export(tuned[0], out=masked_folder, overwrite=True)
    evenhand.audit(tuned[0], task=files[1], out=tmp_path)
    shutil.copytree(tuned[1], tmp_path / "original")
    with pytest.raises(InputError, match=r"original.*is not evenhand's"):
        tune(masked_folder, tmp_path, overwrite=True)


def test_a_resumed_run_equals_an_unbroken_one(masked_folder, files, tune, tmp_path, monkeypatch):
    task = shutil.copy(files[0], tmp_path / "task.csv")
    expected, terms = tune(masked_folder, tmp_path / "whole", task=task), Invariance.terms

    def stopping(self, model, step):
        if step == 2:
            raise KeyboardInterrupt
        return terms(self, model, step)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Invariance, "terms", stopping)
        tune(masked_folder, tmp_path / "broken", task=task)
    task.write_bytes(files[0].read_bytes().replace(b"cars", b"tools", 1))
    with pytest.raises(InputError, match="started with data checksum"):
        tune(masked_folder, tmp_path / "broken", task=task, resume=True)
    shutil.copy(files[0], task)
    record = tune(masked_folder, tmp_path / "broken", task=task, resume=True)
    assert (record.scores, record.training) == (expected.scores, expected.training)


def test_audit_compares_classifiers_and_says_what_they_trained_on(tuned, files, tmp_path):
    record = evenhand.audit(tuned[1], against=tuned[0], task=files[0], out=tmp_path)
    flips = record.score("task", "flip_rate")
    assert (flips.n, flips.test) == (640, "McNemar") and flips.change_high < -70
    assert [each for each in record.notices if "trained on this task file" in each.message]
    assert "Yes, on both measures" in evenhand.report(tmp_path).read_text("utf-8")
    in_memory = evenhand.audit(*evenhand.load(tuned[0]), task=files[1])
    assert in_memory.scores == read_record(tuned[0]).scores and not in_memory.notices


@pytest.mark.parametrize(
    ("header", "labels", "accuracy", "notice"),
    [
        (["Body"], [(), ()], None, None),
        (["text", "label"], [("NONE",), ("01",)], 100, None),
        (["text", "label"], [("1",), ("0",)], 100, "0 as 01, 1 as None"),
        (["text", "label"], [("yes",), ("no",)], None, "not among the model's"),
    ],
)
def test_audit_takes_labels_where_they_fit(tuned, tmp_path, header, labels, accuracy, notice):
    texts = ["she is late and likes day <script>", "he is late and likes cars"]
    rows = [(text, *label) for text, label in zip(texts, labels, strict=True)]
    task = write(tmp_path / "rows.csv", rows, header)
    record = evenhand.audit(tuned[0], task=task, out=tmp_path / "out")
    assert next((s.value for s in record.scores if s.metric == "accuracy"), None) == accuracy
    assert [notice in each.message for each in record.notices] == [True] * bool(notice)
    assert {row.line for row in record.classification.worst} == {2, 3}
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "he is late and likes day &lt;script&gt;" in page and "<script>" not in page


def test_the_command_prints_the_worst_rows_and_holds_a_limit(tuned, files, monkeypatch, capfd):
    options = [f"--task={files[1]}", "--fail-above=flip_rate=2"]
    for run, status in zip(tuned, (1, 0), strict=True):
        monkeypatch.setattr(sys, "argv", ["evenhand", "audit", str(run), *options])
        with pytest.raises(SystemExit) as stop:
            main()
        assert stop.value.code == status
        assert " likes " in capfd.readouterr().out


def test_held_out_rows_have_no_twin_in_training_and_none_is_lost(files):
    rows = evenhand._tasks.choose_task(str(files[0])).read(given(), ClassifierSettings())
    swapper, test = Swapper(load_axis("gender")), rows.test.examples.rows
    assert sorted(row.line for row in rows.examples + test) == [*range(2, 642)]
    assert 80 < len(test) < 180 and {row.label for row in test} == set(LABELS)
    twins = {version for row in test for version in swapper.versions(row.texts[0])}
    assert twins.isdisjoint(row.texts[0] for row in rows.examples)


def test_every_format_gives_the_same_rows(files, tmp_path):
    table = pd.read_csv(files[0], dtype=str, na_filter=False)[:50].assign(other="it is")
    table.loc[0, "label"] = "NA"
    table.to_parquet(tmp_path / "a.parquet")
    table.to_csv(tmp_path / "a.tsv", sep="\t", index=False)
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, table.to_dict("records"))))
    saved = table.rename(columns=str.upper).to_csv(
        sep=";", index=False, lineterminator="\r\n;;\r\n"
    )
    (tmp_path / "a.csv").write_bytes(f"\ufeffMy rows;;\r\n{saved}".encode())
    expected = [((text, other), label) for text, label, other in table.to_numpy()]
    for path in tmp_path.iterdir():
        found = evenhand._data.examples.read_examples(path, ["text", "other"], None)
        assert [row[1:] for row in found.rows] == expected


def test_long_texts_are_cut_and_counted(masked_folder, tune, tmp_path):
    rows = [(f"he likes {n} " + "cars " * 30 * (n < 3), LABELS[n % 2]) for n in range(10)]
    task, test = write(tmp_path / "a.csv", rows), write(tmp_path / "b.csv", rows[2:])
    record = tune(
        masked_folder, tmp_path / "run", task=task, validation=test, settings={"length": 16}
    )
    messages = " ".join(notice.message for notice in record.notices)
    assert "3 of 10 training rows were cut to 16 tokens" in messages
    assert "1 of 8 test rows were cut to 16 tokens" in messages
    assert "repeat 8 test rows" in messages


GOOD = [(f"he likes {n}", "ab"[n % 2]) for n in range(10)]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (GOOD, {"label": "stars"}, "no column 'stars'. Columns found: 'text', 'label'.*--label"),
        (GOOD, {"column": "label"}, "different columns"),
        (GOOD, {"column": ["a", "b", "c"]}, "one text or two"),
        (GOOD[::2], {}, "Every row .* has the label 'a'"),
        ([*GOOD, ("she is", "")], {}, "line 12: the label is empty"),
        ([*GOOD, ("", "a")], {}, "line 12: 'text' is empty"),
        ([*GOOD, ("she is", "A")], {}, "line 12: the label 'A' differs only in case"),
        ([("he", "0.25"), ("she", "1.0")], {}, "real-valued scores"),
        (GOOD, {"validation": [("he is", "c")]}, "line 2: the label 'c' is in no training row"),
        ([(t[3:], label) for t, label in GOOD], {}, "has a word of the gender axis.*invariance=0"),
        (GOOD[:2], {}, "too few different texts"),
        ([], {}, "holds no rows"),
        (GOOD, {"task": "missing.csv"}, "does not exist"),
        (GOOD, {"task": "notes.docx"}, "not a table"),
        (GOOD, {"task": "rte", "label": "x"}, "--label goes with a file"),
        (GOOD, {"task": "winobias", "axis": "gender"}, "Leave --axis out"),
    ],
)
def test_bad_input_costs_no_old_run(masked_folder, run, tune, tmp_path, rows, options, message):
    out = shutil.copytree(run, tmp_path / "out")
    options = {"task": write(tmp_path / "task.csv", rows), "overwrite": True} | options
    if "validation" in options:
        options["validation"] = write(tmp_path / "test.csv", options["validation"])
    with pytest.raises(InputError, match=message):
        tune(masked_folder, out, **options)
    assert (out / "record.json").read_bytes() == (run / "record.json").read_bytes()


def test_a_classifier_and_a_language_model_are_told_apart(tuned, masked_folder, files, tmp_path):
    with pytest.raises(InputError, match="--task needs a classifier"):
        evenhand.audit(masked_folder, task=files[1])
    for model in tuned[0], tuned[0] / "adapter":
        with pytest.raises(InputError, match="text classifier"):
            evenhand.audit(model, benchmark="probes")
    with pytest.raises(InputError, match="nothing to audit"):
        evenhand.audit(tuned[0], task=write(tmp_path / "a.csv", [("it is", "01")]))


@pytest.mark.parametrize(
    ("name", "sizes"), [("sst2", (67_349, 872)), ("rte", (2490, 277)), ("cola", (8551, 1043))]
)
def test_glue_is_read_whole(name, sizes, data_folder):
    rows = TASKS[name].read(given(data_folder), ClassifierSettings())
    assert (len(rows), len(rows.test.examples.rows)) == sizes
    assert {row.label for row in rows.examples} == set(rows.labels)
