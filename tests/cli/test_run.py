"""`fanfold run`: in this process where that shows the same, and as a process where it doesn't."""

import csv
import gzip
import io
import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import fanfold as ff
from fanfold.cli import main

ORDERS = "id,Qty,price,unit name\na,3,1.50,box\nb,1,2.25,bag\nc,10,0.10,box\n"
ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "fanfold", "run"]


@pytest.fixture(autouse=True)
def _orders(_own_folder, monkeypatch):
    Path("in.csv").write_text(ORDERS)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


@pytest.fixture
def run(capfd):
    """Gives the exit status, standard output and standard error."""

    def call(*arguments):
        handler = signal.getsignal(signal.SIGTERM)
        try:
            status = main(["run", *arguments])
        except SystemExit as exit:
            status = exit.code
        finally:
            signal.signal(signal.SIGTERM, handler)
        out, err = capfd.readouterr()
        assert str(ROOT / "fanfold") not in err
        return status, out, err

    return call


def column(out, name):
    return [row[name] for row in csv.DictReader(io.StringIO(out))]


def test_rows_go_to_standard_output_and_stats_to_standard_error(run):
    status, out, err = run("in.csv")
    assert (status, out) == (0, ORDERS)
    assert "3 read" in err
    assert run("in.csv", "-q") == (0, ORDERS, "")


def test_steps_run_in_the_order_given(run):
    assert column(run("in.csv", "--limit", "2", "--sort", "price")[1], "id") == ["a", "b"]
    assert column(run("in.csv", "--sort", "price", "--limit", "2")[1], "id") == ["c", "a"]


@pytest.mark.parametrize(
    "workers", [[], ["--workers", "2", "--executor", "thread"], ["--workers", "1"]]
)
def test_a_whole_job(run, workers):
    steps = ["--as-int", "qty", "--filter", "qty > 2", "--as-decimal", "price"]
    steps += ["--add", "total=qty * price", "--rename", "total=sum", "--sort", "qty:desc"]
    status, out, _ = run("in.csv", *steps, "--select", "id,sum", *workers)
    assert (status, out) == (0, "id,sum\nc,1.00\na,4.50\n")


def test_conversions_take_the_options(run):
    Path("de.csv").write_text("n;f;ok;day;at\n 1.200 €;0,5;Yes;31.01.2024;01.02.2024\n-;-;-;-;-\n")
    steps = ["--as-int", "n", "--as-float", "f", "--as-bool", "ok", "--as-date", "day"]
    options = ["--decimal", ",", "--thousands", ".", "--currency", "€", "--null", "-"]
    options += ["--date-format", "%d.%m.%Y", "--to", "jsonl"]
    out = run("de.csv", *steps, "--as-datetime", "at", *options)[1]
    first, second = map(json.loads, out.splitlines())
    assert list(first.values()) == [1200, 0.5, True, "2024-01-31", "2024-02-01T00:00:00"]
    assert set(second.values()) == {None}


def test_trim_require_unique_and_remove(run):
    Path("w.csv").write_text("a,b\n x ,1\nx,2\n  ,3\n")
    steps = ["--trim", "--require", "a", "--unique", "a", "--remove", "b"]
    assert run("w.csv", *steps, "--max-errors", "1")[:2] == (0, "a\nx\n")


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ('row["unit name"].upper()', "BOX"),
        ("id + id", "aa"),
        ("'#' * qty", "###"),
        ("'%s!' % id", "a!"),
        ("max(qty, 5)", "5"),
        ("sum(map(int, price.split('.')))", "51"),
        ("[c for c in id][0]", "a"),
        ("math.floor(float(price))", "1"),
        ("re.sub('[.]', ',', price)", "1,50"),
        ("Decimal(price) * qty", "4.50"),
        ("date(2024, 1, 1) + timedelta(qty)", "2024-01-04"),
        ("f'{id}={qty:02}'", "a=03"),
        ("qty == 3  # a comment", "true"),
    ],
)
def test_expressions(run, expression, value):
    assert column(run("in.csv", "--as-int", "qty", "--add", f"x={expression}")[1], "x")[0] == value


def test_cells_and_names_are_never_evaluated(run):
    code = "open('made', 'w')"
    Path("code.csv").write_text(f'a,"{code}"\n"{code}",1\n')
    assert column(run("code.csv", "--filter", "a", "--add", "b=a")[1], "b") == [code]
    assert not Path("made").exists()


def test_json_keeps_its_types_in_expressions(run):
    Path("in.jsonl").write_text('{"n": 2}\n{"n": 3}\n')
    assert run("in.jsonl", "--filter", "n * 2 == 4")[:2] == (0, "n\n2\n")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--filter", "qty == 3"], "--as-int"),
        (["--filter", "2 < qty"], "--as-int"),
        (["--filter", "qty in (1, -3)"], "--as-int"),
        (["--add", "x=qty * 2"], "--as-int"),
        (["--as-int", "qty", "--add", "x=qty * price"], "price holds text"),
        (["--rename", "qty=n", "--filter", "n != 3"], "n holds text"),
        (["--filter", "id == date(2024, 1, 1)"], "--as-date"),
        (["--as-date", "id", "--filter", "id == '2024-01-01'"], "date(2024, 1, 31)"),
        (["--as-int", "qty", "--filter", "qty == '3'"], "no quotes"),
        (["--filter", "qyt"], "Did you mean 'Qty'"),
        (["--filter", "row['unit nam']"], "Did you mean 'unit name'"),
        (["--filter", "qty = 3"], "Compare with =="),
        (["--filter", "sqrt(qty)"], "no function 'sqrt'"),
        (["--add", "qty"], "total=qty * price"),
        (["--as-int", "amount"], "no column 'amount'"),
        (["--as-date", "id", "--date-format", "DD/MM/YYYY"], "%d/%m/%Y"),
        (["--as-float", "price", "--thousands", "."], "decimal= is --decimal"),
        (["--limit", "x"], "whole number"),
        (["--workers", "0"], "--workers"),
        (["--max-errors", "some"], "--max-errors"),
        (["--spread", "none.py:worker"], "no file none.py"),
        (["--spread", "worker"], "job.py:worker"),
        (["--stats", "in.csv"], "would replace"),
        (["--stats", "no/stats.json"], "no such folder"),
        (["--option", "seperator=;"], "'separator'"),
        (["-o", "out.what"], "extension"),
        (["--no-such-flag"], "--no-such-flag"),
    ],
    ids=str,
)
def test_a_wrong_call_is_status_2_and_writes_nothing(run, arguments, words):
    status, out, err = run("in.csv", "-o", "out.csv", *arguments)
    assert (status, out) == (2, "")
    assert words in err
    assert "Traceback" not in err
    assert not Path("out.csv").exists()
    assert Path("in.csv").read_text() == ORDERS


def test_a_missing_source_is_status_1(run):
    status, _, err = run("none.csv")
    assert status == 1
    assert "none.csv" in err


def test_a_failed_row_ends_the_run_unless_it_has_somewhere_to_go(run):
    Path("out.csv").write_text("old")
    job = ["in.csv", "--as-int", "qty", "--filter", "id != 'a'", "--add", "x=1 / (qty - 1)"]
    job += ["-o", "out.csv", "--stats", "stats.json"]
    status, _, err = run(*job)
    assert (status, Path("out.csv").read_text()) == (1, "old")
    assert "line 3" in err and "--rejects" in err
    assert json.loads(Path("stats.json").read_text())["failed"] == 1

    assert run(*job, "--max-error-rate", "0.5")[0] == 0
    assert run(*job, "--rejects", "failed.jsonl")[0] == 0
    assert [(r["id"], r["Qty"]) for r in ff.read("failed.jsonl")] == [("b", 1)]
    assert run(*job, "--rejects", "failed.jsonl", "--original")[0] == 0
    assert [r["Qty"] for r in ff.read("failed.jsonl")] == ["1"]
    assert column(Path("out.csv").read_text(), "id") == ["c"]


def test_an_undecided_date_names_the_flag(run):
    Path("days.csv").write_text("id,day\n1,03/04/2024\n")
    status, _, err = run("days.csv", "--as-date", "day")
    assert status == 1
    assert '"%d/%m/%Y" or "%m/%d/%Y"' in err and "--date-format" in err


def test_several_sources_and_outputs(run):
    Path("more.csv.gz").write_bytes(gzip.compress(ORDERS.encode()))
    _, out, _ = run("in.csv", "m*.csv.gz", "-o", "out.json", "-o", "-")
    assert column(out, "id") == [r["id"] for r in ff.read("out.json")] == [*"abcabc"]


def test_the_sources_options(run):
    Path("odd.dat").write_bytes("title\n'é\t1'\t2\t3\n".encode("cp1252"))
    options = ["--format", "csv", "--separator", "tab", "--quote", "'", "--encoding", "cp1252"]
    options += ["--option", "skip=1", "--no-header", "--field-names", "a,b"]
    assert run("odd.dat", *options)[:2] == (0, "a,b\né\t1,2\n")


def test_fixed_width_lines_through_a_program(run):
    Path("in.dat").write_text("007ann  \n")
    assert run("in.dat", "--columns", "id=1:3,name=4:5", "--through", "tr a-z 'A-Z'")[:2] == (
        0,
        "id,name\n007,ANN\n",
    )
    assert run("in.dat", "--columns", "id=1:3", "--separator", ";")[0] == 2
    assert run("in.dat", "--columns", "id=1-3")[0] == 2


def test_a_workbooks_sheet_and_password(run, monkeypatch):
    import openpyxl
    from msoffcrypto.format.ooxml import OOXMLFile

    book = openpyxl.Workbook()
    for row in (["n", "m"], [1, 2]):
        (book["2024"] if "2024" in book else book.create_sheet("2024")).append(row)
    book.save("in.xlsx")
    for sheet in ("2024", "#2"):
        assert run("in.xlsx", "--sheet", sheet, "--filter", "n == 1")[:2] == (0, "n,m\n1,2\n")
    with open("in.xlsx", "rb") as plain, open("locked.xlsx", "wb") as locked:
        OOXMLFile(plain).encrypt("sesame", locked)
    monkeypatch.setenv("KEY", "sesame")
    assert run("locked.xlsx", "--sheet", "#2", "--password-env", "KEY")[:2] == (0, "n,m\n1,2\n")
    status, _, err = run("locked.xlsx", "--password-env", "sesame")
    assert status == 2 and "sesame" not in err


JOB = """
from neighbour import SUFFIX

def worker(p):
    print("started")
    return p.add_field("id", lambda row: row["id"] + SUFFIX)

def gather(p):
    return p.unique("unit name")

def broken(p):
    return 1 / 0
"""


def test_factories_from_a_file_with_standard_input():
    Path("jobs").mkdir()
    Path("jobs/job.py").write_text(JOB)
    Path("jobs/neighbour.py").write_text("SUFFIX = '!'")
    flags = ["--spread", "jobs/job.py:worker", "--collect", "jobs/job.py:gather", "--workers", "2"]
    done = subprocess.run([*COMMAND, "-", *flags], input=ORDERS, capture_output=True, text=True)
    assert (done.returncode, column(done.stdout, "id")) == (0, ["a!", "b!"])
    assert done.stderr.count("started") == 2


def test_a_factory_that_raises_shows_only_the_users_frames(run):
    Path("job.py").write_text(JOB.replace("from neighbour import SUFFIX", ""))
    status, _, err = run("in.csv", "--collect", "job.py:broken")
    assert status == 1
    assert "job.py" in err and "ZeroDivisionError" in err
    assert "Did you mean 'worker'" in run("in.csv", "--spread", "job.py:workr")[2]


def test_a_closed_pipe_ends_quietly():
    Path("long.csv").write_text("a,b\n" + "12345,67890\n" * 100_000)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "long.csv"], **pipes) as process:
        assert process.stdout.readline() == b"a,b\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_ctrl_c_is_status_130():
    Path("job.py").write_text(
        "import time\n"
        "def slow(p): return p.add_field('x', lambda r: print('in', flush=True) or time.sleep(60))"
    )
    command = [*COMMAND, "in.csv", "--collect", "job.py:slow"]
    default = lambda: signal.signal(signal.SIGINT, signal.default_int_handler)  # noqa: E731
    with subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=default) as process:
        assert process.stderr.readline() == b"in\n"
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.stderr.read()
        assert process.wait() == 130


def test_help_has_an_example_imports_little_and_matches_the_docs():
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "fanfold run orders.csv" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "argparse" in imported
    assert not imported & {"polars", "msgspec", "anyio", "tqdm", "cloudpickle", "fanfold.engine"}
    page = (ROOT / "docs/command-line.md").read_text()
    flags = {word.strip(",") for word in done.stdout.split() if word.startswith("--")}
    assert {flag for flag in flags if flag not in page} == set()


def test_records_inside_a_json_document(run):
    Path("in.json").write_text('{"items": [{"n": 1}, {"n": "x"}]}')
    Path("schema.json").write_text('{"properties": {"n": {"type": "integer"}}}')
    options = ["--path", "items", "--schema", "schema.json", "--max-errors", "1", "--include-root"]
    out = run("in.json", *options, "--add", "of=len(_root['items'])", "--remove", "_root")[1]
    assert out == "n,of\n1,2\n"


def test_parquet_out_and_in(run):
    assert run("in.csv", "--as-decimal", "price", "-o", "out.parquet")[0] == 0
    assert run("out.parquet")[:2] == (0, ORDERS)


@pytest.mark.parametrize(
    "steps",
    [
        ["--filter", "price == 0.1"],
        ["--filter", "price in (0.1, 7.7)"],
        ["--filter", "price * 1.1 <= 0.11"],
        ["--add", "net=abs(price) + 0.2", "--filter", "net == 0.3"],
    ],
)
def test_a_typed_number_beside_a_decimal_is_exact(run, steps):
    assert run("in.csv", "--as-decimal", "price", *steps, "--select", "id")[:2] == (0, "id\nc\n")


def test_sorting_numbers_as_text_must_be_asked_for(run):
    status, out, err = run("in.csv", "--sort", "Qty")
    assert (status, out) == (2, "") and "--as-text" in err
    assert run("in.csv", "--sort", "Qty", "--as-text", "--select", "id")[1] == "id\nb\nc\na\n"
