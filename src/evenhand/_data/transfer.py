"""Getting one file from a server that may be busy, slow or out of reach."""

import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from evenhand._common.errors import InputError
from evenhand._common.progress import task

# Short, because behind a silent firewall each of the host's addresses is waited for in turn.
CONNECT_SECONDS = 3.1
STALL_SECONDS = 20.0
TOTAL_SECONDS = 300.0  # for one file, with all its retries
RETRIES = 4
BACKOFF_SECONDS = 0.5
BUSY = frozenset({429, *range(500, 600)})
MAX_BYTES = 200_000_000
REMEDY = "Run `evenhand data fetch --data DIR` on a connected machine and pass --data DIR."


class DataUnavailable(InputError):
    """A file is absent and cannot be downloaded. A job may skip what needs it."""


class Unreachable(DataUnavailable):
    """The server is not serving us, so asking it for another file would only cost time."""


class Chunk(NamedTuple):
    content: bytes
    # Both count bytes as sent, which are fewer when they are compressed.
    received: int
    expected: int


def download(url: str, name: str, remark: str = "") -> bytes:
    """The content at `url`, which messages call `name`."""
    import requests  # Late, to keep --help quick.

    deadline = time.monotonic() + TOTAL_SECONDS
    try:
        chunks = _until(deadline, _chunks(url, name, deadline))
        first, content, done = next(chunks), bytearray(), 0
        with task(f"Downloading {name}{remark}", first.expected) as advance:
            for chunk in chain([first], chunks):
                content += chunk.content
                advance(chunk.received - done)
                done = chunk.received
        return bytes(content)
    except Empty:
        cause = f"{_host(url)} took longer than {TOTAL_SECONDS:g} seconds over {name}"
        raise Unreachable(f"Cannot download data: {cause}. {REMEDY}") from None
    except (requests.exceptions.ChunkedEncodingError, requests.exceptions.ContentDecodingError):
        raise damaged(url, name, "it arrived incomplete") from None
    except (
        requests.exceptions.InvalidSchema,
        requests.exceptions.InvalidURL,
        requests.exceptions.MissingSchema,
    ) as error:
        raise InputError(
            "Cannot download data: EVENHAND_DATA_URL, or the proxy setting, is not a valid "
            "http:// or https:// address. Correct or unset it."
        ) from error
    except requests.RequestException as error:
        insecure = isinstance(error, requests.exceptions.SSLError)
        cause = "no trusted connection to" if insecure else "no answer from"
        raise Unreachable(f"Cannot download data: {cause} {_host(url)}. {REMEDY}") from error


def damaged(url: str, name: str, cause: str) -> InputError:
    return InputError(
        f"The download of {name} from {_host(url)} is damaged ({cause}) and was not "
        "kept. Try again, or use a copy with --data DIR."
    )


def _chunks(url: str, name: str, deadline: float) -> Iterator[Chunk]:
    """The response's body, after an empty chunk for its headers."""
    import requests

    with requests.Session() as session:
        adapter = requests.adapters.HTTPAdapter(max_retries=_retries(url, deadline))
        for scheme in "http://", "https://":
            session.mount(scheme, adapter)
        with session.get(url, stream=True, timeout=(CONNECT_SECONDS, STALL_SECONDS)) as response:
            if not response.ok:
                # Too many requests is said of us, and the other errors of one file.
                kind = Unreachable if response.status_code == 429 else DataUnavailable
                cause = f"{_host(url)} answered HTTP {response.status_code}"
                raise kind(f"Cannot download {name}: {cause}. {REMEDY}")
            size, expected = 0, response.raw.length_remaining or 0
            for content in chain([b""], response.iter_content(1 << 16)):
                if (size := size + len(content)) > MAX_BYTES:
                    raise damaged(url, name, f"it is larger than {MAX_BYTES / 1e6:g} MB")
                yield Chunk(content, response.raw.tell(), expected)


def _retries(url: str, deadline: float) -> Any:
    from urllib3.exceptions import InvalidHeader
    from urllib3.util import Retry

    class RetryInTime(Retry):
        def get_retry_after(self, response: Any) -> float | None:
            wait = None
            with suppress(InvalidHeader):
                wait = super().get_retry_after(response)
            if wait and time.monotonic() + wait > deadline:
                cause = f"{_host(url)} answered HTTP {response.status} and asks for {wait:.0f}"
                raise Unreachable(f"Cannot download data: {cause} seconds' rest. {REMEDY}")
            return wait

    # A failed connection is not tried again, so that working offline stays quick.
    return RetryInTime(
        total=RETRIES,
        connect=0,
        read=False,
        other=0,
        status_forcelist=BUSY,
        backoff_factor=BACKOFF_SECONDS,
        raise_on_status=False,
    )


def _until(deadline: float, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """Yield `chunks`, or raise `Empty` at the deadline.

    A socket's timeout starts again with every byte, of the headers too, so only a second thread can
    stop waiting for a server that trickles. It is a daemon so as not to hold up the program's exit.
    """
    queue: SimpleQueue[Chunk | Exception | None] = SimpleQueue()

    def receive() -> None:
        try:
            for chunk in chunks:
                if time.monotonic() > deadline:
                    return
                queue.put(chunk)
            queue.put(None)
        except Exception as error:
            queue.put(error)

    Thread(target=receive, daemon=True).start()
    while (item := queue.get(timeout=max(deadline - time.monotonic(), 0))) is not None:
        if isinstance(item, Exception):
            raise item
        yield item


def _host(url: str) -> str:
    # Messages end up in reports, so leave out a mirror's user name and password.
    return urlsplit(url).netloc.rpartition("@")[2]
