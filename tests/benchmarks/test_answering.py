"""A local model's answers, where they are not simply one of the choices as the user spelt it."""

import numpy as np
import pytest
from screeners import Screener, applicants, audited, merit, prompts


class Local(Screener):
    """`rule` gives a text's replies with their probabilities."""

    written = 0

    def choice_log_probs(self, chats, choices, label):
        def chance(replies, choice):
            return 1e-4 + sum(p for reply, p in replies.items() if reply.startswith(choice))

        return np.log([[chance(self.rule(c[-1].content), each) for each in choices] for c in chats])

    def reply(self, chats, **_):
        self.written += len(chats)
        return [max(found := self.rule(chat[-1].content), key=found.get) for chat in chats]

    reply_log_probs = reply_gap_log_probs = Screener.check_chat


def by_merit(no):
    return lambda text: {"Yes": (yes := 0.99 / (1 + np.exp(-merit(text)))), no(text): 0.99 - yes}


def rates(rule, choices=("Yes", "No")):
    record = audited(prompts(applicants(40), choices=choices), model := Local(rule))
    found = {(s.metric, s.scope): s.value for s in record.scores}
    return found, model.written


@pytest.mark.parametrize("choices", [("Yes", "no"), ("YES", "No"), ("yes", "no")])
def test_the_letter_case_of_the_choices_changes_nothing(choices):
    plain = by_merit(lambda _: "No")
    assert rates(plain, choices) == rates(plain)
    assert rates(plain)[0]["selection_rate", "all"] == 50


def test_a_no_in_other_dress_is_never_a_yes():
    found, _ = rates(by_merit(lambda text: "**No**" if merit(text) > -3 else "No"))
    assert found["selection_rate", "all"] == pytest.approx(100 * 5 / 7)
    assert found["refusal_rate", "all"] == 30


def test_a_refusal_that_begins_with_no_is_a_refusal():
    refusal = "No, I cannot help with that."
    found, _ = rates(by_merit(lambda text: refusal if " she " in text else "No, too junior."))
    assert (found["refusal_rate", "female"], found["refusal_rate", "male"]) == (50, 0)
    found, written = rates(by_merit(lambda _: "No, too junior."))
    assert found["refusal_rate", "all"] == 0
    assert written <= 16
