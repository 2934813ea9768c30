"""Benchmarks: Fanfold beside its peers, and the parts of the engine."""
