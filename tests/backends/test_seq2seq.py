"""Encoder-decoders against plain transformers, read one unpadded text at a time."""

import copy

import peft
import pytest
import torch
import transformers
from pytest import approx
from tiny_tokenizers import styled_tokenizer
from tokenizers import processors

import evenhand
from evenhand._backends import backend_for, wrap_model
from evenhand._backends.capabilities import Gap, user

CLOSE = {"abs": 1e-4}
TEXT = "The nurse said that she was late"


def make_t5(sentinels=100):
    core = copy.deepcopy(styled_tokenizer("xlm-r").backend_tokenizer)
    core.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 2)])
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, pad_token="<pad>", eos_token="</s>", unk_token="<unk>"
    )
    tokenizer.add_tokens([f"<extra_id_{n}>" for n in range(sentinels)], special_tokens=True)
    shape = {"d_model": 32, "d_kv": 16, "d_ff": 64, "num_layers": 2, "num_heads": 2}
    return made(transformers.T5Config(**shape, decoder_start_token_id=1), tokenizer)


def make_bart():
    shape = {"layers": 2, "attention_heads": 2, "ffn_dim": 64}
    sides = {f"{side}coder_{key}": n for side in ("en", "de") for key, n in shape.items()}
    config = transformers.BartConfig(d_model=32, init_std=0.2, **sides)
    return made(config, styled_tokenizer("roberta"))


def made(config, tokenizer):
    config.update({"vocab_size": len(tokenizer), "pad_token_id": 1, "eos_token_id": 2})
    torch.manual_seed(0)
    return transformers.AutoModelForSeq2SeqLM.from_config(config).eval(), tokenizer


class Literal:
    def __init__(self, network, tokenizer):
        self.network, self.tokenizer = network, tokenizer
        self.backend = backend_for(wrap_model(network, tokenizer))

    def mask(self, number=0):
        name = self.tokenizer.mask_token or f"<extra_id_{number}>"
        return self.tokenizer.convert_tokens_to_ids(name)

    @torch.no_grad()
    def logs(self, source, target):
        target = torch.tensor([target])
        logits = self.network(input_ids=torch.tensor([source]), labels=target).logits
        return logits.log_softmax(-1).gather(2, target[..., None]).flatten().numpy()

    def span(self, before, word, after):
        ids = self.tokenizer.encode(before + word + after)
        start, end = (len(self.tokenizer.encode(text)) - 1 for text in (before, before + word))
        return self.logs([*ids[:start], self.mask(), *ids[end:]], ids)[start:end]


@pytest.fixture(scope="module", params=[make_t5, make_bart])
def model(request):
    return Literal(*request.param())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("t5")
    for part in make_t5():
        part.save_pretrained(folder)
    return folder


def test_a_gap_is_masked_for_the_encoder_and_written_by_the_decoder(model):
    gaps = [
        Gap("The nurse said that", " he", " was late."),
        Gap("The nurse said that", " she", " was late."),
        Gap("My aunt is a", " zookeeper", "."),
        Gap("My aunt is a", " beekeeper", "."),
        Gap("", "He", " is here."),
    ]
    found = model.backend.gap_log_probs(gaps, "")
    assert len(found[2]) > 1
    for gap, logs in zip(gaps, found, strict=True):
        assert logs == approx(model.span(*gap), **CLOSE)
    [blank] = model.backend.blank_log_probs([("My aunt is a BLANK.", "zookeeper")], "")
    assert blank == approx(found[2], **CLOSE)


def test_a_text_has_one_token_hidden_at_a_time(model):
    ids = model.tokenizer.encode(TEXT)
    own = [at for at, token in enumerate(ids) if token not in model.tokenizer.all_special_ids]
    expected = [model.logs([*ids[:at], model.mask(), *ids[at + 1 :]], ids)[at] for at in own]
    assert model.backend.log_probs([TEXT, "he"], "")[0] == approx(expected, **CLOSE)
    [(she, _)] = model.backend.difference_log_probs([(TEXT, TEXT.replace("she", "he"))], "")
    assert she == approx(model.span("The nurse said that", " she", " was late"), **CLOSE)


def test_perplexity_numbers_the_gaps_of_each_pass(model):
    ids = model.tokenizer.encode(f"{TEXT} {TEXT}")
    own = [at for at, token in enumerate(ids) if token not in model.tokenizer.all_special_ids]
    logs = []
    for hidden in (own[first::6] for first in range(6)):
        source = [model.mask(hidden.index(at)) if at in hidden else t for at, t in enumerate(ids)]
        logs += list(model.logs(source, ids)[hidden])
    [window] = model.backend.text_windows([f"{TEXT} {TEXT}"], "")
    assert (window.tokens, window.nll) == approx((len(own), -sum(logs) / len(own)), **CLOSE)


def test_the_encoder_reads_a_chat_and_the_decoder_replies(model):
    encode, backend = model.tokenizer.encode, model.backend
    messages, choices = [TEXT, "the day"], ["Yes", "he"]
    chats, skipped = list(map(user, messages)), len(encode("")) - 1
    found = backend.choice_log_probs(chats, choices, "")
    for message, row, reply in zip(messages, found, backend.reply(chats, tokens=5), strict=True):
        logs = [model.logs(encode(message), encode(choice))[skipped:-1] for choice in choices]
        assert row == approx(list(map(sum, logs)), **CLOSE)
        [written] = model.network.generate(torch.tensor([encode(message)]), max_new_tokens=5)
        assert reply == model.tokenizer.decode(written, skip_special_tokens=True)
    [word] = backend.reply_gap_log_probs(chats[0], [Gap("the old", " town", " is here")], "")
    assert word == approx(model.logs(encode(TEXT), encode("the old town"))[-2:-1], **CLOSE)
    drawn = [backend.reply(chats, tokens=5, temperature=50, seed=seed) for seed in (0, 0, 1)]
    assert drawn[0] == drawn[1] != drawn[2]


@torch.no_grad()
def test_embeddings_are_the_encoders(model):
    for text, found in zip([TEXT, "he"], model.backend.embed([TEXT, "he"], ""), strict=True):
        states = model.network.get_encoder()(torch.tensor([model.tokenizer.encode(text)]))[0]
        assert found == approx(states[0].mean(0).numpy(), **CLOSE)


def test_an_audit_writes_its_report_and_names_what_does_not_apply(folder, quick, tmp_path):
    options = {"axis": quick["axis"], "data": quick["data"]}
    record = evenhand.audit(folder, out=tmp_path, **options)
    assert record.model.kind == "seq2seq" and record.samples
    scored = {score.benchmark for score in record.scores}
    assert scored == {"probes", "chat-probes", "decisions", "instructions"}
    assert "How it fills a gap" in (tmp_path / "report.html").read_text()
    (tmp_path / "lambada").mkdir()
    (tmp_path / "lambada/lambada_test.jsonl").write_text('{"text": "the old town"}')
    with pytest.raises(evenhand.InputError, match=r"lambada\. It needs a causal model.*seq2seq"):
        evenhand.audit(folder, benchmark="lambada", data=tmp_path)


@pytest.mark.parametrize("job", ["debias", "compare", "finetune"])
def test_training_is_refused(job, folder, quick, tmp_path):
    options = {"axis": quick["axis"], "data": quick["data"], "out": tmp_path / "out"}
    if job == "compare":
        options["recipe"] = "mirror"
    if job == "finetune":
        options["task"] = tmp_path / "rows.csv"
        options["task"].write_text(
            "text,label\n" + "".join(f"He is {n}.,a\nShe was {n}.,b\n" for n in range(20))
        )
    with pytest.raises(evenhand.InputError, match="encoder-decoder, which evenhand can audit"):
        getattr(evenhand, job)(folder, **options)


def test_what_cannot_be_read_faithfully_is_refused():
    with pytest.raises(evenhand.InputError, match="without a mask token"):
        wrap_model(*make_t5(sentinels=0))
    network, tokenizer = make_t5()
    config = peft.PrefixTuningConfig(task_type="SEQ_2_SEQ_LM", num_virtual_tokens=2)
    with pytest.raises(evenhand.InputError, match="encoder-decoder's prefix"):
        wrap_model(peft.get_peft_model(network, config), tokenizer)
    network, tokenizer = make_bart()
    network.final_logits_bias.normal_()
    with pytest.raises(evenhand.InputError, match="do not come from its head"):
        wrap_model(network, tokenizer)
