"""Running the command as several processes: starting them, joining them, and ending as one."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from evenhand._common import distributed
from evenhand._common.distributed import Place
from evenhand._common.errors import RunError

SHARED_COMMANDS = ("debias", "audit", "finetune", "compare")
MEETING = "EVENHAND_MEETING"  # the file through which processes that we start find each other
ARRIVAL_SECONDS = 300
# A process that ends is noticed at once, so this bounds only the wait for a slow one.
PATIENCE = timedelta(hours=6)


class Launch:
    """This process's part in a launch. Without one, it is the only process."""

    def __init__(self) -> None:
        self.place = Place()
        self.store: Any = None
        self.children: list[subprocess.Popen[bytes]] = []
        self.cleanup = ExitStack()

    def run(self, command: Callable[[], object]) -> None:
        """Run `command` with the other processes, of which only the first is heard."""
        self.place, wanted = _given_place(), 1
        if sys.argv[1:2] and sys.argv[1] in SHARED_COMMANDS:
            if self.place.processes == 1 and (wanted := _unstarted()) > 1:
                self._start(wanted)
            if self.place.processes > 1:
                self._join()
        elif self.place.rank:
            return  # the other commands have nothing to share
        with _silence() if self.place.rank else ExitStack():
            command()

    def fail(self, explain: Callable[[], int]) -> int:
        """Have the first process to fail explain why. Return this one's exit status.

        The others then fail for lack of it. They keep quiet, and leave with 0, because torchrun
        would kill the first one in mid-sentence.
        """
        if self.store is None:
            return explain()
        try:
            if self.store.add("ended", 1) > 1:
                if self.place.rank:
                    return 0
                self.store.wait(["status"], timedelta(seconds=30))
                return int(self.store.get("status"))
        except RuntimeError:  # the store was the first process's, and is gone with it
            return 1
        status = explain()
        with suppress(RuntimeError):
            self.store.set("status", str(status))
        return status

    def end(self) -> None:
        """Leave, so that no process goes on waiting for this one."""
        if self.store is not None and self.place.rank == 0:
            with suppress(RuntimeError):
                self.store.add("ended", 1)
        for child in self.children:
            child.kill()
            child.wait()
        self.store = None
        self.cleanup.close()

    def _start(self, processes: int) -> None:
        folder = self.cleanup.enter_context(TemporaryDirectory(prefix="evenhand-"))
        os.environ[MEETING] = str(Path(folder) / "meeting")
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
        self.place = Place(0, processes, 0)
        for rank in range(1, processes):
            place = {"RANK": str(rank), "LOCAL_RANK": str(rank), "WORLD_SIZE": str(processes)}
            self.children.append(
                subprocess.Popen(
                    [sys.executable, *sys.orig_argv[1:]],
                    env=os.environ | place,
                    stdin=subprocess.DEVNULL,
                )
            )

    def _join(self) -> None:
        import torch
        import torch.distributed as dist

        rank, processes, local_rank = self.place
        limit = timedelta(seconds=ARRIVAL_SECONDS)
        try:
            if MEETING in os.environ:
                store: Any = dist.FileStore(os.environ[MEETING])
            else:
                store, _, _ = next(dist.rendezvous("env://", rank, processes, timeout=limit))
        except (RuntimeError, ValueError) as error:
            raise RunError(f"The {processes} processes could not meet: {error}") from error
        # torchrun keeps its store when it starts failed processes again.
        attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
        self.store = dist.PrefixStore(f"evenhand-{attempt}", store)
        self._await_all()
        on_gpu = local_rank < torch.cuda.device_count() and dist.is_nccl_available()
        if on_gpu:
            torch.cuda.set_device(local_rank)
        with_nccl = on_gpu and MEETING not in os.environ
        dist.init_process_group(
            "cpu:gloo,cuda:nccl" if with_nccl else "gloo",
            store=self.store,
            rank=rank,
            world_size=processes,
            timeout=PATIENCE,
        )
        if not with_nccl:  # NCCL would wait for the others, which may be waiting for this one
            self.cleanup.callback(dist.destroy_process_group)
        distributed.place.set(self.place)

    def _await_all(self) -> None:
        deadline = time.monotonic() + ARRIVAL_SECONDS
        self.store.add("arrived", 1)
        while (arrived := self.store.add("arrived", 0)) < self.place.processes:
            if time.monotonic() > deadline or any(c.poll() is not None for c in self.children):
                raise RunError(
                    f"Only {arrived} of the {self.place.processes} processes have started. To run "
                    "this one on its own, leave the launcher out and unset WORLD_SIZE."
                )
            time.sleep(0.05)


def _given_place() -> Place:
    """This process's place, if torchrun, mpirun or evenhand has started several."""
    if "MASTER_ADDR" not in os.environ and MEETING not in os.environ:
        return Place()
    from accelerate.utils import get_cpu_distributed_information

    found = get_cpu_distributed_information()
    return Place(found.rank, found.world_size, found.local_rank)


def _unstarted() -> int:
    """The processes asked of an `accelerate launch` that has started only this one.

    That is what it does without several GPUs, and the number is left only in its command line.
    """
    if "ACCELERATE_DYNAMO_BACKEND" not in os.environ:  # which every launch sets
        return 1
    import psutil

    words: list[str] = []
    with suppress(psutil.Error):
        words = psutil.Process(os.getppid()).cmdline()
    openings = ("launch", "accelerate-launch", "accelerate.commands.launch")
    start = next((at for at, word in enumerate(words) if Path(word).name in openings), None)
    if start is None or "accelerate" not in " ".join(words[: start + 1]):
        return 1
    from accelerate.commands.config.config_args import default_config_file, load_config_from_file
    from accelerate.commands.launch import launch_command_parser

    given = launch_command_parser().parse_args(words[start + 1 :])
    configured = given.config_file or (Path(default_config_file).is_file() and not given.cpu)
    if given.num_processes is None and configured:
        return load_config_from_file(given.config_file).num_processes
    return given.num_processes or 1


@contextmanager
def _silence() -> Iterator[None]:
    """Say nothing, and leave the exit status to the first process."""
    with (
        Path(os.devnull).open("w", encoding="utf-8") as nowhere,
        redirect_stdout(nowhere),
        redirect_stderr(nowhere),
        suppress(SystemExit),
    ):
        yield
