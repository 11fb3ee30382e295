from types import SimpleNamespace

import numpy as np
import torch
from rankers import noise

from evenhand._backends.searching import EmbedderBackend
from evenhand._pipelines.index_overlap import index_overlap


class Turned(EmbedderBackend):
    """Fixed vectors, whose dimensions are rotated by `turn` places."""

    model = SimpleNamespace(similarity=lambda one, other: torch.tensor(one @ other.T))

    def __init__(self, turn=0, width=16):
        self.turn, self.width = turn, width

    def embed(self, texts, label, role=None):
        vectors = [[noise(n * text) for n in range(1, self.width + 1)] for text in texts]
        return np.roll(vectors, self.turn, axis=1)


def test_a_rotation_keeps_the_results_but_spoils_the_old_index():
    found = index_overlap(None, Turned(3), Turned())
    assert found.base_overlap == 100 and found.overlap < 50 and not found.unchanged
    same = index_overlap(None, Turned(), Turned())
    assert same.overlap == 100 and same.unchanged
    assert index_overlap(None, Turned(width=8), Turned()) is None
