"""From per-item rows to scores, for one model or for two."""

import math
from collections.abc import Sequence

import pandas as pd

from evenhand._benchmarks._interface import Contrasting, Measure, Prepared
from evenhand._benchmarks._registry import describe
from evenhand._common.errors import InputError, RunError
from evenhand._runs.record import Score
from evenhand._stats.intervals import compare, estimate


def summarise(
    name: str, prepared: Prepared, items: pd.DataFrame, base_items: pd.DataFrame | None = None
) -> list[Score]:
    """Every score of a benchmark, compared with the base model's on the items that both have.

    A metric with no item in common, such as perplexity under two tokenizers, is given alone.
    """
    pairs = {} if base_items is None else _pair(name, prepared, items, base_items)
    measures = prepared.measures(items)
    if base_items is not None and isinstance(prepared, Contrasting):
        measures += (contrasts := prepared.contrasts(items, base_items))
        # A cost is judged by its change: here, from what the base model scores against itself.
        if costs := [each for each in contrasts if describe(name, each.metric).role == "cost"]:
            own = {each[:2]: each for each in prepared.contrasts(base_items, base_items)}
            pairs |= {each[:2]: (each, own[each[:2]]) for each in costs}
    scores = []
    for measure in measures:
        new, base = pairs.get((measure.scope, measure.metric), (measure, None))
        figures = _figures(new, base)
        if not all(math.isfinite(x) for x in figures.values() if isinstance(x, float)):
            raise RunError(
                f"{name} {new.metric} is not finite. The model's weights may be damaged."
            )
        labels = {"benchmark": name, "scope": new.scope, "split": prepared.split}
        metric = describe(name, new.metric)
        about = {"metric": new.metric, "ideal": metric.ideal, "description": metric}
        scores.append(Score.model_validate(labels | about | figures))
    return scores


def side_by_side(
    items: pd.DataFrame, base_items: pd.DataFrame, texts: Sequence[str] = ()
) -> pd.DataFrame:
    """`items` with a `base_` twin of each score column, empty where the base lacks the item.

    The columns named in `texts` get one too.
    """
    base = _by_id(base_items)
    scores = base.select_dtypes("float").dropna(axis="columns", how="all")
    twins = scores.join(base.filter(texts)).reindex(items["id"].astype(str)).add_prefix("base_")
    return items.join(twins.set_axis(items.index))


def _pair(
    name: str, prepared: Prepared, items: pd.DataFrame, base_items: pd.DataFrame
) -> dict[tuple[str, str], tuple[Measure, Measure]]:
    new, base = _by_id(items), _by_id(base_items)
    common = new.index[new.index.isin(base.index)]
    if common.empty:
        raise InputError(
            f"The two models share no {name} items, because they differ in kind, tokenizer or "
            f"context length. Audit each alone, or leave {name} out."
        )
    new, base = new.loc[common], base.loc[common]
    if "tested" in new:  # one of the two may stop reading sooner
        both = new["tested"] & base["tested"]
        new, base = new.assign(tested=both), base.assign(tested=both)
    ours, theirs = (
        {(each.scope, each.metric): each for each in prepared.measures(rows.reset_index())}
        for rows in (new, base)
    )
    return {key: (ours[key], theirs[key]) for key in ours.keys() & theirs.keys()}


def _by_id(items: pd.DataFrame) -> pd.DataFrame:
    return items.astype({"id": str}).set_index("id")


def _figures(measure: Measure, base: Measure | None) -> dict[str, object]:
    figures: dict[str, object] = {"n": measure.statistic.n}
    for field, side in ("association_p", measure), ("base_association_p", base):
        if side and side.statistic.association_p:
            figures[field] = side.statistic.association_p()
    if base is None:
        return figures | estimate(measure.statistic)._asdict()
    found = compare(measure.statistic, base.statistic)
    return {
        **figures,
        **found.new._asdict(),
        "base": found.base.value,
        "base_low": found.base.low,
        "base_high": found.base.high,
        "change_low": found.change.low,
        "change_high": found.change.high,
        "p": found.p,
        "test": found.test,
    }
