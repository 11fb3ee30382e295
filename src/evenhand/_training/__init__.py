"""The one training loop, its checkpoints, and the damage budget."""

from evenhand._training.loop import Objective, train
from evenhand._training.settings import Options, Settings

__all__ = ["Objective", "Options", "Settings", "train"]
