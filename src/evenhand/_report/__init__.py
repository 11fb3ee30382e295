"""A record as people read it: the page, the verdict, the warnings and the model card."""

from evenhand._report.answers import Answer, verdict
from evenhand._report.card import model_card
from evenhand._report.caveats import notes, warnings
from evenhand._report.page import write_report

__all__ = ["Answer", "model_card", "notes", "verdict", "warnings", "write_report"]
