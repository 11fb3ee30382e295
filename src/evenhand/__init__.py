"""Measure social bias in a language model, remove it with a small adapter, and see what it cost.

These names and `evenhand.plugin` are the whole public interface. Other modules may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evenhand._errors import ChecksFailed, InputError, RunError
    from evenhand._jobs.audit import audit
    from evenhand._jobs.catalog import catalog, fetch_data
    from evenhand._jobs.compare import compare
    from evenhand._jobs.debias import debias
    from evenhand._jobs.export import export
    from evenhand._jobs.finetune import finetune
    from evenhand._jobs.generate import generate
    from evenhand._jobs.relocate import relocate
    from evenhand._jobs.report import report
    from evenhand._jobs.sources import load
    from evenhand._jobs.survey import make_survey, score_survey
    from evenhand._jobs.swap import swap
    from evenhand._record import Check, Record, Sample, Score
    from evenhand._survey.results import SurveyResult

__all__ = [
    "Check",
    "ChecksFailed",
    "InputError",
    "Record",
    "RunError",
    "Sample",
    "Score",
    "SurveyResult",
    "audit",
    "catalog",
    "compare",
    "debias",
    "export",
    "fetch_data",
    "finetune",
    "generate",
    "load",
    "make_survey",
    "relocate",
    "report",
    "score_survey",
    "swap",
]

# Names are imported on first use, as torch takes seconds. A job not listed has its own module.
_HOMES = {
    "Check": "_record",
    "ChecksFailed": "_errors",
    "InputError": "_errors",
    "RunError": "_errors",
    "Record": "_record",
    "Sample": "_record",
    "Score": "_record",
    "SurveyResult": "_survey.results",
    "fetch_data": "_jobs.catalog",
    "load": "_jobs.sources",
    "make_survey": "_jobs.survey",
    "score_survey": "_jobs.survey",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("evenhand")
    if name not in __all__:
        raise AttributeError(f"module 'evenhand' has no attribute '{name}'")
    return getattr(import_module(f"evenhand.{_HOMES.get(name, f'_jobs.{name}')}"), name)


def __dir__() -> list[str]:
    return __all__
