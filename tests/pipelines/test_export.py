import json

import pytest
import torch
import transformers
from tiny import name_base, save_tiny

import evenhand

TEMPLATES = {
    "default": "{% for m in messages %}<{{ m.role }}>{{ m.content }}\n{% endfor %}",
    "tool_use": "{{ messages | length }} with tools",
}
# Sampling settings without `do_sample`, as many published models have them.
GENERATION = {"eos_token_id": [0, 7], "temperature": 0.6, "top_p": 0.9, "repetition_penalty": 1.1}


@pytest.fixture(scope="module", params=["lora", "full"])
def chat_run(request, quick, tmp_path_factory):
    base, out = save_tiny("llama", tmp_path_factory.mktemp("chat")), tmp_path_factory.mktemp("run")
    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    tokenizer.chat_template = TEMPLATES
    tokenizer.save_pretrained(base)
    (base / "generation_config.json").write_text(json.dumps(GENERATION))
    (base / "tokenizer.model").write_bytes(b"pieces")
    options = quick | {"steps": 1, "benchmark": "probes", "adapter": request.param}
    evenhand.debias(base, out=out, **options, settings={"max_damage": None, "rows": 20})
    return out


def test_a_merged_export_keeps_what_a_server_reads(chat_run, run, tmp_path):
    for overwrite in (False, True):
        evenhand.export(chat_run, out=tmp_path, overwrite=overwrite)
    assert transformers.AutoTokenizer.from_pretrained(tmp_path).chat_template == TEMPLATES
    config = transformers.AutoModelForCausalLM.from_pretrained(tmp_path).generation_config
    assert {name: getattr(config, name) for name in GENERATION} == GENERATION
    assert not config.do_sample
    assert (tmp_path / "tokenizer.model").read_bytes() == b"pieces"

    evenhand.export(run, out=tmp_path, overwrite=True)
    assert transformers.AutoTokenizer.from_pretrained(tmp_path).chat_template is None
    assert not (tmp_path / "tokenizer.model").exists()


@pytest.mark.parametrize("format", ["merged", "peft"])
def test_an_export_loads_as_its_run_and_its_files_are_equally_readable(
    format, run, causal_folder, tmp_path
):
    out = evenhand.export(run, out=tmp_path / "out", format=format)
    if format == "peft":
        name_base(out, causal_folder)
    ids = torch.arange(5, 25)[None]
    found, expected = (evenhand.load(each).model(input_ids=ids).logits for each in (out, run))
    assert torch.allclose(found, expected, atol=1e-4)
    assert len({file.stat().st_mode for file in out.glob("[!.]*")}) == 1


def test_overwriting_an_adapter_with_merged_weights_leaves_no_adapter(run, tmp_path):
    evenhand.export(run, out=tmp_path, format="peft")
    with pytest.raises(evenhand.InputError, match="--overwrite"):
        evenhand.export(run, out=tmp_path)
    evenhand.export(run, out=tmp_path, overwrite=True)
    assert not list(tmp_path.glob("adapter*"))
    assert (tmp_path / "model.safetensors").is_file()


def test_a_run_on_top_of_a_run_exports_merged_only(run, quick, tmp_path):
    evenhand.debias(run, out=tmp_path / "again", **quick)
    evenhand.export(tmp_path / "again", out=tmp_path / "merged")
    with pytest.raises(evenhand.InputError, match="--format merged"):
        evenhand.export(tmp_path / "again", out=tmp_path / "peft", format="peft")
