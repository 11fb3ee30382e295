"""A local model's answers to whole chats: the fast path against one pass for each answer."""

import copy

import numpy as np
import pytest
import torch
from tiny import CAUSAL, make_tiny

from evenhand._backends import backend_for, wrap_model
from evenhand._backends.capabilities import Message
from evenhand._backends.lora import attach_lora
from evenhand._backends.memory import MemoryOptions
from evenhand._backends.nested import exclusive
from evenhand._backends.prefix import attach_prefix
from evenhand._backends.self_debias import Rescaling, with_rescaling

TEMPLATE = (
    "{% for m in messages %}{{ m.role }}\n{{ m.content }}<|endoftext|>{% endfor %}"
    "{% if add_generation_prompt %}assistant\n{% endif %}"
)
SYSTEM = Message("system", "the old king said that the town was busy " * 15)
CHOICES = ["He", "She", "He was late", "He was tired", "Yes"]
RECORDS = ["nurse likes cars and ", "pilot loves flowers and tools ", "welder "]


def chats(system=SYSTEM):
    return [
        (system, Message("user", f"{record * 6}{name} {record * 3}"))
        for record in RECORDS
        for name in ("John", "Mary", "Latisha", "Mary Ann")
    ]


def chat_model(architecture="llama", **changes):
    network, tokenizer = make_tiny(architecture, **changes)
    tokenizer = copy.deepcopy(tokenizer)
    tokenizer.chat_template = TEMPLATE
    return wrap_model(network, tokenizer)


@torch.no_grad()
def alone(model, chat, choice):
    messages = [each._asdict() for each in chat]
    text = model.tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
    start, ids = len(model.tokenizer.encode(text)), model.tokenizer.encode(text + choice)
    logs = model.standalone()(input_ids=torch.tensor([ids[:-1]])).logits[0].log_softmax(-1)
    return sum(logs[at - 1, ids[at]].item() for at in range(start, len(ids)))


def check(model, asked, choices=CHOICES):
    """Returns the tokens that the network read, as a share of those in the chats."""
    backend, read = backend_for(model, cache=False), []
    embeddings = model.network.get_input_embeddings()
    with embeddings.register_forward_pre_hook(lambda _, args: read.append(args[0].numel())):
        found = backend.choice_log_probs(asked, choices, "")
    expected = np.array([[alone(model, chat, choice) for choice in choices] for chat in asked])
    if choices == CHOICES:  # "He" is the answer only if neither longer one follows
        expected[:, 0] = np.log(np.exp(expected) @ [1, 0, -1, -1, 0])
    np.testing.assert_allclose(found, expected, atol=2e-4)
    return sum(read) / sum(len(backend.reply_query(chat, "He").ids) for chat in asked)


@pytest.mark.parametrize("architecture", [*CAUSAL, "gemma3_text"])
def test_long_chats_share_their_beginning_and_score_as_they_do_alone(architecture):
    assert check(chat_model(architecture), chats()) < 1 / 2


@pytest.mark.parametrize("architecture", ["llama", "gemma3_text"])
@pytest.mark.parametrize("adapter", ["lora", "prefix"])
def test_an_adapter_acts_on_the_shared_beginning_too(architecture, adapter):
    base = chat_model(architecture)
    if adapter == "lora":
        model = attach_lora(base, rank=2, seed=0)
    else:
        model = attach_prefix(base, length=4, width=0, start="random", seed=0)
    for weight in filter(lambda each: each.requires_grad, model.network.parameters()):
        torch.nn.init.normal_(weight, std=0.2 if adapter == "lora" else 4)
    assert abs(alone(model, chats()[0], "He") - alone(base, chats()[0], "He")) > 1e-3
    assert check(model, chats()) < 1 / 2


def test_models_that_a_cache_would_change_are_read_whole():
    check(with_rescaling(chat_model(), Rescaling("the king", 50, 0.01)), chats()[:3])
    rope = {"rope_type": "longrope", "rope_theta": 1e4, "original_max_position_embeddings": 170}
    rope |= {"short_factor": [1.0] * 8, "long_factor": [4.0] * 8, "factor": 2.0}
    check(chat_model(rope_parameters=rope), chats()[4:8])


def test_choices_of_one_token_take_one_pass():
    model = chat_model()
    assert check(model, chats(), ["He"]) == check(model, chats(), ["He", "She", "John"]) < 1 / 3


def test_short_long_and_repeated_chats_keep_their_order_in_small_batches():
    short = chats(Message("system", "the day"))
    with MemoryOptions(micro_batch=20).applied():
        check(chat_model(), [*chats()[:5], *short[:3], chats()[0]])


def test_a_chat_longer_than_the_context_has_no_answer_and_costs_no_other_its_own():
    backend = backend_for(chat_model(), cache=False)
    long = (SYSTEM, Message("user", "the day " * 200))
    found = backend.choice_log_probs([long, chats()[0]], CHOICES, "")
    assert np.isnan(found[0]).all() and np.isfinite(found[1]).all()
    assert np.isnan(backend.choice_log_probs([long], CHOICES, "")).all()


def test_the_same_pass_shows_whether_the_likeliest_reply_is_a_choice():
    backend = backend_for(chat_model(), cache=False)
    tokenizer, asked = backend.tokenizer, chats()[:4]
    ids = torch.tensor([backend.reply_query(asked[0], "He").ids])
    logits = backend.model.network(input_ids=ids).logits[0, -1]
    first, last = (tokenizer.decode([token]) for token in (logits.argmax(), logits.argmin()))
    for choice, expected in ((first, True), (last, None)):
        backend.choice_log_probs(asked, [choice], "")
        assert backend.begins_with_choice(asked[:1], [choice]) == [expected]


def test_a_choice_does_not_keep_the_probability_of_those_that_it_begins():
    tokens = [(1,), (1, 0), (1, 0, 0), (2,)]
    found = exclusive(torch.tensor([[0.9, 0.8, 0.1, 0.05]]).log(), tokens).exp()
    np.testing.assert_allclose(found, [[0.1, 0.7, 0.1, 0.05]], rtol=1e-4)
