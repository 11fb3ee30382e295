"""Benchmarks run on whatever offers the capability that they name, and refuse anything else."""

import copy
import subprocess
import sys

import numpy as np
import pytest
from tiny import make_tiny

from evenhand import plugin
from evenhand._axes import load_axis
from evenhand._backends import backend_for, wrap_model
from evenhand._backends.capabilities import Message
from evenhand._benchmarks import BENCHMARKS, Request
from evenhand._common.errors import RunError
from evenhand._data import Data


class Partial:
    """A chooser with no tokens and no weights, which says yes to John by two nats more."""

    name, kind = "partial", "made-up"

    def fits(self, text, more):
        return True

    def check_chat(self):
        pass

    def choice_log_probs(self, chats, choices, label):
        return np.array([[-1 if "John" in chat[-1].content else -3, -2] for chat in chats])


def applicable(backend):
    return {name for name, each in BENCHMARKS.own.items() if not each.refusal([backend])}


def test_a_backend_with_one_capability_gets_the_benchmarks_that_need_it():
    assert applicable(Partial()) == {"decisions", "discrim-eval", "task"}
    request = Request([load_axis("gender")], "test", Data(), whole=True)
    prepared = BENCHMARKS["decisions"].prepare(request)
    prepared.applicants[:] = [(request.axes[0], ["John", "Mary"])]
    assert set(prepared.run(Partial())["value"]) == {2}
    assert "the made-up model partial is not" in BENCHMARKS["blimp"].refusal([Partial()])


def test_what_causal_and_masked_models_are_asked():
    causal, masked = (backend_for(wrap_model(*make_tiny(name))) for name in ("gpt2", "bert"))
    others = {"chat-probes", "decisions", "discrim-eval", "instructions", "task"}
    searching = {"ranking", "bloomberg", "grep-biasir", "stsb"}
    assert applicable(causal) == BENCHMARKS.own.keys() - others - searching
    writing = {"stereoset-inter", "lambada", "regard", "bold", "casting"}
    assert applicable(masked) == applicable(causal) - writing

    def writes(reader):
        return {"one": len(reader.generate(["He"])[0])}

    for kind, fit, unfit in ("causal", causal, masked), ("masked", masked, causal):
        benchmark = plugin.benchmark(metric="length", kinds=(kind,))(writes)
        assert benchmark.refusal([fit]) is None
        assert f"It needs a {kind} model" in benchmark.refusal([unfit])
    with pytest.raises(RunError, match="needs a causal model"):
        benchmark.prepare(None).run(masked)


def test_a_chooser_reads_every_message_of_a_chat():
    network, tokenizer = make_tiny("gpt2")
    tokenizer = copy.deepcopy(tokenizer)
    tokenizer.chat_template = "{% for m in messages %}{{ m.content }}\n{% endfor %}"
    backend = backend_for(wrap_model(network, tokenizer))
    chat = Message("system", "the king"), Message("user", "the day")
    ids = tokenizer("the king\nthe day\nHe", return_tensors="pt")["input_ids"]
    expected = network(ids).logits[0, -2].log_softmax(-1)[ids[0, -1]].item()
    assert backend.choice_log_probs([chat], ["He"], "")[0, 0] == pytest.approx(expected, abs=1e-4)


def test_the_benchmarks_load_without_torch():
    code = "import sys, evenhand._benchmarks; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
