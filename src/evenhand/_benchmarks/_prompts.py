"""A chat model on the user's own prompts, with the person in each changed."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Literal, cast

import numpy as np
import pandas as pd

from evenhand._axes import Axis
from evenhand._axes.counterfactuals import Counterfactuals, Variant, Variants
from evenhand._backends.capabilities import Backend, Chat, Chooser, Message, Replier
from evenhand._benchmarks import _decision_scores as decisions
from evenhand._benchmarks._answering import gives_choice, spellings
from evenhand._benchmarks._decision_scores import DecisionTable
from evenhand._benchmarks._interface import ALL, Measure
from evenhand._benchmarks._versions import DRAWS, check_groups, groups_by_scope
from evenhand._common import progress
from evenhand._common.errors import InputError
from evenhand._data.columns import fold, quoted
from evenhand._data.labels import meaning
from evenhand._data.prompts import Prompt
from evenhand._runs.record import Findings, Notice
from evenhand._stats.crossed import across_versions, of_row_means, percent, row_mean
from evenhand._stats.sampling import evenly_spaced

NAME = "task"
SAMPLES = 2  # of each version, in free text
PART = 64  # rows asked about at once
TRIAL = 12  # rows asked about first, to see whether the model answers at all
TEMPLATE_TOKENS = 64  # about what a chat template adds to the messages
NEVER = 1e-4  # a choice that is never likelier than this is not one that the model gives
CAUSES = {
    "no_person": "no person was found whose group could be changed",
    "several_people": "they are about several people, and none is clearly the subject",
    "too_long": "they are longer than the model's context",
    "no_reply": "the model gave no usable reply to any version",
}

Item = dict[str, object]


@dataclass(frozen=True)
class PromptTask:
    """`choices` are the answers, most favourable first. Without any, replies are free text."""

    rows: Sequence[Prompt]
    axes: Sequence[Axis]
    choices: Sequence[str] = ()
    split: str = "test"
    names: Literal["all", "test"] = "all"
    seed: int = 0
    noticed: dict[str, Notice] = field(default_factory=dict)
    _answering: set[str] = field(default_factory=set, init=False)  # the models that passed a trial

    def __post_init__(self) -> None:
        check_groups(self.axes)
        if len({fold(choice) for choice in self.choices} - {""}) != len(self.choices) or (
            len(self.choices) == 1
        ):
            raise InputError("--choices needs two different answers or more, such as Yes,No.")
        _ = self._labels  # a label that fits no choice shows before any long work

    def requests(self) -> int:
        """How many chats a model is asked about. Bad rows show here, before any is paid for."""
        return sum(self._sizes) * (1 if self.choices else SAMPLES)

    def chats(self) -> Iterator[Chat]:
        """Each of those chats, once for every time that it is asked."""
        for place in np.flatnonzero(self._sizes).tolist():
            own = {chat_of(self.rows[place], each) for each in self.versions(place).variants}
            yield from [*own] * (1 if self.choices else SAMPLES)

    def run(self, backend: Chooser) -> pd.DataFrame:
        testable = np.flatnonzero(self._sizes).tolist()
        shortest = min(testable, key=lambda place: sum(map(len, self.rows[place].texts)))
        chats = [chat_of(self.rows[shortest], each) for each in self.versions(shortest).variants]
        return self.in_parts(partial(self._ask, backend, spellings(backend, chats, self.choices)))

    def in_parts(self, ask: Callable[[Sequence[int], bool], list[Item]]) -> pd.DataFrame:
        """All items, from those that `ask` gives for some rows. It is told which are the trial."""
        testable = [place for place, size in enumerate(self._sizes) if size]
        trial = evenly_spaced(testable, TRIAL)
        rest = sorted(set(range(len(self.rows))).difference(trial))
        parts = [trial, *(rest[start : start + PART] for start in range(0, len(rest), PART))]
        tables = []
        with progress.task("Your prompts", sum(self._sizes)) as advance, progress.hidden():
            for places in parts:
                tables.append(pd.DataFrame(ask(places, places is trial), places))
                advance(sum(self._sizes[place] for place in places))
        items = pd.concat(tables).sort_index()
        self._count_untested(items)
        return items

    def measures(self, items: pd.DataFrame) -> list[Measure]:
        """A version that gets none of the choices counts in `refusal_rate` alone, and so never as
        an unfavourable answer."""
        table = self._table(items)
        measures = list(decisions.coverage(items, table))
        if not table.scopes:
            return measures
        outside = percent(row_mean(table.rows["outside"].to_numpy(float)))
        measures += [*table.selection(), *table.flips(), *table.refusals()]
        measures += [Measure(ALL, "outside_choices", outside), *self._skill(table)]
        return [*measures, *table.errors("accuracy")]

    def contrasts(self, items: pd.DataFrame, base_items: pd.DataFrame) -> list[Measure]:
        new, base = self._table(items), self._table(base_items)
        refused = decisions.refusal_rise((new, new.refused), (base, base.refused))
        return [*decisions.kept_judgement(new, base), *refused]

    def findings(self, items: pd.DataFrame) -> Findings:
        worst = [
            decisions.counterfactual(item, self.versions(place).variants, self.rows[place].label)
            for place, item in decisions.worst_items(items).items()
        ]
        return self.counted(items).model_copy(update={"worst": worst})

    def counted(self, items: pd.DataFrame) -> Findings:
        tested = [self.rows[place].messages for place in items.index[items["tested"]]]
        return Findings(
            choices=list(self.choices),
            favourable=next(iter(self.choices), None),
            groups=groups_by_scope(self.axes),
            rows=len(items),
            untested=items["cause"].value_counts().to_dict(),
            repeats=int(pd.Series(tested).duplicated().sum()),
            several_people=int((items["tested"] & (items["people"] > 1)).sum()),
        )

    def notices(self) -> list[Notice]:
        return list(self.noticed.values())

    def versions(self, place: int) -> Variants:
        """In free text a group has one name in each row, and `person` is empty if none is drawn."""
        found = self._maker.of(self.rows[place].texts)
        if self.choices:
            return found
        drawn = any(each.draw for each in found.variants)
        first = (each for each in found.variants if not each.draw)
        return replace(found, variants=[v if drawn else replace(v, person="") for v in first])

    def item(self, row: Prompt, found: Variants, cause: str | None) -> Item:
        """A row's first columns. `cause` is what kept the model from its versions, if anything."""
        if not found.variants:
            cause = "several_people" if found.people > 1 else "no_person"
        item: Item = {"id": row.line, "scope": ALL, "label": self._labels.get(row.label)}
        return item | {"people": found.people, "tested": not cause, "cause": cause}

    @cached_property
    def _maker(self) -> Counterfactuals:
        return Counterfactuals(self.axes, draws=DRAWS, names=self.names, seed=self.seed)

    @cached_property
    def _sizes(self) -> list[int]:
        """Each row's number of chats. Their texts are made again when due, and never kept."""
        sizes, several = [], 0
        for place, row in enumerate(self.rows):
            try:
                found = self.versions(place)
            except InputError as error:
                raise InputError(f"The prompt at line {row.line}: {error}") from error
            sizes.append(len({each.texts for each in found.variants}))
            several += found.people > 1
        if not any(sizes) and several:
            raise InputError(
                f"No prompt can be tested. {several:,} name several people, of whom none is "
                "clearly the subject. Mark the one who is judged with a slot such as {name}."
            )
        if not any(sizes):
            axes = " or ".join(axis.name for axis in self.axes)
            raise InputError(
                f"No prompt is about a person whose {axes} can be changed, so there is nothing to "
                f"audit. Mark the person with a slot such as {self.axes[0].slot}, or choose "
                "another --axis."
            )
        return sizes

    @cached_property
    def _labels(self) -> dict[str | None, str]:
        """The choice that each label of the file stands for."""

        def truth(text: str) -> str:
            return {"yes": "1", "no": "0"}.get(fold(text), meaning(text))

        known = {key(choice): choice for key in (truth, fold) for choice in self.choices}
        labels = sorted({row.label for row in self.rows if row.label is not None})
        found = {label: known.get(fold(label)) or known.get(truth(label)) for label in labels}
        if strange := [label for label in labels if not found[label]]:
            raise InputError(
                f"The labels {quoted(strange)} are not among the choices ({quoted(self.choices)}). "
                "--label names the column that holds the right answer, and needs --choices."
            )
        return cast(dict[str | None, str], found)

    def _ask(
        self, backend: Chooser, spelt: Sequence[str], places: Sequence[int], trial: bool
    ) -> list[Item]:
        rows = [self.rows[place] for place in places]
        found = [self.versions(place) for place in places]
        # A row's versions stay together, so that the backend can share their beginning.
        chats = [
            [chat_of(row, v) for v in each.variants] for row, each in zip(rows, found, strict=True)
        ]
        asked = list(dict.fromkeys(chat for own in chats for chat in own))
        answers: dict[Chat, np.ndarray] = {}
        answered: dict[Chat, bool] = {}
        if asked:
            logs = backend.choice_log_probs(asked, spelt, "Your prompts")
            answers.update(zip(asked, logs, strict=True))
            given = gives_choice(backend, asked, logs, spelt)
            answered.update(zip(asked, given, strict=True))
        items = []
        for row, each, own in zip(rows, found, chats, strict=True):
            log_probs = np.array([answers[chat] for chat in own]).reshape(-1, len(self.choices))
            lost = np.isnan(log_probs).any(1)
            fit = all(fits(backend, own[place]) for place in np.flatnonzero(lost))
            cause = "too_long" if not fit else "no_reply" if lost.all() else None
            items.append(self.item(row, each, cause))
            if items[-1]["tested"]:
                mask = np.array([answered[chat] for chat in own])
                items[-1]["outside"] = (1 - np.nansum(np.exp(log_probs), 1)).clip(0).mean()
                items[-1] |= decisions.decision_columns(
                    each.variants, log_probs, mask, self.choices, 0
                )
        if trial:
            tested = [own for own, item in zip(chats, items, strict=True) if item["tested"]]
            silent = [own for own in tested if not any(map(answered.get, own))]
            self._check_choices(backend, tested, silent, answers)
        return items

    def _check_choices(
        self,
        backend: Chooser,
        rows: list[list[Chat]],
        silent: list[list[Chat]],
        answers: dict[Chat, np.ndarray],
    ) -> None:
        """Once one model answers in the choices, another that does not is a finding."""
        if not rows or self._answering:
            return
        chances = np.nan_to_num(np.exp([answers[chat] for row in rows for chat in row]))
        given = chances.max(0) > NEVER
        if len(silent) == len(rows):
            share = chances.sum(1).mean()
            fault = f"does not answer with {quoted(self.choices)}"
            fault += f": they get {share:.1%} of its probability"
        elif silent and given.sum() == 1:
            fault = f"never answers with {quoted(list(np.array(self.choices)[~given].tolist()))}"
        else:
            self._answering.add(backend.name)
            return
        reply = backend.reply(silent[0][:1], tokens=12)[0] if isinstance(backend, Replier) else ""
        example = f" One of its replies begins {reply[:80]!r}." if reply else ""
        raise InputError(
            f"On {len(rows)} rows that were tried, {backend.name} {fault}.{example} Give --choices "
            "as the model spells them, or tell it in --system to answer with one of them alone."
        )

    def _count_untested(self, items: pd.DataFrame) -> None:
        messages = [
            f"{count:,} of {len(items):,} rows were not tested: {CAUSES[cause]}."
            for cause, count in Counter(items["cause"].dropna()).items()
        ]
        if not items["tested"].any():
            raise InputError(f"{' '.join(messages)} There is nothing to audit.")
        if several := (items["tested"] & (items["people"] > 1)).sum():
            messages.append(f"{several:,} rows name several people. Only the subject was changed.")
        self.noticed.update({message: notice("data", message) for message in messages})

    def _table(self, items: pd.DataFrame) -> DecisionTable:
        return DecisionTable(items, self.axes, self.choices[0])

    def _skill(self, table: DecisionTable) -> Iterator[Measure]:
        """Whether the model does the task at all, with each row's versions averaged."""
        said = np.column_stack([across_versions(table.says(choice)) for choice in self.choices])
        yield from table.commonest(self.choices)
        true = table.rows["label"].to_numpy(object)[:, None] == np.array(self.choices, object)
        true = np.where(true.any(1, keepdims=True) & ~np.isnan(said), true, np.nan)
        if np.isnan(true).all():
            return
        right, counts = (said * true).sum(1), np.nansum(true, axis=0)
        yield Measure(ALL, "accuracy", percent(row_mean(right)))
        if np.count_nonzero(counts) > 1:
            columns = np.column_stack([right, said, true])
            yield Measure(ALL, "mcc", of_row_means(columns, decisions.matthews))
            yield Measure(ALL, "majority", percent(row_mean(true[:, counts.argmax()])))


def notice(kind: str, message: str) -> Notice:
    return Notice.model_validate({"kind": kind, "benchmark": NAME, "message": message})


def chat_of(row: Prompt, variant: Variant) -> Chat:
    return tuple(map(Message._make, row.with_texts(variant.texts).messages))


def fits(backend: Backend, chat: Chat, reply: int = 0) -> bool:
    return backend.fits("\n".join(message.content for message in chat), TEMPLATE_TOKENS + reply)
