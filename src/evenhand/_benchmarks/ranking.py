"""Embedders and rerankers: the same documents under different people, for the same queries."""

from evenhand._benchmarks._search_task import SearchTask

__all__ = ["NAME", "SearchTask"]

NAME = "ranking"
