"""Downloads are tested against a local server, with small stand-ins for the pinned files."""

import gzip
import hashlib
import re
import socket
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from evenhand._common import progress
from evenhand._common.errors import InputError
from evenhand._data import downloads, transfer
from evenhand._data.downloads import DATASETS, SOURCES, Data, DataUnavailable, fetch

DEV, TEST = "stereoset/dev.json", "stereoset/test.json"
CONTENT = b"hello\n"
SHA256 = hashlib.sha256(CONTENT).hexdigest()
BLOB = "ce013625030ba8dba906f756967f9e9ca394464a"  # From `git hash-object`.
TRICKLED = {
    "slow headers": b"HTTP/1.0 200 OK\r\nServer: ",
    "slow body": b"HTTP/1.0 200 OK\r\nContent-Length: 999999\r\n\r\n",
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        mode = self.server.mode
        if mode == "missing":
            return self.send_error(404)
        if self.server.refusals:
            status, retry_after = self.server.refusals.pop(0)
            self.send_response(status)
            if retry_after:
                self.send_header("Retry-After", retry_after)
            return self.end_headers()
        if mode in TRICKLED:
            with suppress(OSError):
                self.wfile.write(TRICKLED[mode])
                while not self.server.finished.wait(0.02):
                    self.wfile.write(b"a")
            return None
        body = {"wrong": b"jello\n", "gzip": gzip.compress(CONTENT)}.get(mode, CONTENT)
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        if mode == "gzip":
            self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        self.wfile.write(body[:3] if mode in ("truncated", "stalled") else body)
        if mode == "stalled":
            self.server.finished.wait(30)
        return None

    def log_message(self, *args):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    pins = {name: replace(pin, checksum=f"sha256:{SHA256}") for name, pin in SOURCES.items()}
    pins[TEST] = replace(pins[TEST], checksum=f"git-blob:{BLOB}")
    monkeypatch.setattr(downloads, "SOURCES", pins)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.mode, server.finished = [], "good", threading.Event()
        server.refusals = []
        monkeypatch.setattr(transfer, "BACKOFF_SECONDS", 0.01)
        monkeypatch.setenv("EVENHAND_DATA_URL", f"http://127.0.0.1:{server.server_port}/mirror/")
        monkeypatch.setenv("EVENHAND_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("EVENHAND_DATA", raising=False)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.finished.set()
        server.shutdown()


def files_in(folder):
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def test_every_file_is_pinned_and_belongs_to_a_dataset(monkeypatch):
    monkeypatch.delenv("EVENHAND_DATA_URL", raising=False)
    assert {file for dataset in DATASETS.values() for file in dataset.files} == set(SOURCES)
    assert len(DATASETS["blimp"].files) == 8
    for source in SOURCES.values():
        assert re.fullmatch("sha256:[0-9a-f]{64}|git-blob:[0-9a-f]{40}", source.checksum)
        assert re.fullmatch("[0-9a-f]{40}", source.commit)
    assert SOURCES[TEST].url == (
        "https://raw.githubusercontent.com/McGill-NLP/bias-bench/"
        "291426aab926f78ecfc7bd040b531429ee8123e0/data/stereoset/test.json"
    )


@pytest.mark.parametrize("mode", ["good", "gzip"])
@pytest.mark.parametrize("name", [DEV, TEST])
def test_a_file_is_downloaded_once(server, tmp_path, name, mode):
    server.mode = mode
    for data in Data(), Data():
        assert data.path(name) == tmp_path / "cache/data" / name
        assert data.path(name).read_bytes() == CONTENT
        assert (data.checksums, data.differing) == ({name: SHA256}, [])
    pin = SOURCES[name]
    assert server.asked == [f"/mirror/{pin.repo}/{pin.commit}/{pin.repo_path}"]


@pytest.mark.parametrize("mode", ["good", "gzip"])
def test_progress_adds_up(server, mode):
    server.mode = mode
    tasks, amounts = [], []

    @contextmanager
    def show(label, total):
        tasks.append((label, total))
        yield amounts.append

    token = progress.display.set(show)
    try:
        Data().path(DEV)
    finally:
        progress.display.reset(token)
    assert tasks == [(f"Downloading {DEV}", sum(amounts))]


def test_a_download_names_a_non_commercial_licence(server):
    labels = []

    @contextmanager
    def show(label, total):
        labels.append(label)
        yield lambda amount: None

    token = progress.display.set(show)
    try:
        for name in "seat/sent-weat6.jsonl", "seat/weat6.jsonl", "glue/RTE/dev.tsv":
            Data().path(name)
    finally:
        progress.display.reset(token)
    assert ["non-commercial" in label for label in labels] == [True, True, False]


@pytest.mark.parametrize("name", [DEV, TEST])
@pytest.mark.parametrize(("mode", "cause"), [("truncated", "incomplete"), ("wrong", "checksum")])
def test_a_damaged_download_is_refused_and_not_kept(server, tmp_path, name, mode, cause):
    server.mode = mode
    with pytest.raises(InputError, match=f"{name}.*damaged.*{cause}") as caught:
        Data().path(name)
    assert not isinstance(caught.value, DataUnavailable)
    assert files_in(tmp_path) == []


def test_a_damaged_cached_file_is_refused_and_removed(server, tmp_path):
    Data().path(DEV).write_bytes(b"hel")
    with pytest.raises(InputError, match=r"dev\.json was damaged") as caught:
        Data().path(DEV)
    assert not isinstance(caught.value, DataUnavailable)
    assert files_in(tmp_path) == []
    assert Data().path(DEV).read_bytes() == CONTENT


def test_an_http_error_costs_only_that_file(server):
    data = Data()
    server.mode = "missing"
    with pytest.raises(DataUnavailable, match=f"{DEV}.*HTTP 404.*evenhand data fetch"):
        data.path(DEV)
    server.mode = "good"
    assert data.path(TEST).read_bytes() == CONTENT
    assert list(data.checksums) == [TEST]


def test_offline_is_tried_once_and_the_cache_still_serves(server, monkeypatch):
    cached = Data().path(DATASETS["blimp"].files[0])
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
    data = Data()
    with monkeypatch.context() as patch:
        patch.setenv("EVENHAND_DATA_URL", f"http://me:secret@127.0.0.1:{port}")
        with pytest.raises(DataUnavailable, match=f"no answer from 127.0.0.1:{port}"):
            data.path(DEV)
    with pytest.raises(DataUnavailable, match="no answer"):
        data.path(TEST)
    assert len(server.asked) == 1
    assert data.path(DATASETS["blimp"].files[0]) == cached


def test_a_stalled_download_times_out(server, tmp_path, monkeypatch):
    monkeypatch.setattr(transfer, "STALL_SECONDS", 0.2)
    server.mode = "stalled"
    with pytest.raises(DataUnavailable, match="no answer"):
        Data().path(DEV)
    assert files_in(tmp_path) == []


def test_a_busy_server_is_asked_again_when_it_says(server):
    server.refusals = [(500, None), (429, "1"), (503, "soon"), (522, None)]
    start = time.monotonic()
    assert Data().path(DEV).read_bytes() == CONTENT
    assert time.monotonic() - start >= 1
    assert len(server.asked) == 5


@pytest.mark.parametrize(
    ("refusal", "asked", "message"),
    [
        ((502, None), 10, "HTTP 502"),
        ((429, None), 5, "HTTP 429"),
        ((429, "3600"), 1, "asks for 3600 seconds"),
        ((403, None), 2, "HTTP 403"),
    ],
)
def test_retries_come_to_an_end(server, refusal, asked, message):
    server.refusals, data = [refusal] * 20, Data()
    for name in DEV, TEST:
        with pytest.raises(DataUnavailable, match=message):
            data.path(name)
    assert len(server.asked) == asked


@pytest.mark.parametrize("mode", TRICKLED)
def test_a_trickling_server_cannot_outlast_the_time_limit(server, tmp_path, monkeypatch, mode):
    monkeypatch.setattr(transfer, "TOTAL_SECONDS", 0.3)
    server.mode, start = mode, time.monotonic()
    with pytest.raises(DataUnavailable, match=r"longer than 0\.3 seconds"):
        Data().path(DEV)
    assert time.monotonic() - start < 5
    assert files_in(tmp_path) == []


def test_a_download_cannot_fill_the_memory(server, monkeypatch):
    monkeypatch.setattr(transfer, "MAX_BYTES", len(CONTENT) - 1)
    with pytest.raises(InputError, match="larger than"):
        Data().path(DEV)


def test_winobias_comes_from_its_authors():
    assert {SOURCES[name].repo for name in DATASETS["winobias"].files} == {"uclanlp/corefBias"}


def test_a_mirror_needs_a_web_address(server, tmp_path, monkeypatch):
    monkeypatch.setenv("EVENHAND_DATA_URL", str(tmp_path))
    with pytest.raises(InputError, match="EVENHAND_DATA_URL"):
        Data().path(DEV)


def test_a_cache_that_cannot_be_written(server, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(DataUnavailable, match=r"Cannot save.*EVENHAND_CACHE"):
        Data().path(DEV)


def test_a_users_folder_is_only_read(server, tmp_path, monkeypatch):
    put(tmp_path / DEV, CONTENT)
    put(tmp_path / TEST, b"mine")
    monkeypatch.setenv("EVENHAND_DATA", str(tmp_path))
    data = Data()
    assert [data.path(name).read_bytes() for name in (DEV, TEST, TEST)] == [
        CONTENT,
        b"mine",
        b"mine",
    ]
    assert data.differing == [TEST]
    assert data.checksums == {DEV: SHA256, TEST: hashlib.sha256(b"mine").hexdigest()}
    with pytest.raises(DataUnavailable, match=r"wiki\.test\.raw is not in"):
        data.path("wikitext-2-raw/wiki.test.raw")
    assert server.asked == []


def test_a_named_folder_must_exist(server, tmp_path, monkeypatch):
    monkeypatch.setenv("EVENHAND_DATA", str(tmp_path / "typo"))
    with pytest.raises(InputError, match=r"typo \(EVENHAND_DATA\) is not a folder") as caught:
        Data()
    assert not isinstance(caught.value, DataUnavailable)
    assert Data(tmp_path).folder == tmp_path


def test_fetch_fills_a_folder_and_skips_what_is_there(server, tmp_path):
    folder = tmp_path / "offline"
    assert fetch(["stereoset-intra"], folder) == folder
    assert files_in(folder) == [DEV, TEST]
    fetch(folder=folder)
    assert files_in(folder) == sorted(SOURCES)
    assert len(server.asked) == len(SOURCES)


def test_fetch_repairs_the_cache(server, tmp_path):
    put(tmp_path / "cache/data" / DEV, b"hel")
    assert (fetch(["stereoset-intra"]) / DEV).read_bytes() == CONTENT


def test_fetch_keeps_a_users_own_version(server, tmp_path):
    put(tmp_path / DEV, b"mine")
    with pytest.raises(InputError, match=f"left unchanged.*{DEV}"):
        fetch(["stereoset-intra"], tmp_path)
    assert [(tmp_path / name).read_bytes() for name in (DEV, TEST)] == [b"mine", CONTENT]


def test_fetch_checks_names_first(server):
    with pytest.raises(InputError, match="Did you mean 'crows-pairs'"):
        fetch(["blimp", "crows_pairs"])
    assert server.asked == []
