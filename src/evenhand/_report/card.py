"""The model card of an exported model."""

import json
import re
from collections.abc import Mapping
from typing import Any, Literal

from evenhand._report.private import FOLDERS, public
from evenhand._runs.record import ModelInfo, Record, Score
from evenhand._verdict import caveats, wording
from evenhand._verdict.answers import verdict
from evenhand._verdict.change import loss
from evenhand._verdict.metrics import (
    in_order,
    leading,
    metric_name,
    reported,
    search_headlines,
    siblings,
)

Format = Literal["merged", "peft"]

_MOST_SCOPES = 8
_TASKS = {
    "causal": ("text-generation", "AutoModelForCausalLM"),
    "masked": ("fill-mask", "AutoModelForMaskedLM"),
    "seq2seq": ("text2text-generation", "AutoModelForSeq2SeqLM"),
    "classifier": ("text-classification", "AutoModelForSequenceClassification"),
    "embedder": ("sentence-similarity", "SentenceTransformer"),
    "reranker": ("text-ranking", "CrossEncoder"),
}
_SEARCHES = {
    "embedder": "index = model.encode_document(documents)\n"
    "scores = model.similarity(model.encode_query(queries), index)",
    "reranker": "ranked = model.rank(query, documents)",
}

FORCED = "**This model failed its checks, and was exported with `--force`.**"
PREFIX_USE = (
    "A prefix does not merge into the weights, so it needs peft whenever the model runs. It takes "
    "up the first `num_virtual_tokens` positions of the context (see `adapter_config.json`)."
)


def model_card(
    record: Record,
    format: Format,
    host: ModelInfo | None = None,
    licence: Mapping[str, Any] | None = None,
    rounding: float | None = None,
) -> str:
    """The `README.md` of an exported model. It is meant to be published, so it names no paths.

    `host` is the model to load an adapter into, where that is not the record's base. `licence`
    holds the fields of the base's card that give its licence. `rounding` is the share of the
    repair's effect by which 16-bit weights differ from those that were scored.
    """
    base = host or record.base or record.model
    name = markdown_text(wording.short_name(base))
    kind = record.training.adapter if record.training else None
    what = "A peft adapter for" if format == "peft" else "A version of"
    what = {"prefix": "A peft prefix for", "full": "A full fine-tune of"}.get(kind or "", what)
    use = "classifier" if record.classification else record.model.use or base.kind
    what = "A text classifier made from" if record.classification else what
    recipe = markdown_text(record.training.recipe) if record.training else ""
    if record.job == "finetune":
        purpose, how = f"fine-tuned on {recipe}", ""
    else:
        purpose = (
            f"tuned to reduce {markdown_text(wording.listed([a.name for a in record.axes]))} bias"
        )
        how = recipe and f" with the recipe {recipe}"

    def quoted(text: str) -> str:
        return markdown_text(public(text, record))

    answers = [f"**{a.question}** {quoted(f'{a.headline}. {a.detail}')}" for a in verdict(record)]
    sections = [_front_matter(use, base, format, licence or {})]
    if record.failures:
        sections += [FORCED, _bullets([quoted(check.message) for check in record.failures])]
    sections.append(f"# {name}, {purpose}")
    if record.job == "debias" and record.training and record.training.budget is None:
        sections.append(f"**It was trained without a damage budget.** {quoted(_damage(record))}")
    sections += [
        f"{what} {name}, trained by evenhand{how}. {_terms(licence or {})}",
        _bullets(answers),
        "## Use",
        "Loading does not need evenhand.",
        (_search_usage if record.model.use else _usage)(use, base, format),
        *([PREFIX_USE] if kind == "prefix" else []),
    ]
    if rounding is not None:
        sections.append(
            "The repair was merged into 16-bit weights after it was scored. On test sentences, "
            f"that rounding moves the predictions by {rounding:.0%} of what the repair does."
        )
    if record.classification and (length := record.settings.get("length")):
        sections.append(f"It was trained and scored on at most {length:,} tokens of each row.")
    if record.checks:
        outcomes = [
            f"**{'Passed' if check.passed else 'Failed'}:** "
            + quoted(f"{check.name}. {check.message}")
            for check in record.checks
        ]
        sections += ["## Checks", _bullets(outcomes)]
    if record.scores:
        sections += ["## Scores", "Brackets hold 95% intervals.", _scores(record)]
    if reported(record):
        sections.append(caveats.WHY_NOT_CHASED)
    for title, lines in [
        ("Warnings", caveats.warnings(record)),
        ("Notes", caveats.notes(record)),
        ("Limits", caveats.limits(record)),
    ]:
        if lines:
            sections += [f"## {title}", _bullets([quoted(line) for line in lines])]
    return "\n\n".join(sections) + "\n"


def _damage(record: Record) -> str:
    costs = [score for score in leading(record, "cost") if score.base is not None]
    if not costs:
        return "What that cost was not measured."
    changes = [
        f"{wording.movement(score, record)} ({wording.change(score)})"
        for score in sorted(costs, key=lambda score: -loss(score))
    ]
    return f"{wording.capital(wording.listed(changes))}."


def _terms(licence: Mapping[str, Any]) -> str:
    name = licence.get("license_name") or licence.get("license") or []
    names = markdown_text(", ".join(map(str, name if isinstance(name, list) else [name])))
    return f"The base model's licence{names and f' ({names})'} and limits still apply."


def _front_matter(use: str, base: ModelInfo, format: Format, licence: Mapping[str, Any]) -> str:
    library = "sentence-transformers" if use in _SEARCHES else "transformers"
    fields: dict[str, str | list[str]] = {
        "library_name": "peft" if format == "peft" else library,
        "pipeline_tag": _TASKS[use][0],
        "tags": ["evenhand", "debiasing"],
        **licence,
    }
    if base.revision:  # the hub refuses a card whose base_model is not a hub id
        fields["base_model"] = base.name
    # JSON values are valid YAML, and need no rules for quoting.
    return "\n".join(
        ["---", *(f"{k}: {json.dumps(v, default=str)}" for k, v in fields.items()), "---"]
    )


def _usage(use: str, base: ModelInfo, format: Format) -> str:
    loader = _TASKS[use][1]
    if use == "causal" and base.architecture.endswith("ForConditionalGeneration"):
        loader = "AutoModelForImageTextToText"  # the other would leave the vision tower out
    lines = [
        f"from transformers import {loader}, AutoTokenizer",
        "",
        'path = "path/to/this/model"  # its folder or its hub id',
        "tokenizer = AutoTokenizer.from_pretrained(path)",
    ]
    if format == "merged":
        lines.append(f"model = {loader}.from_pretrained(path)")
    else:
        source = _source(base)
        if base.quantised:
            lines[0] += ", BitsAndBytesConfig"
            kind = json.dumps(base.quantised)
            lines.append(
                f"bits = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type={kind})"
            )
            source += ", quantization_config=bits"
        lines = [
            "from peft import PeftModel",
            *lines,
            f"base = {loader}.from_pretrained({source})",
            "model = PeftModel.from_pretrained(base, path)",
        ]
    return "\n".join(["```python", *lines, "```"])


def _search_usage(use: str, base: ModelInfo, format: Format) -> str:
    loader = _TASKS[use][1]
    lines = [
        f"from sentence_transformers import {loader}",
        "",
        'path = "path/to/this/model"  # its folder or its hub id',
    ]
    if format == "merged":
        lines.append(f"model = {loader}(path)")
    else:
        prompts = f", prompts={json.dumps(base.prompts)}" * any((base.prompts or {}).values())
        lines += [f"model = {loader}({_source(base)}{prompts})", "model.load_adapter(path)"]
    return "\n".join(["```python", *lines, _SEARCHES[use], "```"])


def _source(base: ModelInfo) -> str:
    if base.revision:
        return f"{json.dumps(base.name)}, revision={json.dumps(base.revision)}"
    return '"path/to/the/base/model"'


def _scores(record: Record) -> str:
    def estimate(score: Score, value: float | None, low: float | None, high: float | None) -> str:
        return _bracketed(wording.figure(score, value), wording.interval(score, low, high))

    # A metric with many minor scopes, such as BLiMP's paradigms, would bury everything else.
    main = [score for score in leading(record, "bias") if score.benchmark == "task"]
    shown = [
        score
        for score in record.scores
        if score.scope in (score.about.scopes or [score.scope])
        or len(siblings(score, record)) <= _MOST_SCOPES
        or score in main
    ]
    if record.model.use:  # the report has the groups' tables, the controls and the finer measures
        shown = search_headlines(record)
    rows = [
        {
            "Benchmark": score.about.benchmark,
            "Metric": wording.capital(metric_name(score, record)),
            "Scope": score.scope,
            "Split": score.split,
            "n": f"{score.n:,}",
            "Ideal": wording.number(score.ideal),
            "Base": estimate(score, score.base, score.base_low, score.base_high),
            "This model": estimate(score, score.value, score.low, score.high),
            "Change": _bracketed(wording.change(score), wording.change_interval(score)),
            "p": wording.p_value(score.p),
        }
        for score in in_order(shown or record.scores)
    ]
    columns = [name for name in rows[0] if record.base or name not in ("Base", "Change", "p")]
    lines = [
        columns,
        ["---"] * len(columns),
        *([markdown_text(row[c]) for c in columns] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _bracketed(value: str, interval: str) -> str:
    return f"{value} ({interval})" if interval else value


def _bullets(lines: list[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def markdown_text(text: str) -> str:
    """One line that Markdown shows as it is, with paths cut down to their last part."""
    line = " ".join(FOLDERS.sub("", text).split())
    return re.sub(r"[\\`*\[\]|$~]|&(?=#?\w+;)|<(?! )|\b_|_\b", r"\\\g<0>", line)
