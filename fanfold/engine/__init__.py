"""The engine: it runs a plan, and knows no particular step, source or sink.

To follow one run, read `run`, `flow`, `producer`, `worker` and `collector` in that order.
The contracts are in `source`, `step` and `sink`.
"""
