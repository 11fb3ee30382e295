"""The command as several processes on this machine, forked to spare each one the imports."""

import gc
import multiprocessing
import os
import socket
import sys
import tempfile
import time
from pathlib import Path

from torch.distributed import TCPStore

LOOPBACK = {
    "MASTER_ADDR": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "CUDA_VISIBLE_DEVICES": "",
}
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    [
        "evenhand._pipelines.debias",
        "evenhand._cli.printing",
        "transformers.models.gpt2.modeling_gpt2",
        "sklearn.manifold",
        "torch.distributed.fsdp",
    ]
)


def launch(*arguments, before=None, processes=2, **variables):
    """Each process's exit status and output. `before(rank)` runs in each, ahead of the command."""
    with tempfile.TemporaryDirectory() as folder:
        # As torchrun does, the parent keeps the store through which they meet.
        listener = socket.create_server(("127.0.0.1", 0))
        port, descriptor = listener.getsockname()[1], listener.detach()
        store = TCPStore("127.0.0.1", port, is_master=True, master_listen_fd=descriptor)
        variables = os.environ | LOOPBACK | variables
        variables |= {"WORLD_SIZE": processes, "MASTER_PORT": store.port}
        variables["TORCHELASTIC_USE_AGENT_STORE"] = True
        logs = [Path(folder, str(rank)) for rank in range(processes)]
        started = [
            CONTEXT.Process(target=_run, args=(rank, arguments, variables, before, log))
            for rank, log in enumerate(logs)
        ]
        for process in started:
            process.start()
        deadline = time.monotonic() + 300
        for process in started:
            process.join(max(deadline - time.monotonic(), 0))
        statuses = [process.exitcode for process in started]  # None if it hangs
        for process in started:
            process.kill()
        return statuses, [log.read_text() for log in logs]


def _run(rank, arguments, variables, before, log):
    from evenhand._cli import main

    gc.freeze()  # a collection would otherwise walk, and so copy, all that was imported
    os.environ.update({name: str(value) for name, value in variables.items()})
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), HF_HUB_DISABLE_PROGRESS_BARS="1")
    with log.open("w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    from transformers.utils import logging

    logging.disable_progress_bar()
    if before:
        before(rank)
    sys.argv = ["evenhand", *map(str, arguments)]
    main()
