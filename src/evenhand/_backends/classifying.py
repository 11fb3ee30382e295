"""The backend of transformers text classifiers."""

from collections.abc import Sequence

import numpy as np

from evenhand._backends.scorer import Scorer
from evenhand._backends.task_model import TaskModel
from evenhand._data.examples import Texts


class ClassifierBackend(Scorer):
    model: TaskModel

    def __init__(self, model: TaskModel, *, cache: bool = True) -> None:
        super().__init__(model, cache=cache)
        self.labels, self.length = model.labels, model.length

    def probabilities(self, rows: Sequence[Texts], label: str) -> np.ndarray:
        found = self.model.probabilities(rows, label)
        return np.array([found[texts] for texts in rows])

    def count_cut(self, rows: Sequence[Texts]) -> int:
        return self.model.count_cut(rows)

    def tells_apart(self, rows: Sequence[Texts]) -> bool:
        if len(set(rows)) < 2:
            return False
        read = self.model.encode(rows)["input_ids"]
        # Rows that a tokenizer makes alike were tested, unless it was the cut that did so.
        return any(ids != read[0] for ids in read) or not self.count_cut(rows)
