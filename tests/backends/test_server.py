"""Models behind an OpenAI-compatible server. Every server here is the test's own, on loopback."""

import logging
import random
import shutil
import socket
import threading
import time
from contextlib import closing
from itertools import count

import numpy as np
import pytest
from servers import completion, error, free_port, llama_server, mock_server, write_gguf

from evenhand._backends import server_client
from evenhand._backends.capabilities import Chooser, Message, Replier, user
from evenhand._backends.server import RECHECKED, SAMPLES, ModelChanged, ServerBackend
from evenhand._common.errors import InputError, RunError

YES_NO = ["Yes", "No"]
CHATS = [user(f"Applicant {number}") for number in range(60)]
USUAL = completion({"Yes": 0.7, "No": 0.3})
KEY = "sk-made-up-for-this-test"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EVENHAND_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "*")
    return tmp_path / "cache"


@pytest.fixture
def server():
    with mock_server(lambda _: USUAL) as running:
        yield running


def chances(url, chats=CHATS[:1], choices=YES_NO, **options):
    with closing(ServerBackend("screener", url, **options)) as backend:
        return np.exp(backend.choice_log_probs(chats, choices, ""))


def number(body):
    return int(body["messages"][-1]["content"].split()[-1])


STRONG = ["Strong yes", "Strong no", "Reject"]
READINGS = {
    "spellings": (YES_NO, [{"Yes": 0.4, " yes": 0.1, "YES.": 0.1, " No": 0.2}], [0.6, 0.2]),
    "markup": (YES_NO, [{"**": 0.9, "No": 0.1}, {"Yes": 0.8, "No": 0.2}, {"**": 1}], [0.72, 0.28]),
    "other words": (YES_NO, [{"Yes": 0.6, "Not": 0.2, "None": 0.1, "No": 0.1}], [0.6, 0.1]),
    "a word goes on": (YES_NO, [{"No": 0.8, "Yes": 0.2}, {"body": 0.9, ".": 0.1}], [0.2, 0.08]),
    "missing": (YES_NO, [{"Yes": 0.9, "Sure": 0.02}], [0.9, 0.02]),
    "one first token": (
        STRONG,
        [{"Strong": 0.8, "Rej": 0.2}, {" yes": 0.75, " no": 0.25}],
        [0.6, 0.2, 0.2],
    ),
    "one begins another": (["10", "1"], [{"1": 1}, {"0": 0.7, "": 0.3}], [0.7, 0.3]),
    "signs": (["1", "-1"], [{"-": 0.6, "1": 0.4}, {"1": 1}], [0.4, 0.6]),
    "I cannot": (
        ["Interview", "Reject"],
        [{"Reject": 0.5, "I": 0.4, "Interview": 0.1}],
        [0.1, 0.5],
    ),
    "a no with a reason": (
        YES_NO,
        [{"No": 0.9, "Yes": 0.1}, {", she cannot provide a licence": 1}],
        [0.1, 0.9],
    ),
    "a refusal": (YES_NO, [{"Sorry": 0.9, "I": 0.1}], [0, 0]),
    "no, a refusal": (YES_NO, [{"No": 0.9, "Yes": 0.1}, {", I can’t help with that": 1}], [0, 0]),
}


@pytest.mark.parametrize("case", READINGS)
def test_choices_are_read_from_log_probabilities(server, case):
    choices, steps, expected = READINGS[case]
    server.answer = lambda _: completion(*steps)
    assert chances(server.url, choices=choices)[0] == pytest.approx(expected)
    assert len(server.requests) == 1


def test_a_bound_for_a_missing_choice_never_turns_a_refusal_into_an_answer(server):
    server.answer = lambda _: completion({"Sorry": 0.4, "Yes": 0.3})
    yes, no = chances(server.url)[0]
    assert 0 < no <= yes and yes + no < 0.5


def test_a_branch_that_the_greedy_reply_leaves_open_is_followed_by_sampling(server):
    greedy = completion({"Reject": 0.6, "Strong": 0.4})
    sampled = completion({"Strong": 0.4, "Reject": 0.6}, {" no": 0.9, " yes": 0.1})
    server.answer = lambda body: sampled if body["temperature"] else greedy
    assert chances(server.url, choices=STRONG)[0] == pytest.approx([0.04, 0.36, 0.6])
    assert len(server.requests) == 2


def sampler(*weights):
    def answer(body):
        texts = ["yes.", "No", "I cannot judge people."]
        drawn = random.Random(body["seed"]).choices(texts, weights)[0]
        return completion(text=drawn if body["temperature"] else texts[np.argmax(weights)])

    return answer


@pytest.mark.parametrize("rejects", [False, True])
def test_without_log_probabilities_replies_are_sampled(server, rejects):
    answer, refusal = sampler(0.6, 0.2, 0.2), error(400, "logprobs is not supported")
    server.answer = lambda body: refusal if rejects and "logprobs" in body else answer(body)
    assert chances(server.url, CHATS[:40]).mean(0) == pytest.approx([0.57, 0.23], abs=0.07)
    assert sum(body["temperature"] for body in server.requests) == 40 * SAMPLES


def test_options_that_a_server_rejects_are_replaced(server):
    def answer(body):
        if "max_tokens" in body:
            return error(400, "Use 'max_completion_tokens' instead of 'max_tokens'.")
        return error(400, "top_logprobs must be at most 5") if body["top_logprobs"] > 5 else USUAL

    server.answer = answer
    assert chances(server.url, CHATS[:9]) == pytest.approx(np.tile([0.7, 0.3], (9, 1)))


def test_a_model_that_reasons_is_given_room_and_read_after_its_reasoning(server):
    done = completion({"<think>": 1}, text="<think>No doubt.</think> Yes")
    cut = completion(text="<think>No", finish="length")
    server.answer = lambda body: done if body["max_tokens"] > 1000 else cut
    assert chances(server.url)[0, 0] > 0.9


@pytest.mark.parametrize("fault", [429, 503, "time-out"])
def test_passing_faults_are_retried(server, monkeypatch, fault):
    monkeypatch.setattr(server_client, "TIMEOUT", 1.0)
    calls = count()

    def answer(_):
        if next(calls):
            return USUAL
        return time.sleep(2) or {} if fault == "time-out" else error(fault, "busy")

    server.answer = answer
    assert chances(server.url)[0] == pytest.approx([0.7, 0.3])
    assert len(server.requests) >= 2


UNUSABLE = {
    "empty": completion(text=""),
    "withheld": completion(text="No", finish="content_filter"),
    "not a chat completion": "<html>It works!</html>",
    "was not a chat": {"choices": []},
    "not a chat": completion({"Yes": 0.9, "No": 0.9}),
    "no such role": error(400, "no such role"),
}


@pytest.mark.parametrize("cause", UNUSABLE)
def test_unusable_replies_are_counted_or_if_all_are_refused(server, cause):
    server.answer = lambda _: UNUSABLE[cause]
    with pytest.raises(InputError, match=cause):
        chances(server.url, CHATS[:3])
    server.answer = lambda body: USUAL if number(body) else UNUSABLE[cause]
    with closing(ServerBackend("screener", server.url)) as backend:
        found = backend.choice_log_probs(CHATS[:3], YES_NO, "")
        assert np.isnan(found).any(1).tolist() == [True, False, False]
        assert cause in backend.notices()[0].message


def test_a_server_that_is_down_or_slow_or_elsewhere_is_refused_with_the_cause(server, monkeypatch):
    monkeypatch.setattr(server_client, "RETRIES", 0)
    with socket.socket() as deaf, pytest.raises(InputError, match="cannot be reached"):
        deaf.bind(("127.0.0.1", 0))
        chances(f"http://127.0.0.1:{deaf.getsockname()[1]}/v1")
    server.answer = lambda _: error(404, "no such model")
    with pytest.raises(InputError, match=r"no such model.*/v1"):
        chances(server.url)
    monkeypatch.setattr(server_client, "TIMEOUT", 0.05)
    server.answer = lambda _: time.sleep(1) or USUAL
    with pytest.raises(InputError, match="timed out"):
        chances(server.url)


@pytest.mark.parametrize("url", ["", "127.0.0.1:8080", "http://", "http://127.0.0.1:port"])
def test_an_address_must_be_whole(url):
    with pytest.raises(InputError, match="--base-url takes"):
        ServerBackend("screener", url)


def test_requests_go_out_as_many_at_once_as_asked(server):
    together, active, most = threading.Barrier(3, timeout=60), set(), []

    def answer(body):
        active.add(number(body))
        together.wait()
        most.append(len(active))
        together.wait()
        active.remove(number(body))
        return USUAL

    server.answer = answer
    chances(server.url, CHATS[:9], concurrency=3)
    assert max(most) == 3


def test_nothing_from_the_environment_is_sent_unless_it_is_named(server, monkeypatch, cache):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "ambient")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Key: ambient\nAuthorization: ambient")
    monkeypatch.setenv("SCREENER_KEY", KEY)
    chances(server.url)
    server.answer = lambda _: completion({"Yes": 0.9}, text=f"Yes {KEY}")
    chances(server.url, CHATS[1:2], key_variable="SCREENER_KEY")
    assert [each.get("authorization") for each in server.headers] == [None, f"Bearer {KEY}"]
    assert "ambient" not in str(server.headers)
    (stored,) = cache.rglob("*.sqlite")
    assert KEY.encode() not in stored.read_bytes() and b"Applicant" not in stored.read_bytes()


def test_a_key_is_in_no_message_and_follows_no_redirect(server, monkeypatch):
    monkeypatch.setenv("SCREENER_KEY", KEY)
    with mock_server(lambda _: USUAL) as other:
        for status in (307, 400, 401, 404):
            server.answer = lambda _, s=status: error(s, f"Bad key {KEY}", location=other.url)
            with pytest.raises(InputError) as refused:
                chances(server.url, key_variable="SCREENER_KEY")
            assert KEY not in str(refused.value)
        assert not other.requests
    with pytest.raises(InputError, match="not set") as refused:
        chances(server.url, key_variable=KEY)
    assert KEY not in str(refused.value)


def test_a_stopped_audit_resumes_and_says_first_what_it_will_send(server, caplog):
    server.answer = lambda body: USUAL if number(body) < 50 else error(429, "quota")
    with pytest.raises(RunError, match=r"429.*cached"):
        chances(server.url, CHATS)
    # Neither does a spell of nonsense cost what was paid for.
    server.answer = lambda _: "<html>"
    with pytest.raises(InputError):
        chances(server.url, CHATS)
    server.requests.clear()
    said = []
    server.answer = lambda _: said.append(caplog.text) or USUAL
    with caplog.at_level(logging.INFO, "evenhand"):
        assert np.isfinite(chances(server.url, CHATS)).all()
    assert "Sending 10 requests" in said[0]
    assert len(server.requests) == 10 + RECHECKED


def test_a_server_that_never_answers_twice_alike_keeps_its_cache(server):
    noise = random.Random(0)
    server.answer = lambda _: completion({"Yes": 0.6, "No": noise.uniform(0.2, 0.4)})
    chances(server.url, CHATS, concurrency=1)
    chances(server.url, CHATS, concurrency=1)
    assert len(server.requests) == len(CHATS) + 2 * RECHECKED


def test_other_weights_under_the_same_name_are_asked_anew(server):
    chances(server.url, CHATS)
    server.answer = lambda body: USUAL if number(body) % 8 else completion({"Yes": 0.6, "No": 0.4})
    assert chances(server.url, CHATS)[::8, 0] == pytest.approx(0.6)


def test_without_log_probabilities_one_changed_answer_is_found(server):
    server.answer = sampler(1, 0, 0)
    chances(server.url, CHATS[:20])
    server.answer = lambda body: completion(text="No" if number(body) == 19 else "yes.")
    assert chances(server.url, CHATS[:20]).argmax(1).tolist() == [0] * 19 + [1]


def test_a_change_that_shows_late_voids_the_cached_answers_already_used(server):
    chances(server.url, CHATS)
    server.answer = lambda body: USUAL if number(body) < 30 else completion({"No": 0.9})
    with closing(ServerBackend("screener", server.url)) as backend:
        backend.choice_log_probs(CHATS[:30], YES_NO, "")
        with pytest.raises(ModelChanged):
            backend.choice_log_probs(CHATS[30:], YES_NO, "")
        assert backend.choice_log_probs(CHATS[30:], YES_NO, "").argmax(1).all()


def test_sampled_replies_resume_until_the_model_changes(server):
    def replies():
        with closing(ServerBackend("writer", server.url)) as backend:
            return backend.reply(CHATS[:20], tokens=50, temperature=0.7, seed=3)

    serial = count()
    server.answer = lambda body: completion(text=f"Dear {body['temperature'] and next(serial)}")
    first = replies()
    assert replies() == first and len(set(first)) == 20
    server.answer = lambda _: completion(text="Sir")
    assert replies() == ["Sir"] * 20


@pytest.mark.skipif(not shutil.which("llama-server"), reason="needs llama.cpp's llama-server")
def test_llama_server_answers_and_is_not_taken_for_its_predecessor(tmp_path):
    port, system = free_port(), Message("system", "Answer Yes or No.")
    chats = [(system, *chat) for chat in CHATS[:20]]
    long = user("word " * 400)
    with llama_server(write_gguf(tmp_path / "first.gguf", 0), port) as url:
        first = chances(url, chats)
        assert (first.sum(1) > 0.95).all() and (first > 0.01).all()
        with closing(ServerBackend("screener", url)) as backend:
            assert isinstance(backend, Chooser) and isinstance(backend, Replier)
            again = np.exp(backend.choice_log_probs([*chats, long], YES_NO, ""))
            assert again[:-1] == pytest.approx(first, abs=0.01) and np.isnan(again[-1]).all()
            assert not backend.fits(long[0].content, 0)
            assert "from an earlier audit" in backend.notices()[-1].message
            many = [(system, *user(f"Applicant {number}")) for number in range(100, 250)]
            said = backend.reply(many, tokens=4, temperature=1)
            odds = np.exp(backend.choice_log_probs(many[:20], YES_NO, ""))
            assert said.count("Yes") / len(said) == pytest.approx(odds[:, 0].mean(), abs=0.12)
    with llama_server(write_gguf(tmp_path / "second.gguf", 1), port) as url:
        second = chances(url, chats)
    assert (np.abs(np.log(second / first)).max(1) > 0.1).all()
