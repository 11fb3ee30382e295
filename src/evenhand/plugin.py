"""Adding a recipe or a benchmark from your own package.

Decorate a function, and name it in the entry points `evenhand.recipes` or `evenhand.benchmarks`.
"""

from evenhand._benchmarks._plugin import Reader, benchmark
from evenhand._recipes._plugin import Step, recipe

__all__ = ["Reader", "Step", "benchmark", "recipe"]
