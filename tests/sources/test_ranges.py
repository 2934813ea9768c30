"""Byte ranges that workers read give the rows, lines and rejections of reading straight through."""

import gzip
import os
import pickle
import random
from pathlib import Path

import pytest

import fanfold as ff
from fanfold.sources import csv, ranges, stream
from tests.support import outcome

CELLS = ["a", "", "é", '"x,y"', '"two\nlines"', '"a""b"', '"\r\n,"', '"\n1,2\n3,4\n"', '",\n"']
BROKEN = ['5" nail', '"open', '"Exit" lamp', "\ufeff", "BZh91AY&SY", "x,extra", '""""']


class Here:
    """Stands for a cluster, so that thousands of cuts cost little. Every seventh job is lost."""

    count, shared_storage, calls = 3, True, 0

    def call(self, job):
        self.calls += 1
        result = pickle.loads(pickle.dumps(job))() if self.calls % 7 else None
        return lambda: result


@pytest.fixture
def share(monkeypatch):
    def share():
        here = Here()
        for module in (csv, ranges):
            monkeypatch.setattr(module, "outposts", lambda context: here)
        monkeypatch.setattr(ranges, "_GRAIN", 32)
        monkeypatch.setattr(stream, "_LEAST", 128)
        monkeypatch.setattr("fanfold.sources.csv_layout._SAMPLE_BYTES", 128)
        return here

    return share


def read(pattern="*.csv*", **options):
    return outcome(ff.csv(pattern, separator=",", **options).with_origin(line="line"))[:2]


@pytest.mark.parametrize("seed", range(40))
def test_ranges_read_as_the_whole_file_does(share, seed):
    draw = random.Random(seed)
    for name in ("a.csv", "b.csv"):
        ends = draw.choice([["\n"], ["\r\n"], ["\r"], ["\n", "\r\n", "\r", "\n\n"]])
        cells = CELLS + BROKEN * (seed % 2)
        rows = [",".join(draw.choices(cells, k=2)) + draw.choice(ends) for _ in range(150)]
        head = draw.choice(["", "\ufeff"]) + draw.choice(["", "sep=,\r\n", "\n\n"])
        text = head + draw.choice(["p,q", '"p\nr",q']) + ends[0] + "1,2\n" * 9 + "".join(rows)
        Path(name).write_bytes(text[: draw.choice([None, -1])].encode())
    options = {"block_size": draw.choice([None, 1, 100])}
    want, here = read(**options), share()
    assert read(**options) == want
    assert here.calls > 8


def test_what_cant_be_cut_by_offset_is_read_straight_through(share):
    text = "p,q\n" + "é,2\n" * 500
    Path("a.csv.gz").write_bytes(gzip.compress(text.encode(), 0))
    Path("b.csv").write_bytes(text.encode("utf-16"))
    here = share()
    assert len(read("a.csv.gz")[0]) == len(read("b.csv", encoding="utf-16")[0]) == 500
    assert not here.calls


class Changing(ff.Sink):
    """Acts once the source has been opened."""

    def __init__(self, change):
        self.open = change

    def write(self, row):
        pass


@pytest.mark.parametrize("change", [os.remove, lambda path: os.truncate(path, 900)])
def test_a_file_that_a_worker_lacks_or_sees_otherwise(share, change):
    Path("a.csv").write_text("p,q\n" + "1,2\n" * 500)
    share()
    with pytest.raises(ff.SourceError, match="Every node must have it"):
        ff.csv("a.csv").save(Changing(lambda: change("a.csv"))).go()


def test_a_file_that_grows_before_its_turn_is_read_whole(share, monkeypatch):
    for name in ("a.csv", "b.csv"):
        Path(name).write_text("p,q\n" + "1,2\n" * 500 + "3,4")
    share()
    read_layout = csv.read_layout

    def growing(stream, hints):
        if stream.name == "a.csv":
            Path("b.csv").write_text("p,q\n" + "1,2\n" * 500 + "3,45\n6,7\n")
        return read_layout(stream, hints)

    monkeypatch.setattr(csv, "read_layout", growing)
    assert ff.csv("*.csv").to_list()[-2:] == [{"p": "3", "q": "45"}, {"p": "6", "q": "7"}]


@pytest.mark.parametrize("name", ["a.csv", "*.csv"])
def test_an_object_that_changes_or_that_a_worker_cant_read(share, s3, monkeypatch, name):
    def put(value):
        ff.rows([{"p": value, "q": 2}] * 100).save(f"{s3}/a.csv").go()

    def refuse(*_, **__):
        raise PermissionError("Access Denied")

    put(1)
    monkeypatch.setattr(share(), "shared_storage", None)
    source = ff.csv(f"{s3}/{name}")
    assert len(source.to_list()) == 100
    with pytest.raises(ff.SourceError, match="changed while it was being read"):
        source.save(Changing(lambda: put(3))).go()  # the size stays
    deny = lambda: monkeypatch.setattr("s3fs.S3FileSystem._call_s3", refuse)  # noqa: E731
    with pytest.raises(ff.SourceError, match="Access Denied.*every node needs.*credentials"):
        source.save(Changing(deny)).go()


def test_only_the_start_of_an_object_is_fetched_for_its_header(share, s3, monkeypatch):
    import s3fs

    ff.rows([{"p": 1, "q": 2}] * 50_000).save(f"{s3}/a.csv").go()
    share()
    monkeypatch.setattr(ranges, "_GRAIN", 1000)
    sizes, call = [], s3fs.S3FileSystem._call_s3

    async def counted(self, method, *arguments, **options):
        answer = await call(self, method, *arguments, **options)
        sizes.append(answer["ContentLength"] if method == "get_object" else 0)
        return answer

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", counted)
    s3fs.S3FileSystem.clear_instance_cache()
    with pytest.raises(ff.ColumnError):
        ff.csv(f"{s3}/a.csv").as_int("absent").go()
    assert 0 < sum(sizes) < 10_000
