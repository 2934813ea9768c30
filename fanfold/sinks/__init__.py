"""Sinks: one format or system a file."""

from fanfold.sinks.csv import Csv
from fanfold.sinks.json import Json, Jsonl

__all__ = ["Csv", "Json", "Jsonl"]
