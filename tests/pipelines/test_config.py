"""One config goes from the command, or the call, to the record."""

import inspect
import math

import numpy as np
import pytest
from pydantic import ValidationError

import evenhand
from evenhand._cli.flags import keywords
from evenhand._pipelines.config import AuditConfig, CompareConfig, DebiasConfig, FinetuneConfig
from evenhand._runs.record import read_record

CONFIGS = {
    "audit": AuditConfig,
    "compare": CompareConfig,
    "debias": DebiasConfig,
    "finetune": FinetuneConfig,
}


@pytest.mark.parametrize(("job", "config"), CONFIGS.items())
def test_a_function_takes_its_configs_fields_with_their_defaults(job, config):
    parameters = dict(inspect.signature(getattr(evenhand, job)).parameters)
    assert parameters.keys() - {"model", "tokenizer", "against"} == config.model_fields.keys()
    needed = {name: "x" for name, field in config.model_fields.items() if field.is_required()}
    defaults = {name: each.default for name, each in parameters.items()} | needed
    by_function, bare = config.parse(defaults), config.parse(needed)
    assert by_function.replace(axis=()) == bare and by_function.axis in ((), ("gender",))
    assert not [each for each in parameters.values() if "Any" in str(each.annotation)]


def test_a_config_cannot_be_changed():
    with pytest.raises(ValidationError, match="frozen"):
        DebiasConfig(out="run").seed = 1


def test_the_record_holds_every_setting_that_the_run_used(run, quick):
    settings = read_record(run).settings
    assert evenhand.catalog()["recipes"]["mirror"]["settings"].keys() <= settings.keys()
    assert (settings["steps"], settings["max_damage"]) == (12, 100)
    assert settings["axis"] == [str(quick["axis"].resolve())]


def test_a_record_prints_in_a_few_lines(run):
    record = read_record(run)
    lines = repr(record).splitlines()
    assert str(record) == repr(record) and len(lines) <= 8
    gap = record.score("probes", "pronoun_gap")
    assert f"  {gap.key}: {gap.base:.4g} -> {gap.value:.4g}" in lines


def test_a_corpus_file_is_never_taken_for_a_row_of_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in (names := ("my dataset", "my notes.TXT")):
        (tmp_path / name).write_text("She is here.")
    for given in list(names), iter(names), (path.name for path in sorted(tmp_path.glob("my*"))):
        assert DebiasConfig.parse({"out": "x", "corpus": given}).corpus == names
    misspelt = keywords(DebiasConfig, {"out": "x", "corpus": ["my ntoes"]})
    assert DebiasConfig.parse(misspelt).corpus == ("my ntoes",)
    (rows,) = DebiasConfig.parse({"out": "x", "corpus": ["She is here " * 500]}).corpus
    assert rows.endswith(".jsonl")


def test_the_short_forms_of_settings_take_lists_for_a_search():
    lists = {"steps": [2, 4], "adapter": ["lora", "full"], "max_damage": [2, math.inf]}
    assert DebiasConfig.parse({"out": "x"} | lists).overrides == lists
    assert DebiasConfig.parse({"out": "x", "steps": (np.int64(2), 4)}).steps == [2, 4]
    assert DebiasConfig.parse({"out": "x", "steps": np.int64(2)}).steps == 2
