"""The methods that bring several pipelines together."""

from fanfold.pipeline.base import Base


class Combining(Base):
    """Steps that read or feed another pipeline."""
