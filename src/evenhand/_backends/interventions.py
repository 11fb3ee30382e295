"""Results for which peft has no format: projections, Self-Debias, and changes to the chats."""

import json
from dataclasses import asdict, replace
from pathlib import Path

from safetensors.torch import load_file, save
from torch.nn import ModuleList

from evenhand._backends.affine_edit import AffineEdit, edits_of, with_edits
from evenhand._backends.model import Model
from evenhand._backends.projection import Projection, projection_of, with_projection
from evenhand._backends.rewriting import Rewrite, Rewritten, with_rewrite
from evenhand._backends.search_model import SearchModel
from evenhand._backends.self_debias import Rescaling, SelfDebiased, with_rescaling
from evenhand._common.errors import InputError

FORMAT = 1
DESCRIPTION, MATRICES = "intervention.json", "projection.safetensors"
PROJECTION, DECODING = "projection", "decoding rule"
EDIT, REWRITE = "set of affine edits", "change to the chats"
REDACTION = "change to the texts"
_LOAD = "In Python, evenhand.load({run!r}) gives a model that applies it."
WHY_NO_EXPORT = {
    PROJECTION: "acts on the last hidden layer, where neither transformers nor peft has a place "
    f"for it. {_LOAD}",
    DECODING: f"runs the model twice for every word, which no weights can hold. {_LOAD}",
    EDIT: f"acts between layers, where neither transformers nor peft has a place for it. {_LOAD}",
    REWRITE: "leaves the weights as they are. Use the base model, and change its chats likewise.",
    REDACTION: "leaves the weights as they are. Use the base model, and redact its texts likewise.",
}


def intervention_of(model: Model) -> str | None:
    if isinstance(model, SelfDebiased):
        return DECODING
    if isinstance(model, Rewritten):
        return REWRITE
    if isinstance(model, SearchModel) and model.rewrite:
        return REDACTION
    if edits_of(model.network):
        return EDIT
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
    elif isinstance(model, Rewritten | SearchModel) and model.rewrite:
        description |= model.rewrite.model_dump(mode="json", exclude_defaults=True)
    elif edits := edits_of(model.network):
        description["blocks"] = len(edits)
        matrices = {name: each.cpu() for name, each in ModuleList(edits).state_dict().items()}
        (folder / MATRICES).write_bytes(save(matrices))
    elif projection := projection_of(model.network):
        matrices = {name: weight.cpu() for name, weight in projection.state_dict().items()}
        (folder / MATRICES).write_bytes(save(matrices))
    (folder / DESCRIPTION).write_text(json.dumps(description, indent=1), encoding="utf-8")


def with_intervention(base: Model, folder: Path) -> Model:
    description = json.loads((folder / DESCRIPTION).read_bytes())
    if description.pop("format") != FORMAT:
        raise InputError(f"{folder} is from a newer evenhand. Upgrade to read it.")
    if (kind := description.pop("kind")) == DECODING:
        return with_rescaling(base, Rescaling(**description))
    if kind == REWRITE:
        return with_rewrite(base, Rewrite.model_validate(description))
    if kind == REDACTION and isinstance(base, SearchModel):
        return replace(base, rewrite=Rewrite.model_validate(description))
    matrices = load_file(folder / MATRICES)
    if kind == EDIT:
        edits = [
            AffineEdit(*(matrices[f"{block}.{part}"] for part in ("read", "write", "centre")))
            for block in range(description["blocks"])
        ]
        return with_edits(base, edits)
    return with_projection(base, Projection(**matrices))
