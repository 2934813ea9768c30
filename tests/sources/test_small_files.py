"""Small files are parsed together, and each still reads as it does alone."""

import shutil
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import fanfold as ff
from tests.support import outcome

RECORDS = {
    ".csv": [b"1,x\n"] * 6
    + [b'2,"a\nb"\n', b"3,y\r\n", b"4,z\r", b"5,", b"6\n", b",\n", b"\n", b'7,"open\n', b'end"\n']
    + [b"8,\xff\n", b"9,\\", b'"\n'],
    ".jsonl": [b'{"a":"1","b":"x"}\n'] * 6
    + [b'{"a":"2","b":null}', b'{"b":1}\r\n', b"\n", b'{"a":\n', b'"3"}\n', b"\xff\n", b"4\r"],
}
HEADERS = {".csv": [b"a,b\n", b"a,b\n", b"a,b\n", b"b,a\n"], ".jsonl": [b""]}


def account(pipeline, **options):
    """Each row's and each rejection's place and content."""
    rows, rejections, stats = outcome(pipeline.with_origin(source="file", line="line"), **options)
    return rows, [{k: v for k, v in r.items() if k != "rejection_step"} for r in rejections], stats


@pytest.mark.parametrize("suffix", RECORDS)
@given(data=st.data(), block_size=st.sampled_from([None, 20, 10_000]))
def test_each_file_reads_as_it_does_alone(suffix, data, block_size):
    shutil.rmtree("in", ignore_errors=True)
    Path("in").mkdir()
    body = st.lists(st.sampled_from(RECORDS[suffix]), max_size=4).map(b"".join)
    files = st.lists(st.tuples(st.sampled_from(HEADERS[suffix]), body), min_size=2, max_size=5)
    options = {"block_size": block_size}
    if suffix == ".csv":
        options |= {"separator": ",", "skip": 0, "escape": data.draw(st.sampled_from([None, "\\"]))}
    rows, rejections = [], []
    for number, parts in enumerate(data.draw(files)):
        (path := Path(f"in/{number}{suffix}")).write_bytes(b"".join(parts))
        alone = account(ff.read(path, **options), debug=True)
        rows += alone[0]
        rejections += alone[1]
    for pipeline in (ff.read(f"in/*{suffix}", **options), ff.read("in", **options)):
        assert account(pipeline)[:2] == (rows, rejections)


@pytest.fixture
def many():
    """Enough for Polars. File 30 has a cell of two lines, and a short row."""
    Path("in").mkdir()
    with zipfile.ZipFile("in.zip", "w") as archive:
        for number in range(60):
            lines = [f"{number},{n},{'x' * 2000}\n" for n in range(10)]
            lines[:2] = ['30,0,"a\nb"\n', "30\n"] if number == 30 else lines[:2]
            Path(f"in/{number:02}.csv").write_text("".join(["part,n,text\n", *lines]))
            archive.write(f"in/{number:02}.csv")


@pytest.mark.parametrize("source", ["in/*.csv", "in", "in.zip"])
@pytest.mark.parametrize("spread", [False, True])
def test_many_files_keep_their_places_and_counts(many, source, spread):
    def steps(p):
        return p.as_int("n").filter(lambda row: row["n"] != 3)

    pipeline = ff.read(source)
    pipeline = pipeline.spread(steps, workers=2) if spread else steps(pipeline)
    for limited in (pipeline, pipeline.limit(500)):
        fast, plain = account(limited), account(limited, debug=True)
        assert fast[:2] == plain[:2]
        assert (fast[2].read, fast[2].rejections) == (plain[2].read, plain[2].rejections)


def test_rows_go_on_before_a_later_files_error():
    for name, content in {"a.jsonl": b'{"a":1}\n', "b.jsonl.gz": b"\x1f\x8b" + bytes(20)}.items():
        Path(name).write_bytes(content)
    assert ff.jsonl(["a.jsonl", "b.jsonl.gz"]).limit(1).to_list() == [{"a": 1}]
    with pytest.raises(ff.SourceError, match="damaged"):
        ff.jsonl(["a.jsonl", "b.jsonl.gz"]).to_list()


def test_each_files_title_is_noted():
    for name in "ab":
        Path(f"{name}.csv").write_text(f"Report {name}\n\nid,qty\n1,2\n")
    for source in ("*.csv", "."):
        assert [note[:5] for note in ff.read(source).go().notes] == ["a.csv", "b.csv"]
