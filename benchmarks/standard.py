"""The four standard jobs, which `fanfold bench` also runs."""

from fanfold.bench.jobs import CONTESTS

__all__ = ["CONTESTS"]
