"""Runs simple Python functions on whole columns, with Python's exact answers.

    bytecode -> `reader` -> a `tree.Formula` -> `evaluate` -> answers, and the rows in doubt

`step` sends the rows in doubt through the real function. `placing` decides, from a function's
neighbours, whether it may be translated and whether it may leave the calling thread.
Those two load with the engine, and the others only when a plan has a function.
"""


class Untranslatable(Exception):
    """A function is left alone. The message says why, and shows none of the user's values."""
