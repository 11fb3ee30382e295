"""An export has its base's own files, nothing of this machine, and a card that hides nothing."""

import json
import shutil

import pytest
import torch
import transformers
import yaml
from huggingface_hub import constants
from tiny import make_tiny, save_tiny

import evenhand
from evenhand._runs.record import Check, Notice, read_record, write_record

LICENCE = {"license": "other", "license_name": "tiny-1.0", "license_link": "TERMS.md"}
OWN = {
    "generation_config.json": '{"eos_token_id":   0}',
    "special_tokens_map.json": '{"eos_token": "<|endoftext|>"}',
    "chat_template.jinja": "{{ messages[0].content }}\r\n",
    "preprocessor_config.json": '{"size":224}',
    "processor_config.json": '{"image_seq_length":256}',
    "tokenizer.model": "pieces",
    "LICENSE": "Terms.",
    "NOTICE.txt": "Notice.",
    "TERMS.md": "More terms.",
}
STRAY = ["tokenizer_test.py", "license_keys.json", "vocab.txt", "rows.csv", "model_old.safetensors"]
ROWS = [
    f"{who} was {how} on day {n}"
    for n in range(20)
    for who, how in [("he", "late"), ("she", "busy")]
]


def edit(path, drop=(), **changes):
    kept = {key: value for key, value in json.loads(path.read_bytes()).items() if key not in drop}
    path.write_text(json.dumps(kept | changes, indent=3))


def settings(path):
    return json.loads(path.read_bytes())


def published(folder):
    """A Llama as transformers 4 saved it, among its owner's other files."""
    save_tiny("llama", folder)
    edit(
        folder / "config.json", ["rope_parameters", "dtype"], rope_theta=5e5, torch_dtype="float32"
    )
    edit(folder / "tokenizer_config.json", tokenizer_class="PreTrainedTokenizerFast")
    for name, text in (OWN | dict.fromkeys(STRAY, "mine")).items():
        (folder / name).write_bytes(text.encode())
    (folder / "README.md").write_text(f"---\n{yaml.dump(LICENCE)}---\n# Tiny\n")
    return folder


def front(export):
    return yaml.safe_load((export / "README.md").read_text().split("---\n")[1])


def everything(export):
    return b"\n".join(path.read_bytes() for path in export.rglob("*") if path.is_file())


@pytest.fixture(scope="module")
def debias(quick):
    def short(*model, out, **options):
        given = quick | {"steps": 1, "benchmark": "probes"} | options
        evenhand.debias(*model, out=out, **given, settings={"max_damage": None, "rows": 20})
        return out

    return short


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return published(tmp_path_factory.mktemp("lovelace") / "tiny")


@pytest.fixture(scope="module")
def unbudgeted(base, debias):
    return debias(base, out=base.parent / "run")


@pytest.mark.parametrize("case", ["merged", "peft", "on a full run", "from memory"])
def test_the_bases_files_are_kept_byte_for_byte(case, base, unbudgeted, debias, tmp_path):
    run, format = unbudgeted, "peft" if case == "peft" else "merged"
    if case == "on a full run":
        run = debias(debias(base, out=tmp_path / "full", adapter="full"), out=tmp_path / "run")
    elif case == "from memory":
        network, tokenizer = evenhand.load(base)
        network.lm_head.weight.data *= 2
        run = debias(network, tokenizer, out=tmp_path / "run")
    out = evenhand.export(run, out=tmp_path / "out", format=format)

    kept = {*OWN, "config.json", "tokenizer.json", "tokenizer_config.json"}
    new = {"README.md", "model.safetensors"}
    if format == "peft":
        kept -= {"config.json", "generation_config.json"}
        new = {"README.md", "adapter_config.json", "adapter_model.safetensors"}
    assert {path.name for path in out.glob("[!.]*")} == kept | new
    for name in kept:
        assert (out / name).read_bytes() == (base / name).read_bytes(), name
    assert LICENCE.items() <= front(out).items()
    assert b"lovelace" not in everything(out) and str(tmp_path).encode() not in everything(out)


def test_a_hub_model_is_named_by_its_id_and_keeps_its_licence(base, debias, tmp_path, monkeypatch):
    commit, repository = "a" * 40, tmp_path / "cache" / "models--acme--tiny"
    shutil.copytree(base, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(repository.parent))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    run = debias("acme/tiny", out=tmp_path / "run")
    out = evenhand.export(run, out=tmp_path / "out", format="peft")
    config = settings(out / "adapter_config.json")
    assert (config["base_model_name_or_path"], config["revision"]) == ("acme/tiny", commit)
    assert (LICENCE | {"base_model": "acme/tiny"}).items() <= front(out).items()
    assert (out / "LICENSE").is_file() and str(tmp_path).encode() not in everything(out)


def test_only_the_precision_and_paths_are_edited_in_a_bases_settings(debias, tmp_path):
    base = published(tmp_path / "base")
    places = {"_name_or_path": "models/lovelace/tiny", "trained_on": ["/home/lovelace/rows.csv"]}
    edit(base / "config.json", torch_dtype="bfloat16", **places)
    edit(base / "tokenizer_config.json", special_tokens_map_file="C:\\Users\\lovelace\\map.json")
    out = evenhand.export(debias(base, out=tmp_path / "run"), out=tmp_path / "out")
    assert b"lovelace" not in everything(out)
    expected = settings(base / "config.json") | {"torch_dtype": "float32"}
    assert settings(out / "config.json") | places == expected
    assert transformers.AutoModelForCausalLM.from_pretrained(out).dtype == torch.float32


def test_a_model_without_files_is_written_for_transformers_4_too(debias, tmp_path):
    rope = {"rope_type": "linear", "factor": 2.0}
    model = make_tiny("llama", rope_parameters=rope | {"rope_theta": 5e5})
    out = evenhand.export(debias(*model, out=tmp_path / "run"), out=tmp_path / "out")
    config = settings(out / "config.json")
    assert (config["rope_theta"], config["rope_scaling"]) == (5e5, rope)
    assert settings(out / "tokenizer_config.json")["tokenizer_class"] == "PreTrainedTokenizerFast"


def test_what_was_changed_in_memory_is_what_is_exported(base, debias, tmp_path):
    config = transformers.AutoConfig.from_pretrained(base)
    config.rope_parameters["rope_theta"] = 7.0
    network = transformers.AutoModelForCausalLM.from_pretrained(base, config=config)
    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    tokenizer.chat_template = "Mine: {{ messages[0].content }}"
    out = evenhand.export(debias(network, tokenizer, out=tmp_path / "run"), out=tmp_path / "out")
    assert settings(out / "config.json")["rope_theta"] == 7
    assert transformers.AutoTokenizer.from_pretrained(out).chat_template == tokenizer.chat_template


def test_code_goes_along_only_if_it_is_trusted(debias, tmp_path):
    base = published(tmp_path / "base")
    edit(base / "processor_config.json", auto_map={"AutoProcessor": "processing.Processor"})
    (base / "processing.py").write_text("from .parts import Processor\n")
    (base / "parts.py").write_text("Processor = object\n")
    run = debias(base, out=tmp_path / "run")
    for trust, expected in [(False, set()), (True, {"processing.py", "parts.py"})]:
        out = evenhand.export(run, out=tmp_path / str(trust), trust_remote_code=trust)
        assert {path.name for path in out.glob("*.py")} == expected


@pytest.mark.parametrize("architecture", ["bert", "gpt2"])
def test_a_classifier_keeps_its_bases_length_and_is_scored_at_its_own(
    architecture, quick, tmp_path
):
    base, run = save_tiny(architecture, tmp_path / "base"), tmp_path / "run"
    edit(base / "tokenizer_config.json", model_max_length=200)
    (base / "README.md").write_text("---\nlicense: mit\n---\n")
    task = tmp_path / "rows.csv"
    task.write_text("text,label\n" + "\n".join(f"{row},{n % 2}" for n, row in enumerate(ROWS)))
    options = {"steps": 1, "data": quick["data"], "settings": {"length": 8, "seat": False}}
    evenhand.finetune(base, task=task, out=run, **options)
    base = base.rename(tmp_path / "gone")
    out = evenhand.export(run, out=tmp_path / "out", force=True)

    assert evenhand.load(run).tokenizer.model_max_length == 8
    tokenizer = transformers.AutoTokenizer.from_pretrained(out)
    assert tokenizer.model_max_length == 200 and tokenizer.pad_token
    assert (out / "tokenizer.json").read_bytes() == (base / "tokenizer.json").read_bytes()
    was, now = settings(base / "config.json"), settings(out / "config.json")
    changed = {key for key in was | now if was.get(key) != now.get(key)}
    assert changed == {"architectures", "id2label", "label2id", "problem_type"}
    assert front(out)["license"] == "mit" and "at most 8 tokens" in (out / "README.md").read_text()
    assert not any(text.encode() in everything(out) for text in [str(tmp_path), *ROWS])


def with_fields(run, folder, **fields):
    shutil.copytree(run, folder)
    write_record(folder, read_record(folder).model_copy(update=fields))
    return folder


def test_a_run_that_failed_a_check_is_exported_only_by_force(unbudgeted, tmp_path):
    checks = [
        Check(kind="limit", name="--fail-above gap=9", passed=True, message="The gap is 1."),
        Check(kind="budget", name="damage budget", passed=False, message="Perplexity rose 9%."),
    ]
    run, out = with_fields(unbudgeted, tmp_path / "run", checks=checks), tmp_path / "out"
    with pytest.raises(evenhand.RunError, match=r"Perplexity rose 9%.*--force"):
        evenhand.export(run, out=out)
    assert not out.exists()
    card = (evenhand.export(run, out=out, force=True) / "README.md").read_text()
    first, second, *_ = card.split("---\n", 2)[2].strip().split("\n\n")
    assert "--force" in first and second == "- Perplexity rose 9%."
    assert "**Passed:** --fail-above gap=9. The gap is 1." in card


def test_without_a_budget_the_damage_comes_first(unbudgeted, tmp_path):
    card = (evenhand.export(unbudgeted, out=tmp_path) / "README.md").read_text()
    title, first, *_ = card.split("---\n", 2)[2].strip().split("\n\n")
    assert title.startswith("# ")
    assert "without a damage budget" in first and "erplexity" in first and "went from" in first


def test_the_card_repeats_no_address_or_folder_of_a_message(unbudgeted, tmp_path):
    corpus = "/srv/the notes of ada lovelace/rows.csv"
    messages = [
        "Skipped bbq. HTTPSConnectionPool(host='mirror.lovelace', port=443) timed out.",
        "It came from https://lovelace:word@mirror.invalid/data.",
        f"Part of {corpus} was read.",
        "The first is at lists/lovelace/words.txt, line 3.",
    ]
    fields = {
        "notices": [Notice(kind="data", message=message) for message in messages],
        "checks": [Check(kind="limit", name="bbq", passed=False, message=messages[1])],
        "data": {corpus: "0"},
    }
    run = with_fields(unbudgeted, tmp_path / "run", **fields)
    out = evenhand.export(run, out=tmp_path / "out", force=True)
    assert b"lovelace" not in everything(out) and b".invalid" not in everything(out)
    card = (out / "README.md").read_text()
    assert all(text in card for text in ("Skipped bbq.", "of rows.csv was", "at words.txt, line"))
