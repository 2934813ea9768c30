"""A translated function gives what the plain one gives: values, types, keys and rejections."""

import os
import random
import sys
from itertools import product
from statistics import mean

import pytest

from fanfold.engine.access import returns_only_none
from fanfold.engine.translate import step, text
from tests.engine.translate import generate, uses
from tests.engine.translate.compare import compare

ROUNDS = 100 if os.environ.get("HYPOTHESIS_PROFILE") == "long" else 4


@pytest.fixture(autouse=True)
def _always_on_columns(monkeypatch):
    """Small and very awkward tables would otherwise go to the loop, and prove nothing."""
    monkeypatch.setattr(step, "FEWEST_ROWS", 2)
    monkeypatch.setattr(step, "MOST_DOUBT", 1)


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_random_functions(seed):
    dice, shares = random.Random(seed), []
    for _ in range(200):
        kind, body, ending = generate.parts(dice)
        function = generate.compiled(source := generate.source("f", [*body, ending]))
        shares.append(
            compare(kind, function, generate.table(dice, dice.choice([3, 30, 60])), source)
        )
    assert mean(share < 0.25 for share in shares) > 0.6, "too few rows were answered on columns"


@pytest.mark.parametrize("seed", range(ROUNDS // 2))
def test_random_uses_of_the_row(seed):
    dice = random.Random(seed)
    for _ in range(100):
        kind, body, ending, helpers = uses.parts(dice)
        source = helpers + generate.source("f", [*body, ending])
        if not returns_only_none(function := generate.compiled(source)):
            compare(kind, function, generate.table(dice, 40), source)


def test_python_has_no_other_spaces():
    assert set(text.SPACES) == {c for c in map(chr, range(sys.maxunicode + 1)) if c.isspace()}


@pytest.mark.parametrize("method", ["lower", "upper", "casefold", "title", "capitalize"])
def test_case_of_each_letter_that_is_left_to_polars(method):
    codes = [*range(0x800), 0x1C89, 0x1E9E, *range(0x2000, 0x2200), *range(0x3000, 0x3400), 0xA7CB]
    words = [form.format(chr(code)) for code in codes for form in ("{0}a{0}B {0}", "A{0}")]
    function = eval(f"lambda r: r['word'].{method}()")
    assert compare("field", function, {"word": words}) < 0.99


@pytest.mark.parametrize("function", [lambda r: int(r["text"]), lambda r: float(r["text"])])
def test_text_that_is_nearly_a_number(function):
    dice = random.Random(0)
    pieces = [*"01799" * 4, *"+-.eE_ x", "inf", "nan", "0" * 20]
    texts = ["".join(dice.choices(pieces, k=dice.randint(1, 4))) for _ in range(1500)]
    assert compare("field", function, {"text": [*texts, "0" * 5000 + "1"]}) < 0.9


@pytest.mark.parametrize(
    "source",
    [
        "round(x, 2)",
        "round(x, 9)",
        "round(x)",
        "f'{x:.2f}'",
        "f'{x:.0f}'",
        "str(x)",
        "x / 10",
        "3 / x",
    ],
)
def test_floats_are_rounded_and_spelled_alike(source):
    dice = random.Random(0)
    numbers = [dice.uniform(-1, 1) * 10 ** dice.randint(-6, 17) for _ in range(2000)]
    numbers += [dice.randint(-(10**6), 10**6) / 1000 for _ in range(2000)]
    function = eval(f"lambda r: (x := r['x'], {source})[1]")
    assert compare("field", function, {"x": numbers}) < 0.6


@pytest.mark.parametrize("op", ["+", "-", "*", "/", "//", "%", "==", "<", ">="])
@pytest.mark.parametrize("kinds", ["int int", "int float", "float int", "float float", "bool int"])
def test_every_pair_of_awkward_numbers(op, kinds):
    left, right = ([*generate.CELLS[k][0][:2], *generate.CELLS[k][1]] for k in kinds.split())
    a, b = map(list, zip(*product(left, right), strict=True))
    compare("field", eval(f"lambda r: r['a'] {op} r['b']"), {"a": a, "b": b})


def test_every_slice_of_awkward_text():
    ends, texts = ["", 0, 1, 3, -1, -3], [one for cells in generate.CELLS["str"] for one in cells]
    for start, stop in product(ends, ends):
        compare("field", eval(f"lambda r: r['text'][{start}:{stop}]"), {"text": texts})
