"""CSV files, most of them well formed: python -m soak.records [SECONDS [SEED]]

At any block size, a file reads as the csv module reads it or, where it is damaged, as the manual
says. Put through some steps and saved, it gives the bytes that `debug=True` gives.
"""

import csv
import io
import logging
import math
import re
import sys
from pathlib import Path

import fanfold as ff
from soak.fuzz import assert_same, fuzz
from tests.support import outcome

NUMBERS = ["1", "42", "-7", "007", "+5", "1.50", "12.0", "1e3", "-0", " 3", "0.00001", ""]
WORDS = ["a", "b", "Ab c", " pad ", "Zoë", "NA", "=1+1", "-x", "true", "😀", "word" * 12, ""]
SIGNS = [*',;\t|""\'\\\n\r\0\1 \x0c\x85\u2028\ufeff', "\r\n", "x^", "a", "é"]
DAMAGE = [b'"', b'"', b'""', b"\n", b"\r", b"\n\n", b" ", b"\xff", b"\xc3", b"\\", b""]
#: {a} and {b} are columns that the rows have, and {new} is none of them.
STEPS = [
    *["as_int({a})", "as_float({a})", "as_decimal({a})", "trim()", "trim({a})", "require({a})"],
    *["replace_values({a}, {{'a': 'x,y', '': None, '1': 'q\"'}})", "replace_all({a}, 'a', '\\n')"],
    *["set_field({a}, '')", "set_field({new}, 'x;,')", "default_values({{{a}: 'none'}})"],
    *["defaults_by({{{a}: {b}}})", "add_field({new}, lambda r: r[{a}])", "with_origin()"],
    *["add_field({a}, lambda r: r[{b}])", "add_field({a}, lambda r: str(r[{a}]).upper())"],
    *["add_field({new}, lambda r: len(r))", "add_field({a}, lambda r: repr(r[{a}])[1:-1])"],
    *["add_field({new}, lambda r: len(r[{a}]) / 3)", "add_step(lambda r: r | {{{a}: r[{b}]}})"],
    *["add_step(lambda r: r.update({{{a}: '!'}} if r[{b}] == 'a' else {{}}) or r)"],
    *["add_step(lambda r: r | {{{new}: 1}} if r[{a}] in ('a', '1') else r)"],
    *["add_step(lambda r: dict(reversed(r.items())))", "map_batches(lambda frame: frame)"],
    *["filter({{{a}: ['a', 'b', '1', '42', '']}})", "filter(lambda r: len(str(r[{a}])) % 3)"],
    *["filter(lambda r: r[{a}] != 'a')", "unique({a})", "sort({a})", "limit(250, halt=False)"],
    *["inject(lambda r: [r, dict(r)])", "rename_fields({{{a}: {b}, {b}: {a}}})"],
    *["rename_fields({{{a}: {new}}})", "remove_field({a})", "select(*{some})"] * 3,
]
#: These name the columns that they touch, so the others may be skipped or copied.
NARROW_STEPS = [s for s in STEPS if re.match(r"(?!add_step|sort|unique).*\{(a|some)\}", s)]
SINKS = [{}] * 20 + [{"separator": ";"}, {"separator": "\t"}, {"bom": True}]
SINKS += [{"spreadsheet_safe": True}]


def generate(rng):
    width, separator = rng.choice([1, 2, 3, 5, 9, 26, 30, 30, 45]), rng.choice(",,,,,;\t|")
    options = {"separator": separator, "quote": rng.choice(['"'] * 10 + ["'", None])}
    options |= {"escape": rng.choice([None] * 15 + ["\\"])}
    options |= {"ragged": rng.choice(["reject", "reject", "pad", "truncate"])}
    names = [f"c{n}" for n in range(width)]
    count = rng.choice([1, 3, 10, 10, 10, 30, 30, 30, 60, 300 if width > 5 else 1000])
    ends = rng.choice([["\n"]] * 5 + [["\r\n"]] * 3 + [["\r"], ["\n", "\r\n", "\r"]])
    tail = separator * (rng.random() < 0.05)
    cells = [rng.choice([NUMBERS[:3], NUMBERS, WORDS[:3], WORDS]) for _ in names]
    odd = rng.choice([0, 0.005, 0.02, 0.02, 0.06, 0.06, 0.2, 1])
    needless = rng.choice([0] * 8 + [0.002, 0.01, 0.2, 1])
    damaged = rng.choice([0, 0, 0, 0, 0, 0.5 / count, 0.3])
    joined = rng.choice([0, 0, 0, 1 / count, 0.1])

    def cell(pool):
        text = rng.choice(pool)
        if rng.random() < odd / 2:
            text = "".join(rng.choices(SIGNS, k=rng.randint(1, 4)))
        return written(text, rng.random() < needless, **options)

    def record():
        if rng.random() >= joined:
            return separator.join(map(cell, cells))
        again = (written(name, rng.random() < needless, **options) for name in names)
        return rng.choice(["", "\ufeff"]) + separator.join(again)

    lines = []
    for _ in range(count):
        line = (record() + tail + rng.choice(ends)).encode()
        while rng.random() < damaged:
            at, piece = rng.randint(0, len(line)), rng.choice([*DAMAGE, separator.encode()])
            line = line[:at] + piece + line[at + rng.randint(0, 2) :]
        lines.append(line)
    lines[-1] = lines[-1].rstrip(b"\r\n") if rng.random() < 0.2 else lines[-1]
    size = sum(map(len, lines))
    options["block_size"] = max(1, size // rng.choice([1, 2, 3, 7, 20]) + rng.randint(-9, 9))
    return {
        "header": rng.choice([""] * 5 + ["\ufeff"]) + separator.join(names) + tail + ends[0],
        "steps": list(some_steps(rng, names)),
        "lines": lines,
        "options": options,
        "sink": {"separator": separator} | rng.choice(SINKS),
        "handled": rng.random() < 0.5,
    }


def written(text, always, separator, quote, escape, ragged):
    text = text.replace(escape, escape * 2) if escape else text
    if not quote:
        return re.sub(f"[{separator}\r\n]", "", text)
    if always or re.search(f"[{separator}{quote}\r\n]", text):
        return quote + text.replace(quote, (escape or quote) + quote) + quote
    return text


def some_steps(rng, names):
    for number in range(rng.randint(0, 4)):
        form, new = rng.choice(rng.choice([NARROW_STEPS, NARROW_STEPS, STEPS])), f"new{number}"
        a, b = rng.choices(names, k=2)
        some = rng.sample(names, rng.randint(1, rng.choice([min(3, len(names)), len(names)])))
        step = form.format(a=repr(a), b=repr(b), new=repr(new), some=some)
        if form.startswith("select"):
            names = some
        elif form.startswith(("remove_field", "rename_fields({{{a}: {new}")):
            names = [name for name in names if name != a]
        names = names + [new] * ("{new}" in form and not form.startswith("add_step"))
        if not names:
            return
        if rng.random() < 0.1 and not form.startswith(("unique", "sort", "limit")):
            executor = "process" if rng.random() < 0.03 else "thread"
            step = f"spread(lambda p: p.{step}, workers=2, executor={executor!r})"
        yield step


def next_record(text, at, separator, quote, escape):
    """A character at a time: the cells (None if unclosed), the end, and whether csv must agree."""
    cells, regular = [], True

    def bare(at):
        cell = ""
        while at < len(text) and text[at] not in (separator, "\r", "\n"):
            at += text[at] == escape and at + 1 < len(text)
            cell, at = cell + text[at], at + 1
        return cell, at

    while True:
        start, cell = at, ""
        if text[at : at + 1] != quote:
            cell, at = bare(at)
        else:
            at += 1
            while at < len(text) and (text[at] != quote or text[at + 1 : at + 2] == quote):
                at += text[at] in (quote, escape)
                cell, at = cell + text[at : at + 1], at + 1
            at += 1
            misplaced = text[at : at + 1] not in (separator, "\r", "\n", "")
            if at > len(text) or (misplaced and re.search("[\r\n]", cell)):
                return None, line_end(text, start), False
            if misplaced:
                at, regular = bare(at)[1], False
                cell = text[start:at]
        cells.append(cell)
        if text[at : at + 1] != separator:
            return cells, line_end(text, at), regular and not (escape and text[at - 1] == escape)
        at += 1


def line_end(text, at):
    return re.compile("[^\r\n]*(\r\n|\r|\n|)").match(text, at).end()


def all_records(text, separator, quote, escape):
    at, line = 0, 1
    while at < len(text):
        cells, end, regular = next_record(text, at, separator, quote, escape)
        lines, raw = list(io.StringIO(text[at:end], newline="")), text[at:end].rstrip("\r\n")
        if regular and raw:
            signs = {"delimiter": separator, "quotechar": quote, "escapechar": escape}
            assert list(csv.reader(lines, **signs)) == [cells], "the reference differs from csv"
        yield line, cells, raw
        at, line = end, line + len(lines)


def repeats(header, cells, raw, room, separator, quote, escape):
    if quote and raw.startswith("\ufeff" + quote):
        cells = next_record(raw, 1, separator, quote, escape)[0] or cells
    own, extra = [cells[0].removeprefix("\ufeff"), *cells[1 : len(header)]], cells[len(header) :]
    return len(header) > 1 and own == header and len(cells) <= room and not "".join(extra).strip()


def expected(text, separator, quote, escape, ragged, block_size):
    """For each record, its line and either its row or the category of its rejection."""
    (_, header, _), *found = all_records(text, separator, quote, escape)
    sample = [cells for _, cells, _ in found if cells is None or "".join(cells).strip()][:99]
    sample, width = list(filter(None, sample)), len(header)
    sample = [cells for cells in sample if width < 2 or cells[1:] != header[1:]]
    room = width + (bool(sample) and all(cells[width : width + 1] == [""] for cells in sample))
    last = [cells[width - 1 : width] for cells in sample if not "".join(cells[width:]).strip()]
    width -= not header[-1] and not any("".join(cell).strip() for cell in last)
    names = [name or f"column_{width}" for name in header[:width]]
    signs = separator, quote, escape
    for line, cells, raw in found:
        if cells is None or re.search("[\udc80-\udcff]", raw):
            yield line, "INVALID_FORMAT"
        elif not raw or (raw.isspace() and len(cells) == 1 < width):
            continue
        elif not raw.strip(separator) or repeats(header[:width], cells, raw, room, *signs):
            yield line, "IGNORE_ROW"
        elif (len(cells) < width and ragged == "reject") or (
            (len(cells) > room or "".join(cells[width:]).strip()) and ragged != "truncate"
        ):
            yield line, "INVALID_FORMAT"
        else:
            yield line, dict(zip(names, cells + [None] * width, strict=False))


def saved(pipeline, sink, handled, **options):
    """The lines of the output, and what was rejected. A handler makes a run keep whole rows."""
    pipeline, rejected = pipeline.save(ff.sinks.Csv("out.csv", **sink)), []
    if handled:
        pipeline = pipeline.on_rejection("rejected.csv")
    try:
        stats = pipeline.go(max_errors=math.inf, **options)
    except ff.Error as error:
        return [type(error).__name__]
    if handled:
        with open("rejected.csv", newline="", encoding="utf-8") as file:
            rejected = [row | {"rejection_exception": ""} for row in csv.DictReader(file)]
    return [*Path("out.csv").read_bytes().split(b"\n"), *rejected, stats.read, stats.rejections]


def check(header, steps, lines, options, sink, handled):
    data = header.encode() + b"".join(lines)
    Path("in.csv").write_bytes(data)
    source = ff.csv("in.csv", skip=0, **options)
    rows, rejected, _ = outcome(source.with_origin(line="line").remove_field("source"))
    got = [(row.pop("line"), row) for row in rows]
    for row in rejected:
        got.append((row["rejection_line"], row["rejection_category"]))
    want = list(expected(data.decode("utf-8-sig", "surrogateescape"), **options))
    assert_same(sorted(got, key=lambda pair: pair[0]), want)

    pipeline = eval(".".join(["source", *steps]), {"source": source})
    fast = saved(pipeline, sink, handled)
    try:
        plain = saved(pipeline, sink, handled, debug=True)
    except TypeError, KeyError:  # debug=True lets a function's exception through
        return "only read"
    assert_same(fast, plain)
    return "refused" if len(plain) == 1 else "with unreadable records" if rejected else "clean"


if __name__ == "__main__":
    logging.disable()  # failed rows that no handler takes are logged
    sys.exit(fuzz(generate, check))
