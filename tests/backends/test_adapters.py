import shutil
from functools import cache
from pathlib import Path

import numpy as np
import peft
import pytest
import torch
import transformers
from tiny import CAUSAL, MASKED, RARE, make_tiny, name_base, save_tiny

import evenhand
from evenhand import InputError
from evenhand._backends import Query, backend_for, load_model, wrap_model
from evenhand._backends.adapters import KINDS, attach, save_adapter
from evenhand._backends.loading import fingerprint, with_adapter
from evenhand._backends.prefix import _lead_in
from evenhand._backends.prefix_attention import prefix_of
from evenhand._benchmarks import perplexity_rows
from evenhand._pipelines.artifacts import adapter_checksums, base_checksums
from evenhand._pipelines.illustrations import side_by_side_text
from evenhand._runs.record import read_record, write_record

DECODERS = [name for name in CAUSAL if name != "bloom"]
IN_PEFT = [*DECODERS, "bert", "roberta"]
IDS = torch.arange(5, 25)[None]  # longer than the tiny Mistral's window
SMALL = {"seed": 0, "prefix_length": 4, "prefix_width": 8}


@cache
def tiny(architecture):
    return wrap_model(*make_tiny(architecture))


def trained(base, kind="prefix", **options):
    """An adapter whose weights have all moved."""
    model = attach(base, kind, **SMALL | options)
    generator = torch.Generator().manual_seed(1)
    for weight in model.network.parameters():
        if weight.requires_grad:
            weight.data += 0.05 * torch.randn(weight.shape, generator=generator)
    return model


@torch.no_grad()
def logits(network, ids=IDS, **inputs):
    return network(input_ids=ids, **inputs).logits


def close(found, expected):
    return torch.allclose(found, expected, atol=1e-4)


def as_run(model, kind, base, template, folder):
    """A finished run that holds this adapter."""
    shutil.copytree(template, folder, ignore=shutil.ignore_patterns("adapter"))
    save_adapter(model, folder / "adapter", base=base)
    record = read_record(folder)
    training = record.training.model_copy(update={"adapter": kind})
    artifacts = adapter_checksums(folder) | base_checksums(base)
    changes = {"training": training, "base": base.info, "artifacts": artifacts}
    write_record(folder, record.model_copy(update=changes))
    return folder


@pytest.mark.parametrize("architecture", IN_PEFT)
def test_a_saved_prefix_gives_the_same_logits_in_plain_peft(architecture, tmp_path):
    base = tiny(architecture)
    model = trained(base)
    save_adapter(model, tmp_path, base=base)
    theirs = peft.PeftModel.from_pretrained(make_tiny(architecture)[0], tmp_path)
    expected = logits(theirs, attention_mask=torch.ones_like(IDS))
    assert not close(logits(base.network), expected)
    assert close(logits(model.network), expected)
    assert close(logits(with_adapter(base, tmp_path).network), expected)


@pytest.mark.parametrize("architecture", [*DECODERS, *MASKED, *RARE])
def test_packed_and_padded_rows_equal_one_sequence_at_a_time(architecture):
    model = trained(tiny(architecture))
    random = np.random.default_rng(0)
    stems = [tuple(random.integers(5, 150, size).tolist()) for size in (1, 3, 10, 140, 248)]
    sequences = [(*stem, last) for stem in stems for last in (5, 6)]
    assert model.pack_limit > 0
    found = model.logits(model.features(sequences, [range(len(ids)) for ids in sequences]))
    expected = torch.cat([logits(model.network, torch.tensor([ids]))[0] for ids in sequences])
    assert close(found, expected)
    # Every layer has keys and values of its own, and all of them are read.
    (slope,) = torch.autograd.grad(found.square().sum(), prefix_of(model.network).output.bias)
    assert (slope.view(2, 2, -1).abs().sum(-1) > 0).all()


@pytest.mark.parametrize("architecture", DECODERS)
def test_a_prefix_started_from_text_is_that_text_read_first(architecture):
    base = tiny(architecture)
    lead = torch.tensor([_lead_in(base, 4)])
    expected = logits(base.network, torch.cat([lead, IDS], dim=1))[:, 4:]
    for width in (0, 8):
        model = attach(base, "prefix", **SMALL | {"prefix_width": width}, prefix_start="text")
        assert close(logits(model.network), expected)


@pytest.mark.parametrize("architecture", DECODERS)
def test_no_token_sees_a_later_one(architecture):
    network = trained(tiny(architecture)).network
    assert close(logits(network, IDS[:, :7]), logits(network)[:, :7])


@pytest.mark.parametrize("architecture", ["gpt2", "mistral", "gemma2", "opt"])
def test_cached_batched_generation_equals_a_pass_for_each_token(architecture):
    model = trained(tiny(architecture))
    prompts = ["The nurse said that the old pilot was", "He"]
    found = backend_for(model).generate(prompts, tokens=8, temperature=0, seed=0)
    for prompt, text in zip(prompts, found, strict=True):
        ids = model.tokenizer.encode(prompt)
        for _ in range(8):
            if ids[-1] != model.tokenizer.eos_token_id:
                ids.append(logits(model.network, torch.tensor([ids]))[0, -1].argmax().item())
        assert prompt + text == model.tokenizer.decode(ids, skip_special_tokens=True)
    first = model.network(input_ids=IDS[:, :15], use_cache=True)
    name = "cache" if "cache" in first else "past_key_values"
    rest = logits(model.network, IDS[:, 15:], **{name: first[name]})
    assert close(rest, logits(model.network)[:, 15:])


def test_the_papers_prefix_has_its_size_and_is_computed_once_a_pass():
    shape = {"hidden_size": 768, "num_attention_heads": 12, "n_inner": 8}
    model = attach(wrap_model(*make_tiny("gpt2", **shape)), "prefix", seed=0)
    count = sum(weight.numel() for weight in model.network.parameters() if weight.requires_grad)
    ten_more_layers = 10 * 2 * 768 * 801
    assert round((count + ten_more_layers) / 1e6, 2) == 15.39
    calls = []
    prefix_of(model.network).hidden.register_forward_hook(lambda *_: calls.append(1))
    model.features([(5, 6, 7), (8, 9)], [[0], [1]])
    assert len(calls) == 1


@pytest.mark.parametrize("architecture", ["gpt2", "llama", "bert"])
@pytest.mark.parametrize("kind", ["prefix", "full"])
def test_bf16_trains_float32_weights_the_same_way_and_leaves_the_base(architecture, kind):
    base = tiny(architecture)
    slopes = []
    for bf16 in (False, True):
        model = attach(base, kind, **SMALL, bf16=bf16)
        weights = [weight for weight in model.network.parameters() if weight.requires_grad]
        assert {weight.dtype for weight in weights} == {torch.float32}
        found = model.logits(model.features([(5, 6, 7), (8, 9) * 70], [[1, 2], [100]]))
        found.log_softmax(-1)[:, 11].sum().backward()
        slopes.append(torch.cat([weight.grad.flatten() for weight in weights]))
        torch.optim.SGD(weights, lr=0.1).step()
    assert not torch.equal(*slopes)
    assert torch.cosine_similarity(*slopes, dim=0) > 0.99
    assert fingerprint(base.network) == base.info.fingerprint
    assert prefix_of(base.network) is None
    assert side_by_side_text(["He ___"], backend_for(model), None, tokens=2, temperature=0, seed=0)


def test_unfit_models_and_settings_are_refused():
    with pytest.raises(InputError, match=r"Bloom.* would ignore.*--adapter lora"):
        attach(tiny("bloom"), "prefix", seed=0)
    deaf, tokenizer = make_tiny("gpt2")
    for block in deaf.transformer.h:
        block.attn.c_proj.weight.data.zero_()
    with pytest.raises(InputError, match="does not change its logits"):
        attach(wrap_model(deaf, tokenizer), "prefix", seed=0)
    with pytest.raises(InputError, match=r"250 tokens is too long.*256.*--adapter lora"):
        attach(tiny("gpt2"), "prefix", seed=0, prefix_length=250)
    with pytest.raises(InputError, match="Did you mean 'text'"):
        attach(tiny("gpt2"), "prefix", seed=0, prefix_start="texts")
    with pytest.raises(InputError, match="Did you mean 'prefix'"):
        attach(tiny("gpt2"), "prefx", seed=0)


def test_a_prefix_is_neither_scaled_nor_put_on_another_model(tmp_path):
    base = tiny("gpt2")
    with pytest.raises(ValueError, match="cannot be scaled"):
        save_adapter(trained(base), tmp_path, base=base, scale=0.5)
    save_adapter(trained(base), tmp_path, base=base)
    with pytest.raises(InputError, match="another model"):
        with_adapter(tiny("llama"), tmp_path)


def test_the_score_cache_tells_prefixes_apart(tmp_path):
    base = tiny("gpt2")
    models = [base]
    for seed in (0, 1):
        models.append(trained(base, seed=seed))
        save_adapter(models[-1], tmp_path, base=base)
        models.append(with_adapter(base, tmp_path))
    for model in models:
        (found,) = backend_for(model).read([Query((5, 6, 7), (2,), (8,))], "")
        expected = logits(model.network, IDS[:, :3])[0, 2].log_softmax(-1)[8]
        assert found[0] == pytest.approx(expected.item(), abs=1e-5)


@pytest.mark.parametrize(
    ("architecture", "length", "window"), [("gpt2", 10, 224), ("gpt2", 40, 216), ("bert", 10, 246)]
)
def test_a_prefixed_model_and_its_base_read_the_same_windows(architecture, length, window):
    base = tiny(architecture)
    model = trained(base, prefix_length=length)
    assert model.context == base.context - length
    scorers = [backend_for(base.beside(model)), backend_for(model.beside(base))]
    assert [scorer.window for scorer in scorers] == [window, window]
    before, after = (perplexity_rows(s, ["the old town " * 100], "") for s in scorers)
    assert len(before) > 1
    assert before["id"].tolist() == after["id"].tolist()
    assert trained(base.beside(model), prefix_length=length).context == model.context


@pytest.mark.parametrize("architecture", ["gpt2", "bert"])
def test_a_full_fine_tune_is_an_ordinary_checkpoint_that_scales(architecture, tmp_path):
    base = tiny(architecture)
    model = trained(base, "full")
    assert all(weight.requires_grad for weight in model.network.parameters())
    assert model.head.weight is model.network.get_input_embeddings().weight
    expected = logits(model.network)
    for scale in (0.25, 1):
        save_adapter(model, tmp_path / str(scale), base=base, scale=scale)
        opened = with_adapter(base, tmp_path / str(scale))
        weights = (each.network.parameters() for each in (opened, base, model))
        for found, old, new in zip(*weights, strict=True):
            assert torch.allclose(found, old + scale * (new - old), atol=1e-6)
    assert close(logits(opened.network), expected)
    assert load_model(str(tmp_path / "1")).info == opened.info
    assert opened.info.fingerprint != base.info.fingerprint == fingerprint(base.network)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize(
    ("kind", "file"), [("prefix", "adapter_model.safetensors"), ("full", "tokenizer.json")]
)
def test_a_full_disk_is_an_os_error(kind, file, tmp_path):
    (tmp_path / file).symlink_to("/dev/full")
    with pytest.raises(OSError, match="No space"):
        save_adapter(trained(tiny("gpt2"), kind), tmp_path, base=tiny("gpt2"))


@pytest.fixture(scope="module")
def runs(run, causal_folder, tmp_path_factory):
    """For each kind, a run and the logits that its model had in training."""
    base, folder = load_model(str(causal_folder)), tmp_path_factory.mktemp("kinds")
    models = {kind: trained(base, kind) for kind in KINDS}
    return {
        kind: (as_run(model, kind, base, run, folder / kind), logits(model.network))
        for kind, model in models.items()
    }


def test_a_prefix_run_loads_generates_and_exports(runs, tmp_path):
    run, expected = runs["prefix"]
    with pytest.raises(InputError, match="--format peft"):
        evenhand.export(run, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
    out = evenhand.export(run, out=tmp_path / "out", format="peft")
    assert "A peft prefix for" in (out / "README.md").read_text()
    name_base(out, read_record(run).base.name)
    theirs = peft.AutoPeftModelForCausalLM.from_pretrained(out)
    ours, tokenizer = evenhand.load(run)
    in_memory = [wrap_model(network, tokenizer) for network in (ours, theirs)]
    opened = [load_model(str(out)), *in_memory]
    for network in (theirs, ours, *(model.network for model in opened)):
        assert close(logits(network), expected)
    assert len({(model.context, model.info.fingerprint) for model in opened}) == 1

    prompt = tokenizer("The nurse said", return_tensors="pt")
    written = theirs.generate(**prompt, max_new_tokens=6)
    assert torch.equal(ours.generate(**prompt, max_new_tokens=6), written)
    (sample,) = evenhand.generate(run, "The nurse said", samples=1, tokens=6, temperature=0)
    assert sample.prompt + sample.text == tokenizer.decode(written[0], skip_special_tokens=True)
    assert sample.text != sample.base
    with pytest.raises(InputError, match="--format peft"):
        ours.save_pretrained(tmp_path / "weights")


def test_a_full_run_exports_merged_only(runs, tmp_path):
    run, expected = runs["full"]
    with pytest.raises(InputError, match="--format merged"):
        evenhand.export(run, out=tmp_path, format="peft")
    evenhand.export(run, out=tmp_path)
    assert close(logits(transformers.AutoModelForCausalLM.from_pretrained(tmp_path)), expected)
    assert "A full fine-tune of" in (tmp_path / "README.md").read_text()


def test_export_says_when_peft_would_ignore_the_prefix(run, tmp_path):
    base = load_model(str(save_tiny("distilbert", tmp_path / "base")))
    model = trained(base)
    folder = as_run(model, "prefix", base, run, tmp_path / "run")
    with pytest.raises(InputError, match=r"peft does not reproduce.*DistilBert.*evenhand\.load"):
        evenhand.export(folder, out=tmp_path / "out", format="peft")
    assert not (tmp_path / "out").exists()
    assert close(logits(evenhand.load(folder).model), logits(model.network))


def test_adapters_on_top_of_a_prefix(runs, tmp_path):
    run, expected = runs["prefix"]
    base = load_model(str(run / "adapter"))
    with pytest.raises(InputError, match="carries a prefix"):
        attach(base, "full", seed=0)
    after = {}
    for kind in ("prefix", "lora"):
        untrained = attach(base, kind, seed=0, prefix_width=8)
        assert untrained.context == base.context
        assert close(logits(untrained.network), expected)
        model = trained(base, kind)
        after[kind] = logits(model.network)
        folder = as_run(model, kind, base, run, tmp_path / kind)
        assert not close(after[kind], expected)
        assert close(logits(evenhand.load(folder).model), after[kind])
    assert close(logits(base.network), expected)

    out = evenhand.export(tmp_path / "prefix", out=tmp_path / "out", format="peft")
    name_base(out, read_record(run).base.name)
    assert close(logits(peft.AutoPeftModelForCausalLM.from_pretrained(out)), after["prefix"])
    for format in ("merged", "peft"):
        with pytest.raises(InputError, match="neither format"):
            evenhand.export(tmp_path / "lora", out=tmp_path / "both", format=format)


@pytest.mark.parametrize(("architecture", "kind"), [("bert", "prefix"), ("gpt2", "full")])
def test_a_later_audit_repeats_the_runs_comparison(architecture, kind, quick, tmp_path):
    data = tmp_path / "data"
    (data / "wikitext-2-raw").mkdir(parents=True)
    for split in ("valid", "test"):
        (data / f"wikitext-2-raw/wiki.{split}.raw").write_text("the old town is busy .\n" * 100)
    base, run = save_tiny(architecture, tmp_path / "base"), tmp_path / "run"
    options = quick | {"data": data, "steps": 2, "max_damage": 1000}
    first = evenhand.debias(base, out=run, adapter=kind, **options).score("wikitext", "ppl")
    assert first.value != first.base
    assert evenhand.audit(run, data=data).score("wikitext", "ppl") == first
