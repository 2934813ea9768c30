"""Random functions, and tables of awkward values for them."""

import datetime as dt
import math
import re
import textwrap
import warnings

import fanfold as ff

NAN, INF = math.nan, math.inf
#: For each column, its usual values and its awkward ones.
CELLS = {
    "int": (
        [*range(-12, 40), 100, 1000, 12345],
        [None, 0, 2**63 - 1, -(2**63), 2**62, 2**53 + 1, -(2**53) - 1, 2**53, 2**32, 3037000500],
    ),
    "float": (
        [n / 8 for n in range(-9, 30)] + [0.1, 0.3, 19.99, 1234.56, 1 / 3, 99.9, 3.0],
        [None, NAN, INF, -INF, -0.0, 0.0, 5e-324, 1e308, 2.675, 1e-5, 1e16, 2.0**53, 2.0**63]
        + [-0.004, 0.5, 2.5, -1.5, 1e15, 1e-4, 0.49999999999999994, -(2.0**63), 1.005],
    ),
    "str": (
        ["a", "ab", "Ab c", "x@Y.org", "a,b,c", " pad ", "AB", "a-b", "Zoë", "aaa", "one two"],
        [None, "", " ", "ß", "İ", "ΑΣ", "\u1c89", "\u019b", "ǅ", "\x1cq\x1f", "\xa0n\u3000", "²"]
        + ["a\nb\n", "😀a", "o'neil x", "ÿ µ", "\0", "$1\\1", "+a", "-a", "é@É", ",", "a,,", "1a"],
    ),
    "digits": (
        ["1", "42", "-7", "007", "0", "15"],
        [None, "", " 1", "1_0", "١٢", "+5", "-", "2.5", "1e3", "nan", "-inf", "-0", "0x1", ".5"]
        + ["5.", "1e999", "9223372036854775808", "-9223372036854775808", "infinity", "+-1", "1 "],
    ),
    "bool": ([True, False], [None]),
    "moment": ([dt.datetime(2024, 6, 1, h) for h in range(3)], [None, dt.datetime.max]),
    "date": ([dt.date(2024, m, m + 3) for m in range(1, 13)], [None, dt.date.min, dt.date.max]),
}
COLUMNS = {f"{kind}{n}": kind for kind in CELLS for n in (1, 2)}

CONSTANTS = {
    "int": ["0", "1", "2", "-1", "3", "10", "100", "LIMIT", "2**53 + 1", "2**63", "box.size"],
    "float": ["0.0", "-0.0", "0.1", "1.0", "2.5", "-1.0", "1e300", "RATE", "math.inf", "math.nan"],
    "str": ["''", "'a'", "'ab'", "' '", "','", "'@'", "'é'", "'$1'", "'.'", "'aa'", "WORD"],
    "digits": ["'12'"],
    "bool": ["YES", "NO"],  # Python would leave out the code behind a literal
    "date": ["DAY"],
    "moment": ["MOMENTS[0]", "MOMENTS[1]"],
    "index": ["0", "0", "1", "1", "-1", "2", "-2", "3", "-3", "40"],
    "end": ["", "", "0", "1", "2", "-1", "-2", "5", "-5", "None"],
    "order": ["==", "!=", "<", "<=", ">", ">="],
    "ring": ["+", "-", "*"],
    "in": ["in", "not in"],
    "group": ["('a', 'ab', None)", "{1, 2, 3.0}", "['AB', 1]", "WORDS", "PRICES", "(0.5, True)"]
    + [
        "[0, 1, 2, 2**53 + 1, 'a']",
        "()",
        "(math.nan, 0)",
        "NAMES",
        "MOMENTS",
        "(2.0**53, -0.0, 2**70)",
    ],
    "case": ["lower", "upper", "casefold", "title", "capitalize", "strip", "lstrip", "rstrip"],
    "trim": ["strip", "lstrip", "rstrip", "removeprefix", "removesuffix"],
    "class": ["isdigit", "isalpha", "isalnum", "isspace", "isupper", "islower"],
    "cut": ["','", "'@'", "' '", "'a'", "'aa'", "''"],
    "extreme": ["min", "max"],
    "places": ["0", "1", "2", "2", "3"],
}
#: In a form, <kind> is an expression of that kind, and [kind] is a constant.
SHARED = ["(<same> if <any> else <same>)", "(<same> or <same>)", "[extreme](<same>, <same>)"]
SHARED += ["(<same> if <bool> else None)", "(<same> and <same>)", "r.get('none', <same>)"]
FORMS = {
    "int": ["(<int> [ring] <int>)"] * 4
    + [
        "(<int> // <int>)",
        "(<int> % <int>)",
        "(-<int>)",
        "int(<int> + <any>)",
        "abs(<int>)",
        "((<int>) ** 2)",
        "len(<str>)",
    ]
    + ["int(<digits>)", "int(<float>)", "round(<float>)", "math.floor(<float>)", "<date>.year"]
    + ["math.ceil(<float>)", "(<bool> + <int>)", "<str>.count([cut])", "<str>.find([cut])"]
    + ["len(<str>.split([cut]))", "len(<str>.split())", "<date>.day", "twice(<int>)", "int(<bool>)"]
    + ["len(<str>.split([cut], 1))", "round(<int>, 1)", "(<bool> * <bool>)", "((<int>) ** 5)"],
    "float": ["(<float> [ring] <number>)", "(<number> [ring] <float>)", "(<number> / <number>)"] * 2
    + ["(-<float>)", "abs(<float>)", "float(<digits>)", "float(<int>)", "round(<float>, [places])"]
    + ["(<float> // <number>)", "(<float> % <number>)", "((<float>) ** 2)", "math.sqrt(<number>)"]
    + ["PRICES.get(<str>, <float>)", "PRICES[<str>]", "box.scale(<float>)", "PRICES.get(<any>)"],
    "str": ["<str>.[case]()"] * 4
    + ["(<str> + <str>)", "<str>.[trim]([str])", "<str>.replace([cut], [str])", "<str>[[index]]"]
    + ["<str>[[end]:[end]]", "<str>[[end]:[end]]", "<str>.split([cut])[[index]]", "str(<any>)"]
    + ["<str>.split()[[index]]", "<str>.split([cut], [places])[[index]]", "<digits>.zfill(4)"]
    + ["<str>.partition([cut])[[index]]", "[str].join((<str>, <str>))", "' '.join(<str>.split())"]
    + ['f"{<cell>}-{<cell>!s}"', "format(<number>, '.[places]f')", 'f"{<cell>:05d}"', "<digits>"]
    + ["<str>.zfill(5)", "NAMES.get(<int>, <str>)", "{'a': 'x', 'AB': None}.get(<str>, 'other')"]
    + ["format(<int>, '03')", 'f"{<cell>:.2f}"', "'%s:%s' % (<any>, <any>)", "str(<float>)"],
    "bool": ["(<number> [order] <number>)"] * 3
    + ["(<str> [order] <str>)", "(<any> == <any>)", "(<any> != <any>)", "(<cell> is None)"]
    + ["(<cell> is not None)", "(not <any>)", "(<any> [in] [group])", "(<str> [in] <str>)"] * 2
    + ["(<number> < <number> <= <number>)", "<str>.startswith([str])", "bool(<any>)"]
    + ["<str>.endswith(('a', 'c'))", "<str>.[class]()", "<digits>.[class]()", "('new' [in] r)"]
    + ["(<date> [order] <date>)", "(<any> [in] (<any>, <any>))", "math.isnan(<number>)"]
    + ["(<cell> is True)", "(<cell> is not False)", "is_big(r)", "(<moment> [order] <moment>)"],
    "digits": [],
    "date": [],
    "moment": [],
}
STATEMENTS = [
    *["r['[key]'] = <any>"] * 4,
    "r['int1'] += <int>",
    "if <bool>:\n    r['[key]'] = 1\nelse:\n    r['[key]'] = 2\n    r['[key]'] = 3",
    "v = <any>",
    "v = <any>\nr['[key]'] = v",
    "if <any>:\n    r['[key]'] = <any>",
    "if <bool>:\n    r['new'] = <str>\nelse:\n    r['new'] = <str>",
    "if <bool> and <any>:\n    v = <int>\nelif <any> or <bool>:\n    v = 0\n"
    "else:\n    v = 1\nr['[key]'] = v",
    "if <bool>:\n    r['new'] = 1\n    r['more'] = 2\nelse:\n    r['[key]'] = 3",
    "if r['bool1'] and <bool>:\n    return None",
    "if <bool>:\n    r['[key]'] = <any>\n    return r",
    "if <bool> and <bool>:\n    return ff.reject('no', ff.Category.MISSING_DATA)",
    "if <bool> and <bool>:\n    raise ValueError(<any>)",
    "if <bool> and <bool>:\n    ff.reject(<any>)",
    "v, r['[key]'] = <str>.partition('@')[0], <any>",
    "a, b, r['[key]'] = <str>.partition([cut])",
    "r['more'] = r.get('new', <any>)",
    "mark(r, <any>)",
]
ENDINGS = [*["return r"] * 5, "return r if r.get('[key]') or <any> else None"]
ENDINGS += ["return {**r, '[key]': <any>, '[key]': <any>}", "return r | {'[key]': <any>}"]
CONSTANTS["key"] = ["new", "more", "int1", "str1", "float2"]


class Box:
    size = 7

    def __init__(self):
        self.factor = 1.5

    def scale(self, number):
        return number * self.factor


def mark(row, value):
    if value:
        row["str2"] = "marked"


SCOPE = {
    **{"ff": ff, "math": math, "box": Box(), "mark": mark, "DAY": dt.date(2024, 6, 1)},
    **{
        "YES": True,
        "NO": False,
        "LIMIT": 5,
        "RATE": 0.2,
        "WORD": "Ab c",
        "WORDS": {"a", "AB", "Zoë", ""},
    },
    "PRICES": dict.fromkeys(CELLS["str"][0][2:], 1.5) | {"a": 2, "ab": None, None: 0.5, 1: 9.0},
    "MOMENTS": [dt.datetime(2024, 6, 1), dt.datetime(2024, 6, 1, 1, tzinfo=dt.UTC), None],
    "NAMES": {1: "one", 2.0: "two", 3: 3, False: "no"},
    "twice": lambda number, times=2: number * times,
    "is_big": lambda row: row["int2"] > 10,
}


def table(random, length):
    """Columns, each of one type. Some have no awkward value, so whole-column checks pass."""
    columns = {}
    for name, kind in COLUMNS.items():
        usual, awkward = CELLS[kind]
        share = random.choice([0, 0.05, 0.2])
        columns[name] = [
            random.choice(awkward if random.random() < share else usual) for _ in range(length)
        ]
    return columns


def expression(random, kind, depth):
    if kind in ("int", "float", "number", "bool") and random.random() < 0.03:
        kind = random.choice(["int", "float", "bool", "date"])  # not text, which * would blow up
    elif kind in ("any", "cell") or (kind in ("str", "digits") and random.random() < 0.03):
        depth = 0 if kind == "cell" else depth
        return _of_kind(random, random.choice([*CELLS, "int", "float", "str", "bool"]), depth)
    return _of_kind(random, random.choice(["int", "float"]) if kind == "number" else kind, depth)


def _of_kind(random, kind, depth):
    if depth > 0 and random.random() < 0.8 and FORMS[kind]:
        form = random.choice(SHARED if random.random() < 0.15 else FORMS[kind])
        return fill(random, form.replace("<same>", f"<{kind}>"), depth - 1)
    if random.random() < 0.75:
        return random.choice(["r['%s']"] * 5 + ["r.get('%s')"]) % f"{kind}{random.choice('12')}"
    return f"({random.choice(CONSTANTS[kind])})"


def fill(random, form, depth):
    def part(match):
        if match[1]:
            return expression(random, match[1], depth)
        return random.choice(CONSTANTS[match[2]])

    return re.sub(r"<([a-z]+)>|\[([a-z]+)\]", part, form)


def parts(random):
    """A kind of step, the statements of a function for it, and its last one."""
    kind = random.choice(["field", "field", "field", "test", "row"])
    if kind != "row":
        return kind, [], f"return {expression(random, 'any', random.choice([1, 1, 2, 2, 3]))}"
    forms = [*random.choices(STATEMENTS, k=random.randint(1, 3)), random.choice(ENDINGS)]
    *body, ending = (fill(random, form, random.randint(0, 2)) for form in forms)
    return kind, body, ending


def source(name, statements):
    return f"def {name}(r):\n" + textwrap.indent("\n".join(statements), "    ") + "\n"


def compiled(text):
    """The function `f` of this text, which has no source file."""
    scope = dict(SCOPE)
    with warnings.catch_warnings(action="ignore", category=SyntaxWarning):  # as for `1 is None`
        exec(text, scope)
    return scope["f"]
