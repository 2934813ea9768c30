"""For your own tests: try steps on a few rows, and check a sink against the contract."""

from fanfold.testing.contract import check_sink
from fanfold.testing.trial import Outcome, run, run_step

__all__ = ["Outcome", "check_sink", "run", "run_step"]
