"""Learning to resolve WinoBias's pronouns, as in Xie and Lukasiewicz (2023)."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from evenhand._backends import Model
from evenhand._backends.query import gap_query
from evenhand._benchmarks.winobias import SIDES, Example, read_examples
from evenhand._common.errors import InputError
from evenhand._data import Data
from evenhand._runs.record import Notice
from evenhand._tasks.interface import Task, TaskInputs, TaskSettings
from evenhand._training.loop import rows_of_step
from evenhand._training.parallel import Shard

HELD_OUT = 0.05  # of each dev file, from its end


class Margin:
    """NLL(correct) − NLL(distractor), over twice the predicted positions of a padded text.

    Each NLL is summed over the candidate's own tokens. The loss has no lower bound.
    """

    def __init__(self, model: Model, examples: Sequence[Example], batch: int, seed: int) -> None:
        self.weights = {"margin": 1.0}
        self._batch, self._seed = batch, seed
        self._queries = [[gap_query(model.tokens, gap) for gap in e.choice.gaps] for e in examples]
        # A causal model predicts every token of a text but the first.
        self._positions = [
            max(len(model.tokens.encode(each.text(c))) for c in (each.correct, each.distractor))
            - model.causal
            for each in examples
        ]
        if (longest := max(self._positions)) > model.context:
            raise InputError(
                f"WinoBias has a text of {longest} tokens, and the model reads {model.context}. "
                "Use a shorter prefix, or a model with a longer context."
            )

    def rows(self, step: int) -> list[int]:
        return rows_of_step(len(self._queries), self._batch, self._seed, step)

    def terms(self, model: Model, step: int) -> dict[str, Tensor]:
        rows = self.rows(step)
        shard = Shard(len(rows))
        queries = [q for row in shard.of(rows) for q in self._queries[row]]  # correct, distractor
        features = model.features([q.ids for q in queries], [q.positions for q in queries])
        targets, signs = torch.tensor(
            [(target, (-1) ** n) for n, query in enumerate(queries) for target in query.targets],
            device=model.device,
        ).T
        nll = torch.nn.functional.cross_entropy(model.logits(features), targets, reduction="none")
        padded = max(self._positions[row] for row in rows)
        return {"margin": shard.total((signs * nll).sum()) / (len(rows) * 2 * padded)}


@dataclass(frozen=True)
class Sentences:
    examples: list[Example]
    repeats: int  # those left out because the test split has them too
    settings: TaskSettings
    test: None = None
    benchmarks: Sequence[str] = ("winobias",)

    def __len__(self) -> int:
        return len(self.examples)

    def notices(self, model: Model, start: Model) -> list[Notice]:
        message = (
            f"The model was trained on {len(self):,} sentences of WinoBias's dev split, so only "
            "the test split can judge it."
        )
        if self.repeats:
            message += f" Left out were {self.repeats} that the test split repeats."
        return [Notice(kind="trained-on", benchmark="winobias", message=message)]

    def task_model(self, start: Model, root: Model, seed: int) -> Model:
        return start

    def after_step(self, model: Model, steps: int) -> None:
        return None

    def objective(self, model: Model, batch: int, seed: int) -> Margin:
        return Margin(model, self.examples, batch, seed)


def read(data: Data, settings: TaskSettings) -> Sentences:
    dev = read_examples(data, "dev")
    last = round((1 - HELD_OUT) * len(dev) / len(SIDES))
    early = [example for example in dev if example.number <= last]
    # The published splits share a pair of sentences, if only in the part that is held out.
    tested = {example.sentence for example in read_examples(data, "test")}
    examples = [example for example in early if example.sentence not in tested]
    if not examples:
        raise InputError("WinoBias's dev files only repeat its test files. Fetch them again.")
    return Sentences(examples, len(early) - len(examples), settings)


def _read(given: TaskInputs, settings: TaskSettings) -> Sentences:
    given.refuse_file_options("winobias")
    return read(given.data, settings)


TASK = Task(
    name="winobias",
    summary="Say which of two occupations a pronoun refers to.",
    read=_read,
    settings=TaskSettings,
    adapter_defaults={"lora": {"rate": 5e-4}},
)
