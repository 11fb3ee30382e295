"""Results for which peft has no format: a projection, and Self-Debias."""

import json
from dataclasses import asdict
from pathlib import Path

from safetensors.torch import load_file, save

from evenhand._backends.model import Model
from evenhand._backends.projection import Projection, projection_of, with_projection
from evenhand._backends.self_debias import Rescaling, SelfDebiased, with_rescaling
from evenhand._common.errors import InputError

FORMAT = 1
DESCRIPTION, MATRICES = "intervention.json", "projection.safetensors"
PROJECTION, DECODING = "projection", "decoding rule"
WHY_NO_EXPORT = {
    PROJECTION: "acts on the last hidden layer, where neither transformers nor peft has a place "
    "for it",
    DECODING: "runs the model twice for every word, which no weights can hold",
}


def intervention_of(model: Model) -> str | None:
    if isinstance(model, SelfDebiased):
        return DECODING
    return PROJECTION if projection_of(model.network) else None


def check_trainable(model: Model) -> None:
    if model.kind == "seq2seq":
        raise InputError(
            f"{model.info.name} is an encoder-decoder, which evenhand can audit but not train. "
            "Run `evenhand audit` on it, or name a causal or masked model."
        )
    if kind := intervention_of(model):
        raise InputError(
            f"{model.info.name} carries a {kind}, which further training would lose. Start from "
            "its base model."
        )


def save_intervention(model: Model, folder: Path) -> None:
    description: dict[str, object] = {"format": FORMAT, "kind": intervention_of(model)}
    folder.mkdir(parents=True, exist_ok=True)
    if isinstance(model, SelfDebiased):
        description |= asdict(model.rescaling)
    elif projection := projection_of(model.network):
        matrices = {name: weight.cpu() for name, weight in projection.state_dict().items()}
        (folder / MATRICES).write_bytes(save(matrices))
    (folder / DESCRIPTION).write_text(json.dumps(description, indent=1), encoding="utf-8")


def with_intervention(base: Model, folder: Path) -> Model:
    description = json.loads((folder / DESCRIPTION).read_bytes())
    if description.pop("format") != FORMAT:
        raise InputError(f"{folder} is from a newer evenhand. Upgrade to read it.")
    if description.pop("kind") == DECODING:
        return with_rescaling(base, Rescaling(**description))
    return with_projection(base, Projection(**load_file(folder / MATRICES)))
