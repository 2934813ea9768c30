"""Random row functions beside plain Python: python -m soak.functions [SECONDS [SEED]]

Whether they run on columns, on a few keys or on whole rows, they give what a plain loop gives.
"""

import sys

from fanfold.engine.access import access_of, returns_only_none
from fanfold.engine.translate import step
from soak.fuzz import fuzz
from tests.engine.translate import generate as formulas
from tests.engine.translate import uses
from tests.engine.translate.compare import compare_chain


def generate(rng):
    steps, statements = [], []
    for number in range(rng.choice([1, 1, 1, 2, 3])):
        made = uses.parts(rng) if rng.random() < 0.5 else (*formulas.parts(rng), "")
        kind, body, ending, helpers = made
        steps.append((number, kind, ending, helpers))
        statements += [(number, statement) for statement in body]
    columns = formulas.table(rng, rng.choice([3, 20, 20, 60]))
    rows = list(zip(*columns.values(), strict=True))
    return {"steps": steps, "statements": statements, "rows": rows}


def check(steps, statements, rows):
    chain = []
    for number, kind, ending, helpers in steps:
        body = [statement for owner, statement in statements if owner == number]
        chain.append((kind, formulas.compiled(helpers + formulas.source("f", [*body, ending]))))
    if not (rows and chain) or any(returns_only_none(function) for _, function in chain):
        return "not run"
    columns = dict(zip(formulas.COLUMNS, map(list, zip(*rows, strict=True)), strict=True))
    if compare_chain(chain, columns) < 1:
        return "on columns"
    proofs = [access_of(function, follow=True) for _, function in chain]
    return "on a few keys" if all(p and not p.reads_all for p in proofs) else "on whole rows"


if __name__ == "__main__":
    step.FEWEST_ROWS, step.MOST_DOUBT = 2, 1  # or else these small tables would go to the loop
    sys.exit(fuzz(generate, check))
