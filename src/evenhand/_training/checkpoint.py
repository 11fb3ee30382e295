"""What the loop needs to carry on, in one safetensors file so that it is replaced whole."""

import json
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import nn
from torch.optim import Optimizer

from evenhand._common.errors import InputError
from evenhand._common.files import write_whole
from evenhand._training.parallel import sharded_like, unsharded


class History(NamedTuple):
    losses: dict[str, list[float]]  # each term at every step so far
    seconds: float

    @property
    def steps(self) -> int:
        return len(next(iter(self.losses.values())))


def save_checkpoint(
    path: Path, weights: dict[str, nn.Parameter], optimiser: Optimizer | None, history: History
) -> None:
    tensors = {f"weight/{name}": weight.detach() for name, weight in weights.items()}
    for number, state in optimiser.state_dict()["state"].items() if optimiser else ():
        tensors |= {f"optimiser/{number}/{name}": value for name, value in state.items()}
    tensors = {name: unsharded(each).cpu().contiguous() for name, each in tensors.items()}
    metadata = {"history": json.dumps(history._asdict())}
    write_whole(path, lambda draft: draft.write_bytes(save(tensors, metadata)))


@torch.no_grad()
def restore_checkpoint(
    path: Path, weights: dict[str, nn.Parameter], optimiser: Optimizer | None
) -> History:
    state: dict[int, dict[str, torch.Tensor]] = {}
    ordered = list(weights.values())
    try:
        with safe_open(path, "pt") as stored:
            for name, weight in weights.items():
                weight.copy_(sharded_like(weight, stored.get_tensor(f"weight/{name}")))
            for key in stored.keys():  # noqa: SIM118 (not a dict)
                if optimiser and key.startswith("optimiser/"):
                    _, number, name = key.split("/")
                    state.setdefault(int(number), {})[name] = stored.get_tensor(key).clone()
            history = History(**json.loads(stored.metadata()["history"]))
    except SafetensorError as error:
        raise InputError(f"{path} is damaged. Delete it to train from the start.") from error
    if len(state) == len(ordered):
        # Version 0.1.0 also numbered a vision tower's adapter, which never had a state.
        state = dict(enumerate(state[number] for number in sorted(state)))
    for index, parts in state.items():
        state[index] = {name: sharded_like(ordered[index], each) for name, each in parts.items()}
    if optimiser:
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    return history
