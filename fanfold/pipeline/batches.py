"""The methods that work on whole batches, or show rows."""

from fanfold.pipeline.base import Base


class BatchSteps(Base):
    """Steps on frames, and steps that show rows."""
