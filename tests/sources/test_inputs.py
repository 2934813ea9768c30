"""Where a text source's bytes come from."""

import bz2
import gzip
import io
import lzma
import os
import subprocess
import sys
import threading
import time
from compression import zstd
from pathlib import Path

import pytest

import fanfold as ff

PACKERS = {"gz": gzip, "bz2": bz2, "xz": lzma, "zst": zstd}
TEXTS = {
    "csv": (b"n\n", b"%d\n", b""),
    "jsonl": (b"", b'{"n": "%d"}\n', b""),
    "json": (b'[{"n": "0"}', b',\n{"n": "%d"}', b"]"),
}


def text(kind, count):
    head, line, tail = TEXTS[kind]
    return head + b"".join(line % n for n in range(kind == "json", count)) + tail


def numbers(count):
    return [{"n": str(n)} for n in range(count)]


def test_a_glob_is_sorted_and_matches_columns_by_name():
    Path("b.csv").write_text("Name;id;age\nBo;2;9\n")
    Path("a.csv").write_text("id,name\n1,Ann\n")
    Path("c.csv").write_text("")
    ff.read("*.csv").with_origin(source="from").save("all.tsv").go()
    ff.read("*.csv").save("all.txt").go()
    assert Path("all.txt").read_text() == "id,name,age\n1,Ann,\n2,Bo,9\n"
    assert [row["from"] for row in ff.read("all.tsv")] == ["a.csv", "b.csv"]


def test_a_name_with_glob_signs_is_read_as_it_stands():
    Path("a[1].csv").write_bytes(text("csv", 2))
    assert ff.read("a[1].csv").to_list() == ff.read({"file": "a[1].csv"}).to_list() == numbers(2)


@pytest.mark.parametrize(
    ("path", "words"),
    [("order.csv", "Did you mean 'orders.csv'"), ("x*.csv", "No file matches"), (".", "folder")],
)
def test_a_missing_file_opens_no_sink(path, words):
    Path("orders.csv").touch()
    with pytest.raises(ff.SourceError, match=words):
        ff.csv(path).save("out/new.csv").go()
    assert os.listdir() == ["orders.csv"]


@pytest.mark.parametrize("kind", TEXTS)
def test_an_open_file_is_read_from_where_it_stands_and_stays_open(kind):
    file = io.BytesIO(b"junk" + text(kind, 3))
    file.seek(4)
    pipeline = ff.read(file, format=kind)
    assert pipeline.to_list() == pipeline.to_list() == numbers(3)
    assert not file.closed


def test_a_text_file_is_refused():
    with pytest.raises(ff.UsageError, match="binary"):
        ff.csv(io.StringIO("a\n"))


def test_a_handle_opens_when_it_is_read():
    class Handle:
        def open(self):
            return io.BytesIO(text("jsonl", 2))

    assert ff.read({"file": Handle(), "filename": "a.JSONL"}).to_list() == numbers(2)


def test_standard_input_may_be_compressed():
    command = [sys.executable, "-m", "fanfold", "run", "-"]
    done = subprocess.run(command, input=gzip.compress(text("csv", 3)), capture_output=True)
    assert done.stdout == text("csv", 3)


@pytest.mark.parametrize("kind", TEXTS)
def test_a_slow_pipe_gives_its_rows_before_it_ends(kind):
    reader, writer = os.pipe()
    tail = TEXTS[kind][2]
    os.write(writer, text(kind, 2).removesuffix(tail))
    seen, waited = threading.Event(), []

    def end():
        waited.append(seen.wait(10))
        os.write(writer, tail)
        os.close(writer)

    threading.Thread(target=end).start()
    with open(reader, "rb") as file:
        for row in ff.read(file, format=kind):
            if row["n"] == "1":
                seen.set()
    assert waited == [True]


@pytest.mark.parametrize("kind", TEXTS)
@pytest.mark.parametrize("packer", PACKERS)
class TestCompression:
    def test_every_member_is_read(self, packer, kind):
        data, pack = text(kind, 50), PACKERS[packer].compress
        path = Path(f"a.{kind}.{packer}".upper())
        path.write_bytes(pack(data[:70]) + pack(data[70:]))
        assert ff.read(path).to_list() == numbers(50)

    def test_a_sink_compresses(self, packer, kind):
        ff.rows(numbers(50)).save(f"a.{kind}.{packer}", f"a.{kind}").go()
        packed = Path(f"a.{kind}.{packer}").read_bytes()
        assert PACKERS[packer].decompress(packed) == Path(f"a.{kind}").read_bytes()

    @pytest.mark.parametrize("keep", [0, 3, 200, -1])
    def test_a_truncated_file_leaves_the_old_output(self, packer, kind, keep):
        path = Path(f"a.{kind}.{packer}")
        path.write_bytes(PACKERS[packer].compress(text(kind, 2000))[:keep])
        Path("out.csv").write_text("old")
        with pytest.raises(ff.SourceError, match="cut short"):
            ff.read(path).save("out.csv").go()
        assert Path("out.csv").read_text() == "old"


@pytest.mark.parametrize(
    ("read", "head", "line"), [(ff.jsonl, b"", b"{}\n"), (ff.csv, b"a,b\n", b"1,2\n")]
)
def test_rows_that_a_first_look_has_read_wait_for_no_more(read, head, line):
    class Slow:
        reads = 0

        def read(self, size):
            self.reads += 1
            time.sleep(0.3 * (self.reads == 2))
            return {1: head + line, 2: line}.get(self.reads, b"")

    file, seen = Slow(), []
    read(file, block_size=1000).save(lambda row: seen.append(file.reads)).go(debug=True)
    assert len(seen) == 2
    assert seen[0] <= 2
