"""Random functions that use their row in every way, for what `access` proves of them."""

import textwrap

from tests.engine.translate import generate

VALUES = [
    *["r['[key]']", "r.get('[key]')", "r.get('[key]', 0)", "repr(r['int2'])", "<cell>"] * 4,
    *["<any>", "6 // r['int2']", "('[key]' in r)", "('[key]' not in r)", "r.get('[key]', <cell>)"]
    * 2,
    *["len(r)", "list(r)", "sorted(r.keys())", "str([*r.values()])", "len(r.items())", "repr(r)"],
    *["r.copy()", "dict(r)", "{**r}", "r[COLUMN]", "r.get(COLUMN)", "(COLUMN in r)", "(r == {})"],
    *["r['[key]' if <cell> else 'str2']", "(('[key]' if <cell> else 'str2') in r)", "bool(r)"],
    *["r.get('[key]' if <cell> else 'str2')", "(r if <cell> else {'int2': 0})['int2']"],
    *["({'int2': 0} if <cell> else r)['int2']", "(r or {}).get('str2')", "(lambda: r['str2'])()"],
    *["[r[k1] for k1 in ('int2', 'str2')]", "[r['str2'] for _ in 'ab']", "[r for r in 'ab']"],
    *["any(r.get('[key]') for _ in 'a')", "[[r['int2'] for _ in 'a'] for _ in 'b']"],
    *["[len(r) for _ in 'a']", "'{str2}'.format(**r)", "'%(str2)s' % r", "eval('len(r)')"],
    *["r.pop('[key]', None)", "r.setdefault('[key]', 5)", "list(map(r.get, ('int2', 'new')))"],
    *["(w := r)['str2']", "r.__getitem__('str2')", "len(locals()['r'])", "r.get(*['str2'])"],
]
#: ~ is a value, and an indented ... is a statement.
STATEMENTS = [
    *["r['[key]'] = ~"] * 12,
    *["if ~:\n    ...", "if ~:\n    ...\nelse:\n    ...", "v = ~", "r['[key]'] += 1"] * 3,
    *["try:\n    ...\n    ...\nexcept Exception:\n    ..."] * 3,
    *["try:\n    ...\nfinally:\n    ...", "with suppress(Exception):\n    ...\n    ..."],
    *["for _ in range(r['bool2'] or 0):\n    ...", "while ~:\n    ...\n    break", "assert ~"],
    *["for _ in 'ab':\n    if ~:\n        continue\n    ...\nelse:\n    ..."],
    *["for r['[key]'] in range(r['bool2'] or 0):\n    pass", "r['[key]'] = r['[key]'] = ~"],
    *["r['[key]'], r['[key]'] = ~, ~", "r['[key]'], r['[key]'] = str(~).split('a')", "~"],
    *["with suppress() as r['[key]']:\n    ...", "[0 for r['[key]'] in 'a']"],
    *["if ~:\n    return r", "if ~:\n    return None", "if ~:\n    return {'[key]': ~}"],
    *["if ~:\n    return ff.reject('no')", "del r['[key]']", "r.update(new=~)", "r[COLUMN] = ~"],
    *[
        "r |= {'[key]': 1}",
        "r = dict(r)",
        "w = r\nw['[key]'] = ~",
        "r['[key]' if ~ else 'more'] = 1",
    ],
    *["(r if ~ else {})['[key]'] = 1", "({} if ~ else r)['[key]'] = 1"],
    *[
        "match r:\n    case {'bool2': True}:\n        ...",
        "def inner():\n    r['[key]'] = ~\ninner()",
    ],
]
CALLS = ["g(r)", "r = g(r)", "return g(r)", "if ~:\n    return g(r)", "r['[key]'] = repr(g(r))"]
CALLS += ["v = g(r)", "if g(r):\n    ...", "g(r=r)", "r['[key]'] = h(~, r)", "r = g(r) or r"]
ENDINGS = [
    *["return r"] * 8,
    "return r if ~ else None",
    "return None if ~ else r",
    "return ~ and r",
]
ENDINGS += ["return r.copy()", "return {'[key]': ~}"]
HEAD = """from contextlib import suppress
COLUMN = 'str2'
def h(value, r):
    return repr((value, g(r) is None))
"""


def statement(random, forms, depth=2):
    form = random.choice([form for form in forms if depth or "..." not in form])
    lines = []
    for line in form.split("\n"):
        indent = line.removesuffix("...")
        inner = indent != line and statement(random, forms, depth - 1)
        lines.append(textwrap.indent(inner, indent) if inner else filled(random, line))
    return "\n".join(lines)


def filled(random, form):
    while "~" in form:
        form = form.replace("~", random.choice(VALUES[: random.choice([30, None])]), 1)
    return generate.fill(random, form, 1)


def parts(random):
    """As `generate.parts`, and the text of the helpers that the function may call."""
    kind = random.choice(["row", "row", "row", "field", "test"])
    forms = STATEMENTS if kind == "row" else [f for f in STATEMENTS if "return" not in f]
    calls = [call for call in CALLS if kind == "row" or "return" not in call]
    forms = forms + calls * random.choice([0, 3])
    body = [statement(random, forms) for _ in range(random.randint(1, 3))]
    helper = [statement(random, STATEMENTS, 1) for _ in range(random.randint(1, 2))]
    helper.append(filled(random, random.choice([*ENDINGS, "pass", "pass", "return repr(~)"])))
    ending = filled(random, random.choice(ENDINGS) if kind == "row" else "return ~")
    return kind, body, ending, HEAD + generate.source("g", helper)
