"""Loads files into a database as a template describes them, and removes them again."""

from fanfold.ingest.building import pipeline
from fanfold.ingest.catalog import DataSet
from fanfold.ingest.inference import infer
from fanfold.ingest.loading import Outcome, data_sets, delete, load
from fanfold.ingest.template import Template, read_template, templates
from fanfold.ingest.verification import Differences, verify

__all__ = [
    "DataSet",
    "Differences",
    "Outcome",
    "Template",
    "data_sets",
    "delete",
    "infer",
    "load",
    "pipeline",
    "read_template",
    "templates",
    "verify",
]
