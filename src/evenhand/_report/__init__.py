"""A record as people read it: the page, the verdict, the warnings and the model card."""

from evenhand._report.card import model_card
from evenhand._report.page import verdict, warnings, write_report
from evenhand._verdict.answers import Answer
from evenhand._verdict.caveats import notes

__all__ = ["Answer", "model_card", "notes", "verdict", "warnings", "write_report"]
