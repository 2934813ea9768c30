"""Parquet, read and written. pyarrow stands for other programs."""

import datetime as dt
import gc
import gzip
import io
import os
import re
import struct
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fanfold as ff
from tests.support import exactly, python, script


def test_parquet_keeps_values():
    row = {"s": "007", "i": 2**62, "f": 0.1, "b": True, "d": dt.date(2024, 3, 1), "x": b"\0"}
    row |= {"t": dt.datetime(2024, 3, 1, 2), "m": Decimal("1.50"), "n": {"k": [1, None]}}
    rows = [dict.fromkeys(row), row]
    ff.rows(rows, block_size=1).save("a.parquet").go()
    assert pq.read_table("a.parquet").to_pylist() == rows
    for file in ("a.parquet", io.BytesIO(Path("a.parquet").read_bytes())):
        assert exactly(ff.parquet(file).to_list()) == exactly(rows)
    assert ff.parquet("a.parquet", field_names=["I", "z"]).to_list()[1] == {"I": 2**62, "z": None}


def test_parquet_types_and_bytes_do_not_depend_on_blocks():
    rows = [
        {"a": 1, "d": dt.date(2024, 3, 1)},
        {"a": 2.5, "d": dt.datetime(2024, 3, 1, 2)},
        {"z": "x"},
    ]
    for size in (1, 9):
        ff.rows(iter(rows), block_size=size).save(f"{size}.parquet").go()
        with pytest.raises(ff.SinkError, match="line 2.*a: .*int64 and .*string"):
            ff.rows([{"a": 1}, {"a": "x"}], block_size=size).save("bad.parquet").go()
    assert Path("1.parquet").read_bytes() == Path("9.parquet").read_bytes()
    assert ff.read("1.parquet").head(1) == [{"a": 1.0, "d": dt.datetime(2024, 3, 1), "z": None}]


def test_large_parquet_through_workers():
    table = pa.table({"n": range(60_000), "s": ["é"] * 60_000})
    pq.write_table(table, "a.parquet", row_group_size=7000)
    ff.read("a.parquet").spread(lambda p: p, workers=2).save("b.parquet").go()
    assert pq.read_table("b.parquet").to_pydict() == table.to_pydict()


def test_nanoseconds_are_not_lost():
    pq.write_table(pa.table({"t": pa.array([0, 1], pa.timestamp("ns"))}), "a.parquet")
    times = [row["t"] for row in ff.read("a.parquet")]
    assert times == [dt.datetime(1970, 1, 1), "1970-01-01T00:00:00.000000001"]


@pytest.fixture(params=["python", "polars", "stream"])
def read(request, monkeypatch):
    """Reads a.parquet, in each way that a file can be read."""
    monkeypatch.setattr("fanfold.sources.parquet._MANY_CELLS", 10**9 * (request.param == "python"))

    def rows(**options):
        stream = io.BytesIO(Path("a.parquet").read_bytes())
        return ff.parquet(stream if request.param == "stream" else "a.parquet", **options).to_list()

    return rows


def test_nanoseconds_of_a_time_of_day(read):
    pq.write_table(pa.table({"t": pa.array([1000, None, 1], pa.time64("ns"))}), "a.parquet")
    assert [row["t"] for row in read()] == [dt.time(0, 0, 0, 1), None, "00:00:00.000000001"]


def _lists(array):
    return pa.ListArray.from_arrays(pa.array(range(len(array) + 1)), array)


def _structs(array):
    return pa.StructArray.from_arrays([array, pa.array(["x"] * len(array))], ["t", "s"])


def _maps(array):
    return pa.MapArray.from_arrays(pa.array(range(len(array) + 1)), ["k"] * len(array), array)


NESTINGS = [
    (lambda array: array, lambda value: value),
    (_lists, lambda value: [value]),
    (lambda array: _lists(array).cast(pa.large_list(array.type)), lambda value: [value]),
    (_structs, lambda value: {"t": value, "s": "x"}),
    (_maps, lambda value: {"k": value}),
    (lambda array: _maps(_lists(_structs(array))), lambda value: {"k": [{"t": value, "s": "x"}]}),
]
MICROSECOND = dt.datetime(1970, 1, 1, 0, 0, 0, 1)


@pytest.mark.parametrize(
    ("kind", "fine", "text", "whole", "int96"),
    [
        (pa.timestamp("ns"), -1, "1969-12-31T23:59:59.999999999", MICROSECOND, False),
        (pa.timestamp("ns"), -1, "1969-12-31T23:59:59.999999999", MICROSECOND, True),
        (pa.time64("ns"), 1, "00:00:00.000000001", MICROSECOND.time(), False),
        (pa.duration("ns"), 90 * 10**9 + 1, "PT90.000000001S", dt.timedelta(0, 0, 1), False),
        (pa.duration("ns"), -1, "-PT0.000000001S", dt.timedelta(0, 0, 1), False),
    ],
)
def test_nanoseconds_at_any_depth(read, kind, fine, text, whole, int96):
    times = pa.array([fine, None, 1000], kind)
    columns = [nest(times) for nest, _ in NESTINGS]
    columns = {str(n): pa.concat_arrays([pa.nulls(1, c.type), c]) for n, c in enumerate(columns)}
    options = {"use_deprecated_int96_timestamps": int96, "row_group_size": 3}
    pq.write_table(pa.table(columns), "a.parquet", **options)
    rows = [{str(n): nest(v) for n, (_, nest) in enumerate(NESTINGS)} for v in (text, None, whole)]
    assert exactly(read()) == exactly([dict.fromkeys(columns), *rows])


def test_nested_nanoseconds_keep_their_time_zone(read):
    times = pa.array([1001], pa.timestamp("ns", "Asia/Tokyo"))
    table = pa.table({"t": times, "in": pa.FixedSizeListArray.from_arrays(times, 1)})
    pq.write_table(table, "a.parquet")
    text = "1970-01-01T09:00:00.000001001+0900"
    assert read() == [{"t": text, "in": [text]}]


def test_timestamps_as_spark_and_hive_write_them(read):
    times = [dt.datetime(9999, 12, 31), None, dt.datetime(1, 1, 1), dt.datetime(1969, 1, 2, 3)]
    fine = pa.array([-1, 0, 1, None], pa.timestamp("ns"))
    inner = [[dt.datetime(2024, 3, 1)], [], None, [None]]
    table = pa.table({"t": times, "in": inner, "fine": fine})
    pq.write_table(table, "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    texts = ["1969-12-31T23:59:59.999999999", dt.datetime(1970, 1, 1)]
    texts += ["1970-01-01T00:00:00.000000001", None]
    rows = pa.table({"t": times, "in": inner}).to_pylist()
    rows = [row | {"fine": text} for row, text in zip(rows, texts, strict=True)]
    assert read() == rows


def test_timestamps_before_1970_as_an_old_arrow_wrote_them(read):
    times = [dt.datetime(1969, 12, 30, 23), dt.datetime(9999, 12, 31)]
    options = {"compression": "none", "write_statistics": False, "store_schema": False}
    pq.write_table(pa.table({"t": times}), "a.parquet", flavor="spark", **options)
    hour, epoch = 3600 * 10**9, 2_440_588
    sound, signed = (struct.pack("<qi", *at) for at in [(23 * hour, epoch - 2), (-hour, epoch - 1)])
    data = re.sub(rb"(?<=arrow version )\d\d", b"20", Path("a.parquet").read_bytes())
    Path("a.parquet").write_bytes(data := data.replace(sound, signed))
    assert signed in data and [row["t"] for row in read()] == times


@pytest.mark.parametrize("group", [7, 1000])
def test_repeated_texts_and_small_groups(read, group):
    texts = [["é" * 200, None, "", "short"][n % 4] for n in range(1000)]
    columns = {"t": texts, "none": pa.nulls(1000, pa.string()), "in": [[text] for text in texts]}
    table = pa.table(columns | {"kind": pa.array(texts).dictionary_encode(), "n": range(1000)})
    pq.write_table(table, "a.parquet", row_group_size=group)
    assert read() == table.to_pylist()
    lines = ff.parquet("a.parquet").with_origin(line="line")
    assert [row["line"] for row in lines] == list(range(1, 1001))


def test_field_names_take_just_their_columns(read):
    pq.write_table(pa.table({"a": [{"b": 1}], "a.b": [2], "c": [3]}), "a.parquet")
    assert read(field_names=["a.b", "c"]) == [{"a.b": 2, "c": 3}]
    assert read(field_names=["z"]) == [{"z": None}]


@pytest.mark.parametrize("nested", [False, True])
def test_a_small_file_of_much_repeated_text_is_not_held_whole(nested):
    count = 20_000  # 2 GB
    texts = pa.DictionaryArray.from_arrays(pa.array([0] * count), ["x" * 100_000])
    column = pa.ListArray.from_arrays(pa.array(range(count + 1)), texts) if nested else texts
    pq.write_table(pa.table({"t": column}), "a.parquet", store_schema=False)
    job = """
    ff.parquet("a.parquet").head(1)
    print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
    """
    if not os.path.exists("/proc/self/status"):
        pytest.skip("needs /proc")
    assert int(python(script(job)).stdout) < 1 << 20  # KiB


def test_a_row_past_the_limit(monkeypatch):
    monkeypatch.setattr("fanfold.sources.parquet._LONGEST_ROW", 1000)
    pq.write_table(pa.table({"t": ["x" * 2000]}), "a.parquet")
    with pytest.raises(ff.SourceError, match="A row of a.parquet expands .* past the limit"):
        ff.read("a.parquet").go()


@pytest.mark.parametrize("in_place", [False, True])
def test_a_file_that_is_replaced_during_the_run(in_place, monkeypatch):
    monkeypatch.setattr("fanfold.engine.pace.LARGEST", 1000)
    for name, value in [("a.parquet", 1), ("b.parquet", 2)]:
        pq.write_table(pa.table({"n": [value] * 3000}), name, row_group_size=100)
    os.utime("a.parquet", (0, 0))
    seen = set()

    def replace(row):
        if not seen and in_place:
            Path("a.parquet").write_bytes(Path("b.parquet").read_bytes())
        elif not seen:
            os.replace("b.parquet", "a.parquet")
        seen.add(row["n"])

    with pytest.raises(ff.SourceError, match="a.parquet changed while it was being read"):
        ff.read("a.parquet").save(replace).go()
    assert seen == {1}


@pytest.fixture
def early(monkeypatch):
    """The sink starts to write after its first batch, in groups of three rows."""
    monkeypatch.setattr("fanfold.sinks.parquet._SAMPLE", 0)
    monkeypatch.setattr("fanfold.sinks.parquet._GROUP_ROWS", 3)


@pytest.mark.parametrize("name", ["a.parquet", "a.parquet.gz"])
@pytest.mark.parametrize(
    ("first", "late"),
    [
        (1, 2),
        (None, 1),
        (None, "text"),
        (1, 2.5),
        (1, Decimal("0.5")),
        (Decimal("1.5"), Decimal("0.25")),
        (dt.date(2024, 3, 1), dt.datetime(2024, 3, 1, 2)),
        ([], [1]),
        ({}, {"k": 1}),
        ({"k": [1]}, {"k": [0.5], "new": True}),
    ],
)
@pytest.mark.parametrize("key", ["a", "new"])
def test_a_late_change_of_schema_gives_the_same_file(early, name, first, late, key):
    fixed = {"s": "x", "l": [1], "z": dt.datetime(2024, 3, 1, tzinfo=dt.UTC), "d": dt.timedelta(1)}
    rows = [{"a": first} | fixed] * 8 + [{"a": late}, {key: late}] + [{"a": first} | fixed] * 4
    ff.rows(iter(rows), block_size=2).save(name).go()
    ff.rows(rows).save(ff.sinks.Parquet(whole := io.BytesIO())).go()  # a stream waits for all
    data = Path(name).read_bytes()
    assert (gzip.decompress(data) if name.endswith("gz") else data) == whole.getvalue()
    assert pq.read_table(whole).num_rows == 14 and os.listdir() == [name]


@pytest.mark.filterwarnings("error")
def test_a_failure_after_the_first_groups_leaves_the_old_file(early):
    Path("a.parquet").write_text("old")
    for late, words in [("x", "line 9.*int64 and .*string"), (0.5, "a.parquet, line 5")]:
        rows = [{"a": a} for a in (1, 2, 3, 4, 2**60 + 1, 6, 7, 8, late)]
        with pytest.raises(ff.SinkError, match=words):
            ff.rows(iter(rows), block_size=2).save("a.parquet").go()
    gc.collect()
    assert os.listdir() == ["a.parquet"] and Path("a.parquet").read_text() == "old"


def test_a_dict_that_never_has_a_key(early):
    with pytest.raises(ff.SinkError, match="tags holds a dict that is empty in every row"):
        ff.rows([{"tags": {}}]).save("a.parquet").go()


def test_row_groups_end_by_their_rows_or_text_at_any_block_size(early, monkeypatch):
    monkeypatch.setattr("fanfold.sinks.parquet._GROUP_BYTES", 100)
    monkeypatch.setattr("fanfold.sinks.parquet._TABLES", 2)
    rows = [{"t": "x" * length} for length in (1, 1, 1, 60, 60, 500, 1, 1)]
    for size in (1, 2, 9):
        ff.rows(iter(rows), block_size=size).save(f"{size}.parquet").go()
    assert len({path.read_bytes() for path in Path().iterdir()}) == 1
    file = pq.ParquetFile("1.parquet")
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    assert [group.num_rows for group in groups] == [3, 1, 1, 1, 2]
