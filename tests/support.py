"""Helpers that many tests share."""

import io
import math

import fanfold as ff


def text_csv(text, **options):
    """A pipeline that reads this text as a CSV file."""
    return ff.csv(io.BytesIO(text.encode() if isinstance(text, str) else text), **options)


def outcome(pipeline, **options):
    """Run, and give the rows, the rejections and the stats. Any number of rows may fail."""
    rows, rejections = [], []
    handled = pipeline.save(rows.append).on_rejection(lambda p: p.save(rejections.append))
    stats = handled.go(**{"max_errors": math.inf, **options})
    return rows, rejections, stats


def exactly(value):
    """A form in which 1, 1.0 and True differ, keys have an order, and NaN equals NaN."""
    return repr(value)
