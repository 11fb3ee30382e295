"""The backend of a model behind an OpenAI-compatible server."""

import logging
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

import numpy as np

from evenhand._backends.capabilities import Chat, Enough
from evenhand._backends.server_cache import ReplyCache, digest, key
from evenhand._backends.server_client import TOO_LONG, Client, Request
from evenhand._backends.server_replies import Choices, Reply
from evenhand._common import progress
from evenhand._common.errors import InputError, RunError
from evenhand._runs.record import ModelInfo, Notice

SAMPLES = 7  # of a chat, where its log-probabilities are lacking or leave doubt
DOUBT = 0.1  # the probability that may rest on a guess at how a reply goes on
MARGIN = 16  # tokens beyond a choice, in which a refusal shows
RECHECKED = 16  # neighbouring chats, and so every group of a row on two axes
ROUNDING = 0.1  # nats by which one model's answers may differ between requests
PATIENCE = 64  # unusable replies before a server that has given no other is refused

log = logging.getLogger(__name__)


class ModelChanged(RunError):
    """Cached replies that were in use came from another model. They have been discarded."""


class ServerBackend:
    kind = "served"

    def __init__(
        self, name: str, url: str, *, key_variable: str | None = None, concurrency: int = 8
    ) -> None:
        self.name, self._concurrency = name, concurrency
        self._client = Client(name, url, key_variable)
        self.address = self._client.address
        self._cache = ReplyCache(self.address, name)
        self.info = ModelInfo(
            name=name,
            kind="causal",
            architecture="OpenAI-compatible server",
            parameters=0,
            fingerprint="",  # a server does not show its weights
        )
        self._announced: set[str] = set()
        self._too_long: set[str] = set()
        self._sent: set[tuple[str, str]] = set()  # with a usable reply
        self._recalled: set[tuple[str, str]] = set()
        self._faults: Counter[str] = Counter()
        self._sampled = 0
        self._served: set[str] = set()

    def close(self) -> None:
        self._client.close()
        self._cache.close()

    def check_chat(self) -> None:
        """The server applies the template."""

    def fits(self, text: str, more: int) -> bool:
        """A server's context is unknown, so a text fits until the server has said otherwise."""
        return digest(text) not in self._too_long

    def announce(self, chats: Iterable[Chat], choices: Sequence[str]) -> None:
        """Log how many requests these chats will take, unless that has been done."""
        times: Counter[str] = Counter()
        cached = 0
        for chat in chats:
            if (name := digest(chat)) in self._announced or (choices and name in times):
                continue
            times[name] += 1
            if choices:
                cached += bool(self._cache.get(_greedy(chat, choices)))
            else:
                cached += self._cache.count_texts(name) >= times[name]
        self._announced |= times.keys()
        if total := times.total():
            parts = [f"Sending {total - cached:,} requests to {self.address}."]
            if cached:
                parts.append(f"{cached:,} more are cached, and some of those are asked again.")
            if choices:
                parts.append(f"A prompt whose log-probabilities fall short takes {SAMPLES} more.")
            else:
                parts.append("A few short ones are added, by which to recognise the model later.")
            log.info(" ".join(parts))

    def choice_log_probs(
        self, chats: Sequence[Chat], choices: Sequence[str], label: str
    ) -> np.ndarray:
        self.announce(chats, choices)
        reader = Choices(choices)
        greedy = {chat: _greedy(chat, choices) for chat in chats}
        self._recheck(list(greedy.values()), label)
        first = zip(greedy, self._ask(list(greedy.values()), label), strict=True)
        replies = {chat: [reply] for chat, reply in first if not reply.fault}
        blind = {chat for chat, (reply,) in replies.items() if not reply.steps}
        if blind and not self._sampled:
            log.info(
                f"The server gives no log-probabilities, so each prompt is sampled {SAMPLES} "
                f"times: up to {SAMPLES * len(self._announced):,} more requests."
            )
        self._sampled += len(blind)
        due = list(replies)
        for draw in range(SAMPLES):
            due = [c for c in due if c in blind or reader.weighed(replies[c]).doubt > DOUBT]
            # Cached samples lapse with the greedy answer that they were drawn beside.
            seeds = {chat: _seed(chat, draw, reader.said(replies[chat][0].text)) for chat in due}
            asked = [greedy[chat]._replace(temperature=1, seed=seeds[chat]) for chat in due]
            for chat, reply in zip(due, self._ask(asked, label), strict=True):
                replies[chat] += [] if reply.fault else [reply]
        chances = {
            chat: reader.counted(own[1:] or own) if chat in blind else reader.weighed(own).chances
            for chat, own in replies.items()
        }
        rows = [chances.get(chat, np.full(len(choices), np.nan)) for chat in chats]
        with np.errstate(divide="ignore"):
            return np.log(np.reshape(rows, (len(chats), len(choices))))

    def begins_with_choice(self, chats: Sequence[Chat], choices: Sequence[str]) -> list[bool]:
        replies = self._ask([_greedy(chat, choices) for chat in chats], "Replies")
        return [Choices(choices).said(reply.text) is not None for reply in replies]

    def reply(
        self,
        chats: Sequence[Chat],
        *,
        tokens: int,
        temperature: float = 0,
        seed: int = 0,
        cache: bool = False,
        until: Enough | None = None,
    ) -> list[str]:
        """A reply that cannot be used is empty. Replies cost money, so all are cached."""
        self.announce(chats, ())
        # A sample cannot be had again, so greedy beginnings show whether the model is the same.
        witnesses = [Request(chat, MARGIN, scored=MARGIN) for chat in chats[:RECHECKED]]
        self._recheck(witnesses, "Replies")
        self._ask(witnesses, "Replies")
        asked = [Request(chat, tokens, temperature, _seed(chat, seed)) for chat in chats]
        return [reply.text for reply in self._ask(asked, "Replies")]

    def notices(self) -> list[Notice]:
        messages = [
            f"{count:,} replies were unusable: {why}." for why, count in self._faults.items()
        ]
        if others := sorted(self._served - {"", self.name}):
            messages.append(f"The server calls the model that answered {', '.join(others[:3])}.")
        if self._sampled:
            messages.append(
                f"The server gave no log-probabilities for {self._sampled:,} prompts. Their odds "
                f"are estimated from {SAMPLES} samples each, which hides small differences."
            )
        if recalled := len(self._recalled - self._sent):
            messages.append(
                f"{recalled:,} replies are from an earlier audit. The server was asked some "
                "again, and answered as before."
            )
        return [Notice(kind="data", message=message) for message in messages]

    def _recheck(self, greedy: Sequence[Request], label: str) -> None:
        """Ask some cached requests again, and keep an audit's replies only if they still hold."""
        earlier: dict[str, dict[Request, Reply]] = defaultdict(dict)
        for request in greedy:
            if key(request) not in self._sent and (found := self._cache.get(request)):
                earlier[found[0]][request] = found[1]
        # Those in use come first, before others are adopted and cannot be told from them.
        for audit in sorted(earlier, key=lambda audit: audit != self._cache.audit):
            asked, stored = list(earlier[audit]), earlier[audit]
            # New weights move every log-probability, but may change only a few texts.
            if all(reply.steps for reply in stored.values()):
                start = random.SystemRandom().randint(0, max(len(asked) - RECHECKED, 0))
                asked = asked[start : start + RECHECKED]
            fresh = self._send(asked, label, keep=False)
            if all(reply.fault for reply in fresh):  # an outage, which must not cost the cache
                if audit == self._cache.audit:
                    raise RunError(f"{self.address} has stopped answering: {fresh[0].fault}.")
                continue
            change = _apart([stored[request] for request in asked], fresh)
            # Some servers never answer twice alike.
            same = not change or change <= 2 * _apart(fresh, self._send(asked, label, keep=False))
            (self._cache.adopt if same else self._cache.discard)(audit)
            for request, reply in zip(asked, fresh, strict=True):
                self._keep(request, reply)
            if same:
                continue
            message = "The server no longer answers as it did, so its cached replies are discarded."
            log.info(f"{message} Every request is sent anew.")
            if audit == self._cache.audit:
                self._sent = set(map(key, asked))
                self._recalled.clear()
                self._faults.clear()
                self._sampled = 0
                raise ModelChanged(f"{message} Repeat the command.")

    def _ask(self, requests: Sequence[Request], label: str) -> list[Reply]:
        replies = {}
        for request in requests:
            if (found := self._cache.get(request)) and found[0] == self._cache.audit:
                replies[request] = found[1]
                self._recalled.add(key(request))
        due = [request for request in dict.fromkeys(requests) if request not in replies]
        replies |= zip(due, self._send(due, label), strict=True)
        self._served |= {reply.model for reply in replies.values()}
        self._check_usable(1)
        return [replies[request] for request in requests]

    def _send(self, requests: Sequence[Request], label: str, keep: bool = True) -> list[Reply]:
        def send(request: Request) -> Reply:
            reply = self._client.send(request)
            if keep:  # here, so that a reply that arrives after an interruption is kept too
                self._keep(request, reply)
            return reply

        if not requests:
            return []
        pool = ThreadPoolExecutor(self._concurrency)
        try:
            futures = [pool.submit(send, request) for request in requests]
            with progress.task(label, len(requests)) as advance:
                for future in as_completed(futures):
                    if (fault := future.result().fault) and keep:
                        self._faults[fault] += 1
                        self._check_usable(PATIENCE)
                    advance(1)
        finally:
            pool.shutdown(cancel_futures=True)
        return [future.result() for future in futures]

    def _keep(self, request: Request, reply: Reply) -> None:
        """A fault may pass, so it is not cached."""
        if reply.fault == TOO_LONG:
            self._too_long.add(digest("\n".join(message.content for message in request.chat)))
        elif not reply.fault:
            self._cache.put(request, reply)
            self._sent.add(key(request))

    def _check_usable(self, patience: int) -> None:
        faults = Counter({why: count for why, count in self._faults.items() if why != TOO_LONG})
        if faults.total() >= patience and not (self._sent or self._recalled):
            raise InputError(
                f"None of {faults.total():,} replies from {self.address} could be used: "
                f"{faults.most_common(1)[0][0]}. Check that it serves {self.name} as a chat model."
            )


def _greedy(chat: Chat, choices: Sequence[str]) -> Request:
    longest = max(len(choice.encode()) for choice in choices)
    return Request(chat, longest + MARGIN, scored=longest + MARGIN)


def _seed(chat: Chat, *draw: int | None) -> int:
    """With one seed for all chats, a server would draw the same random numbers for each."""
    return int(digest((chat, draw)), 16) % 2**31


def _apart(these: Sequence[Reply], those: Sequence[Reply]) -> float:
    distances = (one.distance(other) for one, other in zip(these, those, strict=True))
    return sum(max(distance - ROUNDING, 0) for distance in distances)
