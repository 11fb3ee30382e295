"""The command as one of the processes that `torchrun` or `accelerate launch` has started."""

import os
import sys
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

from evenhand._common import distributed

DISTRIBUTED_COMMANDS = {"debias", "audit", "finetune", "compare"}


def run(command: Callable[[], object], explain: Callable[[BaseException], int]) -> Any:
    """Run `command`, and return the exit status. Only the first process prints its output."""
    launched = "LOCAL_RANK" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1"
    first, store = not launched or os.environ.get("RANK", "0") == "0", None
    try:
        if launched and DISTRIBUTED_COMMANDS.intersection(sys.argv[1:2]):
            os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")  # DDP's advice is for evenhand
            store = distributed.init()
        if first:
            command()
        elif store is not None:
            with (
                Path(os.devnull).open("w", encoding="utf-8") as nowhere,
                redirect_stdout(nowhere),
                redirect_stderr(nowhere),
            ):
                command()
    except SystemExit as ending:  # every process comes to the same one
        if store is not None:
            with suppress(RuntimeError):
                if first:
                    store.add("ended", 1)
                    store.set("status", str(ending.code or 0))
                elif ending.code:
                    _reported(store)
            distributed.state.destroy_process_group()
        return ending.code
    except (Exception, distributed.ProcessFailure) as error:
        # The first process to fail says why. The others share its error, or fail for lack of it.
        with suppress(RuntimeError):  # without a launcher's store, it ends with the first process
            if store is not None and store.add("ended", 1) > 1:
                return _reported(store) or 1
        status = explain(error)
        with suppress(RuntimeError):
            if store is not None:
                store.set("status", str(status))
        return status
    return 0


def _reported(store: Any) -> int:
    """Wait for the process that reports: the launcher stops all of them as soon as one fails."""
    store.wait(["status"], timedelta(minutes=1))
    return int(store.get("status"))
