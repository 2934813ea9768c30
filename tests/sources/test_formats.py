"""JSON's options, archives, `through=`, a file for each value, and added formats."""

import gzip
import io
import json
import os
import shutil
import sys
import tarfile
import tomllib
import zipfile
from pathlib import Path

import py7zr
import pytest

import fanfold as ff
from tests.support import ROOT, outcome

TABLE = [{"id": 1, "name": "Ann"}, {"id": 2, "name": "Bo"}]
ARRAYS = [["id", "name"], [1, "Ann"], [2, "Bo"]]


def source(*documents):
    return io.BytesIO("\n".join(map(json.dumps, documents)).encode())


@pytest.mark.parametrize("read", [ff.json, ff.jsonl])
@pytest.mark.parametrize("records", [TABLE, ARRAYS])
def test_a_path_into_json(read, records):
    document = {"before": [{"a": "]"}], "data": [0, {"items": records}], "after": 1}
    assert read(source(document), "data.1.items").to_list() == TABLE
    rooted = read(source(document), ["data", 1, "items"], include_root=True).to_list()
    assert rooted == [row | {"_root": document} for row in TABLE]
    with pytest.raises(ff.Error, match="Did you mean 'data'"):
        read(source(document), "date").go()


@pytest.mark.parametrize("block_size", [1, None])
def test_arrays_of_arrays(block_size):
    for read, file in [(ff.json, source([*ARRAYS, [3]])), (ff.jsonl, source(*ARRAYS, [3]))]:
        rows, [bad], _ = outcome(read(file, block_size=block_size))
        assert (rows, bad["rejection_raw"]) == (TABLE, "[3]")
    assert bad["rejection_line"] == 4
    assert ff.json(source([[1, 2]]), header=False, field_names=["a"]).to_list() == [{"a": 1}]
    with pytest.raises(ff.SourceError, match="header=False"):
        ff.json(source([[1, 2]])).go()


@pytest.mark.parametrize("indent", [None, 1])
def test_a_long_array_reads_the_same_at_any_block_size(indent):
    odd = [
        7,
        {"n": [{"n": 1}, {"n": '},{"n"'}]},
        {"n": float("inf")},
        {"n": 2**70},
        {"n": "\ud800"},
    ]
    items = [odd[n // 40] if n % 40 == 39 else {"n": n, "s": "é"} for n in range(200)]
    data = json.dumps(items, indent=indent).encode()
    data = data if indent else data.replace(b"}, {", b"},\n{")
    reads = (ff.json(io.BytesIO(data), block_size=size) for size in (1, 300, None))
    one, *others = (outcome(read.with_origin(line="line"))[:2] for read in reads)
    assert [row["n"] for row in one[0]] == [item["n"] for item in items if item != 7]
    assert others == [one, one]


def test_a_json_schema():
    schema = {"properties": {"id": {"maximum": 1}}}
    rows, [bad], _ = outcome(ff.jsonl(source(*TABLE), schema=schema))
    assert rows == TABLE[:1] and "id breaks the schema" in bad["rejection_reason"]
    with pytest.raises(ff.UsageError, match="schema="):
        ff.json("a.json", schema={"type": 7})


@pytest.mark.parametrize("name", ["a.jsonl.gz", "a.json.gz", "a.csv.gz"])
def test_a_program_may_print_nothing_of_a_compressed_file(name):
    Path(name).write_bytes(gzip.compress(b'{"a": 1}\n'))
    assert ff.read(name, through=["sed", "d"]).to_list() == []
    Path(name).write_bytes(b"")
    with pytest.raises(ff.SourceError, match="cut short"):
        ff.read(name, through=["sed", "d"]).go()


def test_through():
    Path("a.csv.gz").write_bytes(gzip.compress(b"a\nx\n"))
    assert ff.read("a.csv.gz", through=["tr", "x", ";"], separator=",").to_list() == [{"a": ";"}]
    with pytest.raises(ff.SourceError, match="(?s)status 3.*no good"):
        ff.csv("a.csv.gz", through=["sh", "-c", "cat; echo no good >&2; exit 3"]).go()
    Path("a.csv.gz").write_bytes(gzip.compress(b"a\nx\n")[:-3])
    with pytest.raises(ff.SourceError, match="cut short"):
        ff.csv("a.csv.gz", through=["cat"]).go()


def packed(name, password=None):
    files = {"in/a.csv": b"n\n1\n", "empty.csv": b"", "b.CSV": b"n\nx\n", "__MACOSX/._a.csv": b"?"}
    if name.endswith("parquet"):
        ff.rows(TABLE).save(name).go()
    elif name.endswith("zip"):
        with zipfile.ZipFile(name, "w") as archive:
            for path, data in files.items():
                archive.writestr(path, data)
    elif name.endswith("7z"):
        with py7zr.SevenZipFile(name, "w", password=password) as archive:
            for path, data in files.items():
                archive.writestr(data, path)
    else:
        with tarfile.open(name, "w:gz" if name.endswith("gz") else "w") as archive:
            for path, data in files.items():
                info = tarfile.TarInfo(path)
                info.size = len(data)
                archive.addfile(info, io.BytesIO(data))
    return Path(name)


@pytest.mark.parametrize("small", [0, 100])
@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.tar.gz", "a.7z"])
def test_archives(name, small, monkeypatch):
    monkeypatch.setattr("fanfold.sources.archive._SMALL", small)
    rows, [bad], _ = outcome(ff.read(packed(name)).as_int("n"))
    assert (rows, bad["rejection_source"]) == ([{"n": 1}], f"{name}/b.CSV")
    [row] = ff.archive(io.BytesIO(Path(name).read_bytes()), "a.*")
    assert (row["filename"], row["size"], os.listdir()) == ("a.csv", 4, [name])
    with pytest.raises(ff.SourceError, match="past the limit.*max_size="):
        ff.archive(name, max_size=5).go()


@pytest.mark.parametrize(
    ("name", "keep"),
    [
        ("a.zip", -9),
        ("a.tar", 1024),
        ("a.tar", 1100),
        ("a.tgz", -3),
        ("a.7z", -9),
        ("a.parquet", -9),
    ],
)
def test_a_truncated_file_leaves_the_old_output(name, keep):
    Path(name).write_bytes(packed(name).read_bytes()[:keep])
    Path("out.csv").write_text("old")
    with pytest.raises(ff.SourceError, match="cut short"):
        ff.read(name).save("out.csv").go()
    assert Path("out.csv").read_text() == "old"


def test_an_archive_with_a_password():
    assert ff.read(packed("a.7z", "sesame"), password="sesame").head(1) == [{"n": "1"}]
    for password, words in [(None, "password="), ("barley", "is wrong")]:
        with pytest.raises(ff.SourceError, match=words):
            ff.archive("a.7z", password=password).go()


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_file_for_each_value(kind, monkeypatch):
    monkeypatch.setattr("fanfold.sinks.split._OPEN", 2)
    monkeypatch.setattr("fanfold.sinks.split._MEMORY", 2000)
    keys = ["US", "../up", "/etc", "", "..", "{worker}", "a", "b", "c", "d", "e"]
    rows = [{"k": keys[n % len(keys)], "n": str(n)} for n in range(40)]
    stats = ff.rows(rows, block_size=7).save(f"out/{{k}}/all.{kind}").go()
    assert os.listdir() == ["out"] and len(os.listdir("out")) == len(keys)
    for key, result in zip(keys, stats.results, strict=True):
        assert ff.read(result).to_list() == [row for row in rows if row["k"] == key]


def test_a_failed_split_leaves_nothing():
    with pytest.raises(ff.SinkError, match="too long"):
        ff.rows([{"k": "a"}, {"k": "x" * 300}]).save(ff.sinks.Csv("out/{k}.csv")).go()
    with pytest.raises(ff.ColumnError, match="'key'"):
        ff.rows(iter([{"k": 1}])).save("out/{key}.csv").go()
    assert os.listdir() == []


def test_formats_from_another_package(monkeypatch):
    example = ROOT / "examples/markdown_sink"
    project = tomllib.loads((example / "pyproject.toml").read_text())["project"]
    sink = project["entry-points"]["fanfold.sinks"]["md"]
    Path("site/added-1.dist-info").mkdir(parents=True)
    Path("site/added-1.dist-info/METADATA").write_text("Name: added\n")
    Path("site/added-1.dist-info/entry_points.txt").write_text(
        f"[fanfold.sinks]\nmd = {sink}\n[fanfold.sources]\nwords = added_words:read\n"
    )
    Path("site/added_words.py").write_text("def read(path):\n    yield {'w': open(path).read()}\n")
    shutil.copy(example / "fanfold_markdown.py", "site")
    monkeypatch.syspath_prepend(os.path.abspath("site"))
    Path("a.words").write_text("a|b")
    ff.read("a.words").save("out.MD").go()
    assert Path("out.MD").read_text() == "| w |\n|---|\n| a\\|b |\n"


def test_a_missing_extra_gives_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(ff.UsageError, match=r"fanfold\[parquet\].*pip install "):
        ff.rows(TABLE).save("a.parquet").go()


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz"])
def test_a_hard_link_in_a_tar_is_a_copy(name):
    Path("a.csv").write_text("n\n1\n")
    os.link("a.csv", "b.csv")
    Path("c.csv").write_text("n\n2\n")
    with tarfile.open(name, "w:gz" if name.endswith("gz") else "w") as archive:
        for each in ("a.csv", "b.csv", "c.csv"):
            archive.add(each)
    assert [row["n"] for row in ff.read(name)] == ["1", "1", "2"]


@pytest.mark.parametrize("how", ["joined", "zeroed"])
def test_no_member_is_lost_behind_a_tars_end_mark(how):
    data = packed("a.tar").read_bytes()
    hidden = data * 2 if how == "joined" else data[:1024] + bytes(512) + data[1536:]
    Path("a.tar").write_bytes(hidden)
    with pytest.raises(ff.SourceError, match="more after its end mark"):
        ff.archive("a.tar").go()


def test_a_zip_that_holds_more_than_it_declares():
    with zipfile.ZipFile("a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", "n\n1\n")
        archive.getinfo("a.csv").file_size = 0
    with pytest.raises(ff.SourceError, match="damaged"):
        ff.archive("a.zip").go()


def test_a_wrong_password_that_zips_quick_check_lets_through():
    data = bytes.fromhex(  # by: zip -X -P sesame
        "504b03040a0009000000c332265e5634a2d1100000000400000005000000612e63737619535d78b53c566015"
        "bcff44a8d3735a504b07085634a2d11000000004000000504b01021e030a0009000000c332265e5634a2d110"
        "00000004000000050000000000000001000000a48100000000612e637376504b050600000000010001003300"
        "0000430000000000"
    )
    assert ff.archive(io.BytesIO(data), password="sesame").exchange(ff.read).head() == [{"n": "1"}]
    for number in range(600):  # one in 256 gets as far as the checksum
        with pytest.raises(ff.SourceError, match="password .* is wrong"):
            ff.archive(io.BytesIO(data), password=str(number)).go()
