"""Cells that no step reads are left unparsed, or copied, and nobody can tell."""

import math
import random
from pathlib import Path

import pytest

import fanfold as ff
from fanfold.sources import csv_block

WIDTH = 60
ODD = ["", " ", "é品", "a,b", 'say "x"', "two\nlines", "two\r\nlines", "x^", "\ufeff", "a;b", '"']
DAMAGE = [b",", b'"', b"\n", b"\r", b"\r\n", b"\xff", b"\x01", b'"x"', b",\x01\n", b""]
DAMAGE += [b"\n" + b"," * (WIDTH - 1) + b"\n"]


def spelt(cell):
    return '"' + cell.replace('"', '""') + '"' if set(cell) & set(',"\r\n') else cell


def write_table(rng):
    odd = rng.sample(range(WIDTH), rng.randint(0, 3))
    rows = [[f"c{n}" for n in range(WIDTH)]]
    for _ in range(rng.randint(1, 40)):
        rows.append([str(rng.randrange(4)) * 3 for _ in range(WIDTH)])
        for at in odd:
            rows[-1][at] = rng.choice(ODD) if rng.random() < 0.3 else rows[-1][at]
    end = rng.choice(["\n", "\r\n"])
    head, *lines = (",".join(map(spelt, row)) + end for row in rows)
    data = "".join(lines).encode()
    for _ in range(rng.choice([0, 0, 1, 2])):
        at = rng.choice([rng.randrange(len(data)), data.find(b"\n", rng.randrange(len(data)))])
        data = data[:at] + rng.choice(DAMAGE) + data[at + rng.randint(0, 1) :]
    Path("in.csv").write_bytes(head.encode() + data[: rng.choice([None, None, -len(end)])])
    return [f"c{n}" for n in odd]


def add_steps(p, rng, odd):
    def pick():
        return rng.choice([*odd, "c0", "c1", "c7", "c30", f"c{WIDTH - 1}"])

    a, b, text = pick(), pick(), rng.choice(ODD)
    steps = [
        lambda p: p.as_int(a),
        lambda p: p.trim(b),
        lambda p: p.filter({b: ["000", "111", text]}),
        lambda p: p.set_field(rng.choice([b, "new"]), text),
        lambda p: p.add_field("both", lambda row: f"{row[a]}{row[b]}"),
        lambda p: p.add_field("size", lambda row: len("".join(map(str, row.values())))),
        lambda p: p.add_field("third", lambda row: row["c7"][2].title()),
        lambda p: p.filter(lambda row: str(row["c30"]).isalnum()),
        lambda p: p.require(b),
    ]
    for step in rng.sample(steps, rng.randint(0, 3)):
        p = step(p)
    ends = [p, p, p.remove_field(a), p.select(a, b), p.group_by(a, last=ff.last(b), n=ff.count())]
    return rng.choice(ends)


def result(pipeline, **options):
    try:
        stats = pipeline.go(**options)
    except ff.RowError as error:
        return error.line, error.reason, error.row
    except ff.UsageError:
        return "text is matched against numbers"
    files = [path.read_bytes() for path in sorted(Path().glob("out*.csv"))]
    return files, stats.read, stats.rejections


@pytest.fixture
def taken(monkeypatch):
    """Whether each block that was offered was spared any work, and in which way."""
    seen, spared = [], csv_block.spared

    def spy(text, demand, fields):
        found = spared(text, demand, fields)
        seen.append(found and ("dropped" if demand.drops else "copied"))
        return found

    monkeypatch.setattr(csv_block, "spared", spy)
    return seen


def test_same_bytes_and_rejections_as_row_by_row(taken):
    for seed in range(150):
        rng = random.Random(seed)
        odd = write_table(rng)
        source = ff.csv("in.csv", separator=",", skip=0, block_size=rng.choice([700, 3000, 10**6]))
        p = add_steps(source, rng, odd).save("out.csv")
        p = p.on_rejection("out-rejected.csv") if rng.random() < 0.3 else p
        limit = rng.choice([None, math.inf, math.inf])
        assert result(p, max_errors=limit) == result(p, max_errors=limit, debug=True), seed
    assert min(taken.count(way) for way in ("dropped", "copied", None)) > 30


@pytest.mark.parametrize("executor", ["process", "thread"])
def test_in_workers(executor):
    rows = [[f"c{n}" for n in range(WIDTH)]]
    rows += [[str(n % 7), *(["a,\nb" if n % 9 else "c"]), *"x" * (WIDTH - 2)] for n in range(9000)]
    Path("in.csv").write_text("".join(",".join(map(spelt, row)) + "\n" for row in rows))

    def worker(p):
        return p.add_field(
            "part", lambda row: row["c0"].strip("0") or ff.reject("", "MISSING_DATA")
        )

    source = ff.csv("in.csv", block_size=200_000).spread(worker, workers=2, executor=executor)
    p = source.save("out.csv").on_rejection("out-rejected.csv")
    assert result(p) == result(p, debug=True)


@pytest.mark.parametrize("separator", ",;\t|-x ")
def test_any_separator_and_any_quoted_character(separator, taken):
    names = [f"c{n}" for n in range(WIDTH)]
    for code in [0, 1, 9, 10, 13, 32, 44, 45, 94, 124, 233]:
        rows = [names, *[["1"] * WIDTH] * 3, ["^", f'"a{chr(code)}b"', *"2" * (WIDTH - 2)]]
        Path("in.csv").write_bytes("".join(separator.join(row) + "\n" for row in rows).encode())
        source = ff.csv("in.csv", separator=separator, skip=0, block_size=10**6)
        p = source.set_field("n", 1).save(ff.sinks.Csv("out.csv", separator=separator))
        assert result(p) == result(p, debug=True), code
    assert "copied" in taken


@pytest.mark.parametrize("last", ["é品".encode(), b"\xff"])
@pytest.mark.parametrize("quoted", ['"a,b"', '"a""b"', '"a"",""b"'])
def test_bytes_that_are_no_text_where_a_stretch_is_cut(quoted, last):
    names = ",".join(f"c{n}" for n in range(WIDTH))
    row = ",".join([quoted, *["品品"] * (WIDTH - 1)]).encode()
    Path("in.csv").write_bytes(b"\n".join([names.encode(), row, row + last, row, b""]))
    source = ff.csv("in.csv", separator=",", skip=0, block_size=10**6)
    for name in "c1", "c3":
        p = source.trim(name).save("out.csv")
        assert result(p, max_errors=1) == result(p, max_errors=1, debug=True)


@pytest.mark.parametrize("kept", [["c0"], ["c3"], ["c2", "c7"], [f"c{n}" for n in range(8)]])
def test_small_tables_that_are_full_of_quotes(kept, taken):
    cells = ["1", "", '""', '"2"', '"a,b"', '"\n"', '"\r\n,"', '""""', '"a"",""b"', '"c3"']
    for seed in range(100):
        rng = random.Random(seed)
        rows = [rng.choices(cells, k=8) for _ in range(rng.randint(1, 4))]
        data = "".join(",".join(row) + rng.choice(["\n", "\r\n"]) for row in rows).encode()
        for _ in range(rng.choice([0, 1, 1, 2])):  # two may make up for each other
            at = rng.randrange(len(data))
            data = data[:at] + rng.choice(DAMAGE[:6] + [b""]) + data[at + rng.randint(0, 1) :]
        Path("in.csv").write_bytes(b"c0,c1,c2,c3,c4,c5,c6,c7\n" + data)
        source = ff.csv("in.csv", separator=",", skip=0, block_size=10**6)
        p = source.select(*kept).with_origin().save("out.csv")
        assert result(p, max_errors=math.inf) == result(p, max_errors=math.inf, debug=True), seed
    assert len(kept) == 8 or taken.count("dropped") > 20
