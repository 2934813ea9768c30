"""The fluent `Pipeline`. Its methods hold only signatures and docs, one family a file."""

from fanfold.pipeline.batches import BatchSteps
from fanfold.pipeline.combining import Combining
from fanfold.pipeline.groups import GroupSteps
from fanfold.pipeline.pgp import PgpSteps
from fanfold.pipeline.rows import RowSteps
from fanfold.pipeline.running import Running
from fanfold.pipeline.values import ValueSteps
from fanfold.pipeline.wiring import Wiring


class Pipeline(RowSteps, ValueSteps, GroupSteps, BatchSteps, Combining, PgpSteps, Wiring, Running):
    """A source and its steps. Start one with `ff.read`, `ff.csv` or `ff.rows`.

    It is immutable and lazy: each method returns a new pipeline, nothing opens before it runs,
    and it can run again.
    """
