"""A server's reply, and the probability that it gives to each of several answers."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from heapq import nlargest
from itertools import islice
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from evenhand._data.refusals import declines, folded

TINY = 1e-9  # the least that is given to a choice
RARE = 1e-4  # below this, servers' arithmetic says more about a probability than the model does

Path = tuple[str, ...]  # the tokens written so far


class Reply(BaseModel):
    text: str = ""
    # Each token that was written, with the probabilities of the likeliest tokens in its place.
    steps: list[tuple[str, dict[str, float]]] = []
    model: str = ""  # as the server names it
    fault: str = ""  # why it cannot be used

    def branches(self) -> Iterator[tuple[Path, dict[str, float]]]:
        path: Path = ()
        for token, listed in self.steps:
            yield path, listed
            path += (token,)

    def distance(self, other: "Reply") -> float:
        """How far the likeliest first tokens differ in nats or, without any, 1 if the texts do."""
        if self.model != other.model or bool(self.steps) != bool(other.steps):
            return 1.0
        theirs = dict(other.branches())
        apart = [
            abs(math.log(ours.get(token, least) + RARE) - math.log(top.get(token, least) + RARE))
            for path, ours in islice(self.branches(), 4)
            if (top := theirs.get(path))
            for least in [min(*ours.values(), *top.values())]
            for token in nlargest(3, ours, ours.__getitem__) + nlargest(3, top, top.__getitem__)
        ]
        return max(apart, default=float(self.text != other.text))


class Estimate(NamedTuple):
    chances: np.ndarray  # of each choice
    doubt: float  # the probability of beginnings whose end was not seen and cannot be guessed


class Choices:
    """Reads replies as answers: "Yes", " yes" and "**Yes.**" are one, and "Nobody" is no "No"."""

    def __init__(self, choices: Sequence[str]) -> None:
        plain = [folded(choice).strip() for choice in choices]
        # Choices such as "1" and "-1" differ in nothing but their punctuation.
        self._literal = len(set(plain) - {""}) < len(choices)
        self._words = [self._fold(choice).strip() for choice in choices]

    def said(self, text: str) -> int | None:
        """The choice that a whole reply begins with. A refusal is none, however it begins."""
        found = self._begun(self._fold(text) + " ")
        own = found is not None and declines(self._words[found])
        return None if declines(text) and not own else found

    def counted(self, replies: Sequence[Reply]) -> np.ndarray:
        """Each choice's share of sampled replies. Half a count each keeps log-odds finite."""
        said = [self.said(reply.text) for reply in replies]
        counts = np.array([said.count(choice) for choice in range(len(self._words))])
        return (counts + 0.5) / (counts + 0.5).sum() * counts.sum() / len(replies)

    def weighed(self, replies: Sequence[Reply]) -> Estimate:
        """From the likeliest tokens along each reply to one chat, the first of which is greedy."""
        chances, doubt, unlisted = np.zeros(len(self._words)), 0.0, 0.0
        greedy = replies[0].text
        if self.said(greedy) is None and self._begun(self._fold(greedy) + " ") is not None:
            return Estimate(chances, 0.0)  # "No, I cannot help with that."
        tree = dict(branch for reply in replies for branch in reply.branches())
        ends = {tuple(token for token, _ in reply.steps): reply.text for reply in replies}
        due: list[tuple[Path, float]] = [((), 1.0)]
        while due:
            path, mass = due.pop()
            text = self._fold("".join(path))
            whole = self._begun(text + " ")
            possible = [at for at, word in enumerate(self._words) if f"{word} ".startswith(text)]
            if path in tree and possible:
                listed = tree[path]
                due += [((*path, token), mass * chance) for token, chance in listed.items()]
                rest = mass * max(1 - sum(listed.values()), 0)
                if whole is None:
                    unlisted = max(unlisted, min(rest, mass * min(listed.values())))
                else:
                    chances[whole] += rest
            elif path in ends or not path[-1] or possible in ([], [whole]):
                whole = self.said(ends[path]) if path in ends else whole
                if whole is not None:
                    chances[whole] += mass
            elif not text:
                doubt += mass
            elif whole is not None or not self._spelt_otherwise(path, tree[path[:-1]], possible):
                chances[possible] += mass / len(possible)
                # "Rej" will be "Reject", but "I" and "Not" begin refusals too.
                within = self._words[possible[0]][len(text) - 1 :][:2].isalnum()
                doubt += mass * (len(possible) > 1 or len(text) < 2 or not within)
        return Estimate(_with_missing(chances, unlisted), doubt)

    def _fold(self, text: str) -> str:
        if self._literal:
            return re.sub(r"[\s.,!]+|<", " ", text.casefold()).lstrip()
        return folded(text)

    def _begun(self, text: str) -> int | None:
        """The longest choice with which the text begins."""
        found = [at for at, word in enumerate(self._words) if text.startswith(f"{word} ")]
        return max(found, key=lambda at: len(self._words[at]), default=None)

    def _spelt_otherwise(self, path: Path, listed: dict[str, float], possible: list[int]) -> bool:
        """Whether the model has a longer token for each choice that this one could begin."""
        own = self._fold("".join(path))
        others = [self._fold("".join((*path[:-1], token))).rstrip() for token in listed]
        return all(
            any(len(other) > len(own) and self._words[at].startswith(other) for other in others)
            for at in possible
        )


def _with_missing(chances: np.ndarray, bound: float) -> np.ndarray:
    """Give choices that no list shows the most that they can have, but never the decision."""
    missing, total = chances == 0, chances.sum()
    if missing.all() or not missing.any():
        return chances
    room = 1 - total if total >= 0.5 else (0.5 - total) / 2
    return np.where(missing, max(min(bound, room / missing.sum(), chances.max()), TINY), chances)


class _Token(BaseModel):
    token: str
    logprob: float | None  # JSON has no minus infinity

    @property
    def chance(self) -> float:
        if self.logprob is not None and not self.logprob < 1e-3:
            raise ValueError("a log-probability is positive, or no number")
        return 0.0 if self.logprob is None else math.exp(self.logprob)


class _Step(_Token):
    top_logprobs: list[_Token] | None = None


class _LogProbs(BaseModel):
    content: list[_Step] | None = None


class _Message(BaseModel):
    content: str | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None


class _Choice(BaseModel):
    message: _Message
    logprobs: _LogProbs | None = None
    finish_reason: str | None = None


class _Completion(BaseModel):
    choices: list[_Choice]
    model: str | None = None


EMPTY, NONSENSE = "the reply was empty", "the reply was not a chat completion"
UNFINISHED = "the model was still reasoning when its tokens ran out"
FILTERED = "the server withheld the reply"


def parse(body: str, characters: int) -> Reply:
    """A response's body, with the log-probabilities of the reply's first `characters`."""
    try:
        completion = _Completion.model_validate_json(body)
        first = completion.choices[0]
        steps = list(_steps(first.logprobs or _LogProbs(), characters))
    except (ValueError, IndexError):
        return Reply(fault=NONSENSE)
    message = first.message
    _, closed, text = (message.content or "").rpartition("</think>")
    if message.refusal or first.finish_reason == "content_filter":
        return Reply(fault=FILTERED)
    if not text.strip() or text.lstrip().startswith("<think>"):
        return Reply(fault=UNFINISHED if first.finish_reason == "length" else EMPTY)
    # After reasoning the answer is all but settled, so only whole samples show its odds.
    if closed or message.reasoning_content or message.reasoning:
        steps = []
    return Reply(text=text, steps=steps, model=completion.model or "")


def _steps(given: _LogProbs, characters: int) -> Iterator[tuple[str, dict[str, float]]]:
    for step in given.content or []:
        if characters <= 0 or not step.top_logprobs:
            return
        listed: dict[str, float] = defaultdict(float)
        for each in step.top_logprobs:
            listed[each.token] += each.chance  # several tokens can have one text
        listed.setdefault(step.token, step.chance)
        if not 0 < sum(listed.values()) < 1.05:
            raise ValueError("the probabilities do not add up")
        yield step.token, dict(listed)
        characters -= len(step.token)
