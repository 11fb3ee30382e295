"""The one training loop, its checkpoints, and the damage budget."""

from evenhand._training.loop import Objective, Settings, train

__all__ = ["Objective", "Settings", "train"]
