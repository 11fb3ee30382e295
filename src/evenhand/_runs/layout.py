"""The names of what jobs write."""

from evenhand._runs.record import ITEMS, RECORD, REPORT, TABLES

ADAPTER = "adapter"
CHECKPOINT = "checkpoint"
BASE = "base"  # the base model, where it came from memory and is stored nowhere else
ORIGINAL = "original"  # in a fine-tune of a run: its base, fine-tuned alike, as a run
METHODS = "methods"  # in a comparison: the runs that it made
PLAN = f"{CHECKPOINT}/plan.json"
STATE = f"{CHECKPOINT}/state.safetensors"  # the weights in training, and their optimiser
LOCK = ".evenhand.lock"
CANDIDATES = "candidate-[0-9][0-9][0-9]"  # the runs of a search
# The record goes first: without it, a folder no longer passes for finished.
RUN_ENTRIES = (RECORD, REPORT, ITEMS, ADAPTER, CHECKPOINT, BASE, CANDIDATES)
NESTED_ENTRIES = (ORIGINAL, METHODS, *TABLES)  # what a fine-tune or a comparison adds
SURVEY_ENTRIES = ("for-raters/survey.html", "for-raters/survey.csv", "key.json")
# Where a run writes, or would read a stranger's file as its own. `items/` can be shared.
IN_THE_WAY = tuple(f"{ITEMS}/*.csv" if entry == ITEMS else entry for entry in RUN_ENTRIES)
CONFIGS = ("config.json", "adapter_config.json")
# All that transformers or peft reads from a model's folder, and its card.
MODEL_FILES = (
    *CONFIGS,
    "README.md",
    "adapter_model.safetensors",
    "model.safetensors",
    "model.safetensors.index.json",
    "model-[0-9][0-9][0-9][0-9][0-9]-of-[0-9][0-9][0-9][0-9][0-9].safetensors",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
    "additional_chat_templates/*.jinja",
)


def candidate(number: int) -> str:
    return f"candidate-{number:03}"
