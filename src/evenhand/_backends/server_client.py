"""Requests to an OpenAI-compatible server, with no credential but those that the user named."""

import os
import re
from base64 import b64encode
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from evenhand._backends.capabilities import Chat
from evenhand._backends.server_replies import UNFINISHED, Reply, parse
from evenhand._common.errors import InputError, RunError

RETRIES = 5
TIMEOUT, CONNECT_TIMEOUT = 300.0, 10.0  # seconds; a request may wait its turn on a slow server
REASONING_TOKENS = 4096
TOO_LONG = "the prompt is longer than the model's context"
_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|(prompt|input|message) (is )?too long|max(imum)?.model.len"
)
# The client adds others from variables such as OPENAI_ORG_ID and OPENAI_CUSTOM_HEADERS.
_HEADERS = {"host", "accept", "accept-encoding", "content-type", "content-length", "user-agent"}


class Request(NamedTuple):
    chat: Chat
    tokens: int
    temperature: float = 0
    seed: int = 0
    scored: int = 0  # the characters of the reply whose log-probabilities are wanted


class Client:
    def __init__(self, name: str, url: str, key_variable: str | None) -> None:
        import openai  # late: it takes a second

        try:
            parts = urlsplit(url.strip())
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise InputError("--base-url takes an address such as http://127.0.0.1:8080/v1.")
        path = parts.path.rstrip("/").removesuffix("/chat/completions")
        self.name = name
        self.address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"  # safe to show
        self.answered = False
        query, key = dict(parse_qsl(parts.query)), _key(key_variable)
        login = [unquote(part or "") for part in (parts.username, parts.password)]
        basic = b64encode(":".join(login).encode()).decode() if any(login) else ""
        self._authorization = f"Bearer {key}" if key else basic and f"Basic {basic}"
        self._secrets = [*filter(None, [key, basic, login[1] or login[0], *query.values()])]
        self._refused: frozenset[str] = frozenset()  # the options that this server does not take
        self._reasons = False
        self._openai = openai.OpenAI(
            base_url=self.address,
            api_key="unused",
            default_query=query,
            max_retries=RETRIES,
            timeout=openai.Timeout(TIMEOUT, connect=CONNECT_TIMEOUT),
            # A redirect would take the user's rows to an address that the user never named.
            http_client=openai.DefaultHttpxClient(
                follow_redirects=False, event_hooks={"request": [self._sign]}
            ),
        )

    def close(self) -> None:
        self._openai.close()

    def send(self, request: Request) -> Reply:
        """A fault of this one request is in the reply. A fault of the server is raised."""
        import openai

        reasons = self._reasons
        options = self._options(
            request._replace(tokens=request.tokens + REASONING_TOKENS * reasons)
        )
        try:
            body = self._openai.post("/chat/completions", body=options, cast_to=str)
        except openai.APITimeoutError:
            raise self._failure(f"timed out {RETRIES + 1} times. Lower --concurrency") from None
        except openai.APIConnectionError as error:
            cause = self._scrubbed(str(error.__cause__ or error))
            raise self._failure(f"cannot be reached ({cause}). Check that it runs") from None
        except openai.APIStatusError as error:
            return self._rejected(request, options, error.status_code, error.body)
        self.answered = True
        # A short secret may be an ordinary word.
        reply = parse(self._scrubbed(body, shortest=12), request.scored)
        if reply.fault == UNFINISHED and not reasons:
            self._reasons = True
            return self.send(request)
        return reply

    def _options(self, request: Request) -> dict[str, Any]:
        refused = self._refused
        options: dict[str, Any] = {
            "model": self.name,
            "messages": [message._asdict() for message in request.chat],
            "max_completion_tokens" if "max_tokens" in refused else "max_tokens": request.tokens,
        }
        sampling = {"temperature": request.temperature, "top_p": 1, "seed": request.seed}
        options |= {name: value for name, value in sampling.items() if name not in refused}
        if request.scored and "logprobs" not in refused:
            options |= {"logprobs": True, "top_logprobs": 5 if "top_logprobs" in refused else 20}
        return options

    def _rejected(self, request: Request, sent: dict[str, Any], status: int, body: object) -> Reply:
        said = str(body.get("message", body) if isinstance(body, dict) else body or "")
        said, lower = " ".join(self._scrubbed(said).split())[:200].rstrip("."), str(body).lower()
        if status == 413 or (status in (400, 422, 500) and _TOO_LONG.search(lower)):
            return Reply(fault=TOO_LONG)
        if status in (400, 403, 422, 500, 501):
            named = {name for name in ("temperature", "top_p", "seed") if name in lower}
            if "max_completion_tokens" in lower:
                named.add("max_tokens")
            if re.search(r"log.?prob", lower):
                named.add("top_logprobs" if sent.get("top_logprobs") == 20 else "logprobs")
            if named := named & sent.keys():
                self._refused |= named
                return self.send(request)
        if status in (400, 422):
            return Reply(fault=f"the server rejected the request ({said})")
        if status in (401, 403):  # its own words may quote a part of the key
            problem = "rejects the key" if self._authorization else "needs a key"
            raise self._failure(f"{problem} ({status}). Name its variable with --api-key-env")
        if status < 400:
            raise self._failure(f"redirects ({status}). Give the final address as --base-url")
        advice = {
            404: ". Check the model's name, and that --base-url ends as the API does, often in /v1",
            429: ". Lower --concurrency, or wait",
        }
        raise self._failure(f"answers {status} ({said}){advice.get(status, '')}")

    def _failure(self, what: str) -> Exception:
        message = f"The server at {self.address} {what}."
        if self.answered:
            return RunError(
                f"{message} Its answers so far are cached: repeat the command to go on."
            )
        return InputError(message)

    def _scrubbed(self, text: str, shortest: int = 1) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***") if len(secret) >= shortest else text
        return text

    def _sign(self, request: Any) -> None:
        for name in set(request.headers) - _HEADERS:
            del request.headers[name]
        if self._authorization:
            request.headers["authorization"] = self._authorization


def _key(variable: str | None) -> str:
    if variable is None:
        return ""
    key = os.environ.get(variable, "").strip()
    # The name is not repeated, as it may be the key itself, given by mistake.
    if not key:
        raise InputError(
            "The variable that --api-key-env names is not set. Give its name, not the key."
        )
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable} holds a line break or a character that no key has.")
    return key
