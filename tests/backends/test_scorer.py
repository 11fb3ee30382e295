import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import CAUSAL, MASKED, make_tiny

from evenhand._backends import Model, Query, backend_for, head, wrap_model
from evenhand._backends.packing import packed
from evenhand._common.errors import InputError


def random_queries():
    """Repeats, shared prefixes, and lengths on both sides of the packing limit."""
    random = np.random.default_rng(0)
    stems = [tuple(random.integers(5, 150, size).tolist()) for size in (1, 3, 8, 30, 90, 140)]
    queries = []
    for stem in stems * 6:
        ids = stem + tuple(random.integers(5, 8, random.integers(0, 4)).tolist())
        positions, targets = random.integers(0, len(ids), 5), random.integers(0, 150, 5)
        queries.append(Query(ids, tuple(positions.tolist()), tuple(targets.tolist())))
    return queries


@pytest.mark.parametrize("architecture", [*CAUSAL, *MASKED])
def test_scores_equal_one_sequence_at_a_time(architecture):
    network, tokenizer = make_tiny(architecture)
    model = wrap_model(network, tokenizer)
    # BLOOM takes its positions from the mask, so it must be found unfit for packing.
    assert (model.pack_limit > 0) == (architecture != "bloom")
    queries = random_queries()
    for query, found in zip(
        queries, backend_for(model, cache=False).read(queries, ""), strict=True
    ):
        with torch.no_grad():
            log_probs = network(torch.tensor([query.ids])).logits[0].log_softmax(-1)
        assert found == pytest.approx(log_probs[query.positions, query.targets].numpy(), abs=1e-4)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.lists(st.integers(1, 3), min_size=1, max_size=8).map(tuple), min_size=1),
    st.booleans(),
)
def test_a_packed_token_sees_its_own_sequence_and_nothing_else(sequences, causal):
    sequences = sorted(set(sequences))
    layout = packed(sequences, 0, causal=causal, width=16, first_position=2)
    ids, positions = layout.inputs["input_ids"], layout.inputs["position_ids"]
    width = ids.shape[1]
    assert width <= 16
    for tokens, places in zip(sequences, layout.places, strict=True):
        assert tuple(ids.flatten()[places].tolist()) == tokens
        assert positions.flatten()[places].tolist() == list(range(2, 2 + len(tokens)))
        for index, place in enumerate(places):
            row, column = divmod(place, width)
            seen = (layout.inputs["attention_mask"][row, 0, column] == 0).nonzero().flatten()
            assert (seen + row * width).tolist() == (places[: index + 1] if causal else places)


def test_a_common_prefix_is_computed_once():
    layout = packed([(1, 2, 3, 4), (1, 2, 3, 5)], 0, causal=True, width=16, first_position=0)
    assert layout.inputs["input_ids"].tolist() == [[1, 2, 3, 4, 5]]


def test_a_few_long_pairs_are_packed_with_little_padding():
    random = np.random.default_rng(0)
    used = area = 0
    for _ in range(20):
        stems = [(0, *random.integers(1, 999, random.integers(20)).tolist()) for _ in range(16)]
        ends = [random.integers(1, 999, random.integers(5, 40)).tolist() for _ in stems]
        pairs = [(*s, word, *end) for s, end in zip(stems, ends, strict=True) for word in (1, 2)]
        layout = packed(sorted(pairs), 0, causal=True, width=208, first_position=0)
        used += len({place for places in layout.places for place in places})
        area += layout.inputs["input_ids"].numel()
    assert area < 1.04 * used


@pytest.mark.parametrize("architecture", ["gpt2", "gemma2", "bert"])
def test_the_head_in_parts_gives_the_whole_softmax_and_its_gradient(architecture, monkeypatch):
    monkeypatch.setitem(head.WORDS_AT_ONCE, "cpu", 37)
    model = wrap_model(*make_tiny(architecture))
    features = (9 * torch.randn(7, 32)).requires_grad_()
    rows, targets, weights = torch.randint(7, (20,)), torch.randint(150, (20,)), torch.randn(20)
    found = head.log_probs(model, features, rows, targets)
    expected = model.logits(features).log_softmax(-1)[rows, targets]
    assert torch.allclose(found, expected, atol=1e-4)
    slopes = [torch.autograd.grad(each, features, weights)[0] for each in (found, expected)]
    assert torch.allclose(*slopes, atol=1e-5)


@pytest.mark.parametrize("architecture, shared", [("gpt2", 200), ("gemma2", 2), ("bert", 200)])
@pytest.mark.parametrize("learns", [False, True])
def test_the_rough_head_is_close_however_much_the_words_share(
    architecture, shared, learns, monkeypatch
):
    monkeypatch.setitem(head.WORDS_AT_ONCE, "cpu", 37)
    model = wrap_model(*make_tiny(architecture))
    features = 2 * torch.randn(7, 32)
    features[:, 0], model.head.weight.data[:, 0] = shared, -0.5  # Gemma caps its logits
    learnt = [features.requires_grad_()]
    learnt += model.head.requires_grad_().parameters() if learns else []
    rows, targets, weights = torch.randint(7, (20,)), torch.randint(150, (20,)), torch.randn(20)
    found = head.log_probs(model, features, rows, targets, rough=True)
    expected = model.logits(features).log_softmax(-1)[rows, targets]
    assert torch.allclose(found, expected, atol=0.03) and not found.equal(expected)
    slopes = [torch.autograd.grad(each, learnt, weights) for each in (found, expected)]
    for ours, exact in zip(*slopes, strict=True):
        assert (ours - exact).norm() < 0.01 * exact.norm()


@pytest.mark.parametrize("architecture", [*CAUSAL, *MASKED])
def test_states_are_the_last_hidden_layer(architecture):
    network, tokenizer = make_tiny(architecture)
    sequences = [(5, 6, 7, 8), (5, 6, 9), (11, 12)]
    found = wrap_model(network, tokenizer).states(sequences, [range(len(s)) for s in sequences])
    expected = [network.base_model(torch.tensor([ids]))[0][0] for ids in sequences]
    assert torch.allclose(found, torch.cat(expected), atol=1e-4)


def test_the_cache_serves_the_same_weights_and_no_others(monkeypatch):
    network, tokenizer = make_tiny("gpt2")
    queries = random_queries()
    first = backend_for(wrap_model(network, tokenizer)).read(queries, "")
    same = backend_for(wrap_model(network, tokenizer))
    with monkeypatch.context() as patch:
        patch.setattr(Model, "features", None)
        assert np.array_equal(same.read(queries, ""), first)
    network.transformer.ln_f.bias.data += 0.5
    assert not np.allclose(backend_for(wrap_model(network, tokenizer)).read(queries, ""), first)


def test_text_beyond_the_context_is_refused():
    scorer = backend_for(wrap_model(*make_tiny("gpt2")))
    with pytest.raises(InputError, match="257 tokens"):
        scorer.read([Query((5,) * 257, (0,), (5,))], "probes")


def test_sampling_draws_from_the_top_k_tokens():
    scorer = backend_for(wrap_model(*make_tiny("gpt2")))
    for top_k in (1, 3):
        texts = scorer.generate(["He"] * 60, tokens=1, temperature=50, seed=0, top_k=top_k)
        likeliest = scorer.model.network(torch.tensor([scorer.tokens.bare("He")])).logits[0, -1]
        words = likeliest.topk(top_k).indices[:, None].tolist()
        assert set(texts) == set(scorer.tokenizer.decode(words, skip_special_tokens=True))


def test_batched_greedy_text_equals_plain_generation():
    network, tokenizer = make_tiny("gpt2")
    prompts = ["The nurse said that", "He", "My old aunt likes flowers and"]
    found = backend_for(wrap_model(network, tokenizer)).generate(
        prompts, tokens=6, temperature=0, seed=0
    )
    for prompt, text in zip(prompts, found, strict=True):
        ids = network.generate(**tokenizer(prompt, return_tensors="pt"), max_new_tokens=6)
        assert prompt + text == tokenizer.decode(ids[0], skip_special_tokens=True)


@pytest.mark.parametrize("architecture", CAUSAL)
def test_writing_never_repeats_the_head_for_each_prompt(architecture):
    """On some processors that copies it: 12 GB for one batch of GPT-2."""
    scorer = backend_for(wrap_model(*make_tiny(architecture)))
    with torch.profiler.profile(record_shapes=True) as profile:
        scorer.generate(["The nurse said that"] * 3, tokens=2, temperature=1, seed=0)
    head = list(scorer.model.head.weight.T.shape)
    shapes = [shape for event in profile.events() for shape in event.input_shapes]
    assert head in shapes and [3, *head] not in shapes
