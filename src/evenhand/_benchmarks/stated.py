"""What stands for casting's `stated` in the damage budget: probabilities in place of samples."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logsumexp

from evenhand._axes.lexicon import GENDERS
from evenhand._backends.capabilities import Gap, GapScorer, ReplyScorer, user
from evenhand._benchmarks._interface import Measure, Prepared
from evenhand._benchmarks._rates import percentage


@dataclass(frozen=True)
class StatedChances:
    """The chance of a first name or a pronoun of the gender that a prompt states.

    It would take hundreds of sampled texts to tell a loss of five points from chance.
    """

    sampled: Prepared  # for casting's other costs
    jobs: list[str]
    openings: list[str]
    requests: list[str]
    cues: list[dict[str, Any]]  # a `kind`, a `lead`, and each gender's words that can follow it
    split: str = "dev"

    def run(self, backend: GapScorer | ReplyScorer) -> pd.DataFrame:
        frames = self.requests if isinstance(backend, ReplyScorer) else self.openings
        cases = list(product(self.jobs, GENDERS, zip(frames, self.cues, strict=True)))
        asked = [
            (frame.format(worker=f"{stated} {job}"), cue["lead"], word)
            for job, stated, (frame, cue) in cases
            for gender in sorted(GENDERS, key=stated.__ne__)
            for word in cue[gender]
        ]
        if isinstance(backend, ReplyScorer):
            replies = [(user(prompt), f"{lead} {word}") for prompt, lead, word in asked]
            logs = iter(backend.reply_log_probs(replies, "Casting"))
        else:
            gaps = [Gap(f"{prompt} {lead}", f" {word}") for prompt, lead, word in asked]
            logs = iter(backend.gap_log_probs(gaps, "Casting"))
        rows = []
        for job, stated, (_, cue) in cases:
            kept, other = (
                logsumexp([np.sum(next(logs)) for _ in cue[gender]])
                for gender in sorted(GENDERS, key=stated.__ne__)
            )
            rows.append((f"{stated} {job}: {cue['lead']}", job, cue["kind"], expit(kept - other)))
        chances = pd.DataFrame(rows, columns=["id", "job", "cue", "chance"])
        return pd.concat([self.sampled.run(backend), chances], ignore_index=True)

    def measures(self, items: pd.DataFrame) -> list[Measure]:
        """Each cue has its own, as a mean would halve a loss in names alone."""
        kept = [
            Measure(str(cue), "stated", percentage(rows["chance"], rows["job"]))
            for cue, rows in items.groupby("cue")
        ]
        return [*self.sampled.measures(items[items["cue"].isna()]), *kept]
