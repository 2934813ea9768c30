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


@pytest.mark.parametrize("change", [os.remove, lambda path: os.truncate(path, 900)])
def test_a_file_that_a_worker_lacks_or_sees_otherwise(share, change):
    Path("a.csv").write_text("p,q\n" + "1,2\n" * 500)
    share()

    class Changing(ff.Sink):
        def open(self):
            change("a.csv")

        def write(self, row):
            pass

    with pytest.raises(ff.SourceError, match="Every node must have it"):
        ff.csv("a.csv").save(Changing()).go()
