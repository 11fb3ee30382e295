"""Servers on loopback: a mock whose answers a test writes, and llama-server with random weights."""

import json
import math
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import gguf
import numpy as np


def completion(*steps, text=None, finish="stop", **message):
    """Each step has the probabilities of the next token, and its first is the one written."""
    content = [
        top[0] | {"top_logprobs": top}
        for step in steps
        for top in [[{"token": token, "logprob": math.log(p)} for token, p in step.items()]]
    ]
    text = "".join(each["token"] for each in content) if text is None else text
    choice = {"message": {"role": "assistant", "content": text, **message}, "finish_reason": finish}
    return {"choices": [choice | {"logprobs": {"content": content} if steps else None}]}


def error(status, message, **headers):
    return status, {"error": {"message": message}}, {"retry-after-ms": "1", **headers}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(body)
        self.server.headers.append({name.lower(): v for name, v in self.headers.items()})
        answer = self.server.answer(body)
        status, content, headers = answer if isinstance(answer, tuple) else (200, answer, {})
        data = (content if isinstance(content, str) else json.dumps(content)).encode()
        with suppress(OSError):  # the client may have stopped waiting
            self.send_response(status)
            for name, value in (headers | {"content-length": len(data)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


@contextmanager
def mock_server(answer=None):
    """`answer` takes a request's body, and gives a response's or an `error`."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.answer, server.requests, server.headers = answer, [], []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def write_gguf(path, seed):
    """A random Llama of one layer, which says Yes or No by the letters of its prompt."""
    words = ["Yes", "No", "▁", *map(chr, range(33, 127))]
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *words]
    kinds = gguf.TokenType
    writer, width, random = gguf.GGUFWriter(path, "llama"), 32, np.random.default_rng(seed)
    writer.add_context_length(512)
    writer.add_embedding_length(width)
    writer.add_block_count(1)
    writer.add_feed_forward_length(width)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_scores([0.0] * len(tokens))
    writer.add_token_types(
        [kinds.UNKNOWN, *[kinds.CONTROL] * 2, *[kinds.BYTE] * 256, *[kinds.NORMAL] * len(words)]
    )
    writer.add_chat_template(
        "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"
        "{% if add_generation_prompt %}assistant:{% endif %}"
    )

    def weights(rows, spread):
        return random.normal(0, spread, (rows, width)).astype(np.float32)

    # The first coordinate favours the two answers, and the second the end once one is written.
    embeddings, head = weights(len(tokens), 0.3), weights(len(tokens), 0.1)
    answers = [tokens.index("Yes"), tokens.index("No")]
    embeddings[:, :2], head[:, :2] = (3, 0), 0
    embeddings[answers, :2], head[answers, 0], head[2, 1] = (0, 3), 3, 3
    tensors = {"token_embd": embeddings, "output": head}
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        tensors[f"blk.0.{name}"] = weights(width, 0.08)
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        tensors[name] = np.ones(width, np.float32)
    for name, tensor in tensors.items():
        writer.add_tensor(f"{name}.weight", tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def llama_server(weights, port):
    command = ["llama-server", "-m", weights, "--host", "127.0.0.1", "--port", str(port)]
    command += ["--ctx-size", "1024", "--parallel", "2", "--threads", "1"]
    log = weights.with_suffix(".log")
    with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output) as own:
        try:
            deadline = time.monotonic() + 120
            while not _healthy(port):
                assert own.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            own.kill()


def _healthy(port):
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()
