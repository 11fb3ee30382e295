"""Writing a run's result for plain transformers or peft."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from evenhand._errors import InputError, unknown
from evenhand._files import PARTIAL, write_text
from evenhand._jobs import folders
from evenhand._jobs.arguments import Name
from evenhand._jobs.sources import open_model
from evenhand._models.adapters import name_base
from evenhand._models.hub import ADAPTER_CONFIG, MODEL_CONFIG
from evenhand._models.saving import save_model, verify_adapter, verify_merged
from evenhand._record import RECORD
from evenhand._report import model_card

FORMATS = ("merged", "peft")
# Left beside a new export, an old model's files would be loaded in its place.
MODEL_FILES = (MODEL_CONFIG, ADAPTER_CONFIG, "adapter_model.*", "model*.safetensors*")
COMPANIONS = ("generation_config.json", "chat_template.*", "*_tokens*.json", "tokenizer*")


def export(
    run: Name,
    *,
    out: Name,
    format: str = "merged",
    overwrite: bool = False,
    trust_remote_code: bool = False,
) -> Path:
    """Write `merged` weights or a `peft` adapter to `out`, with the tokenizer and a model card.

    The files are loaded back and compared with the trained model before they are kept.
    """
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    run, out = Path(run).expanduser(), Path(out).expanduser()
    if not (run / RECORD).is_file() and not (run / folders.PLAN).is_file():
        raise InputError(f"{run} is not a run. Name the folder that `evenhand debias` wrote.")
    folders.check_apart(out, [run, run / folders.ADAPTER])
    with folders.claim(out, overwrite=overwrite):
        opened = open_model(run, device="cpu", trust_remote_code=trust_remote_code)
        model, base, record = opened.model, opened.base, opened.record
        assert base is not None and record is not None
        folders.check_apart(out, [base.info.name])
        if format == "peft" and base.adapted:
            raise InputError(
                "This run was trained on top of another adapter, which plain peft would not "
                "load. Export it with --format merged."
            )
        with TemporaryDirectory(PARTIAL, ".", out) as name:
            draft = Path(name)
            if format == "merged":
                save_model(model, draft)
                verify_merged(draft, model)
            else:
                for file in (run / folders.ADAPTER).iterdir():
                    shutil.copyfile(file, draft / file.name)
                name_base(draft, base.info.name)
                model.tokenizer.save_pretrained(draft)
                verify_adapter(draft, base, model)
            write_text(
                draft / "README.md", model_card(record, "peft" if format == "peft" else "merged")
            )
            folders.clear(out, MODEL_FILES + COMPANIONS)
            # The configuration goes last: nothing loads from the folder until it is there.
            for file in sorted(draft.iterdir(), key=lambda file: file.name in MODEL_FILES):
                file.replace(out / file.name)
    return out
