"""What the outputs must not tell, and must not claim."""

import json
import math
import re
from pathlib import Path

import pytest

import fanfold as ff
from fanfold.cli import main
from fanfold.jobs.report import mermaid
from fanfold.jobs.rounds import Job
from tests.lineage.test_dataflow import lookup, origins
from tests.lineage.test_report import words

OUTPUTS = {"log": "run.jsonl", "report": "run.html"}
JSON = ff.jsonl("in.jsonl")


@pytest.fixture
def people():
    Path("people.csv").write_text("id,name,password\n1,confidential1,a\n2,confidential2,b\n")
    return ff.csv("people.csv")


def written():
    return "".join(Path(path).read_text() for path in OUTPUTS.values())


@pytest.mark.parametrize("named", [lambda p: p, lambda p: p.named("each")])
def test_the_pipelines_of_exchange_are_made_of_cells(people, web, named):
    for number in "12":
        web.routes[f"/confidential{number}.csv"] = (200, {}, b"n\n1\nx\n")

    def fetch(row):
        name = row["name"]
        return ff.csv(f"{web.url}/{name}.csv").set_field(name, 1).as_int("n").save(f"{name}.csv")

    pipeline = named(people.exchange(fetch))
    pipeline.go(max_errors=math.inf, **OUTPUTS)
    steps = json.loads(Path("run.jsonl").read_text().splitlines()[-1])["stats"]["steps"]
    (step,) = (step for step in steps if step["name"].endswith(" > as_int"))
    assert (step["rows_in"], step["rejections"]) == (4, {"INVALID_FORMAT": 2})
    assert "confidential" not in written()
    with pytest.raises(ff.RowError):
        pipeline.go(**OUTPUTS)
    assert "confidential" not in written() and f"{web.url}/..., line 3" in written()


def test_constants_that_go_with_a_secret_column(people):
    pipeline = (
        people.filter(lambda row: row["password"] != "hunter2")
        .add_step(lambda row: {**row, "api_key": "hunter2", "shown": "plain"})
        .set_field("secret_key", "hunter2")
        .set_field("aws_access_key", "hunter2")
        .set_field("huge", 10**5000)
    )
    pipeline.go(**OUTPUTS)
    assert "hunter2" not in written() and "'plain'" in str(pipeline.dataflow())


@pytest.mark.parametrize("url", ["http://ann:hunter2@host/", "https://host/?key=hunter2"])
@pytest.mark.parametrize("flag", [("--filter", "name != {}"), ("--add", "link=sorted({})")])
def test_a_url_in_an_expression_of_the_command_line(people, flag, url):
    flags = [flag[0], flag[1].format(repr(url)), "--log", "run.jsonl", "--report", "run.html"]
    assert main(["run", "people.csv", "-o", "out.csv", *flags]) == 0
    assert "hunter2" not in written()


def mask(row):
    row["name"] = lookup(row["id"])
    return row


def mask_some(row):
    if lookup(row["id"]):
        row["name"] = ""
    return row


def extend(row):
    row["name"] += lookup(row["id"])
    return row


def tag(row):
    row["tags"].append(row["name"])
    return row


def note(row):
    row["tags"]["by"] = row["name"]
    return row


def test_a_column_comes_from_its_old_value_only_if_that_may_stay(people):
    found = [origins(people.add_step(step))["name"] for step in (mask, mask_some, extend)]
    assert found == [["id"], ["id", "name"], ["id", "name"]]
    checked = people.add_field("n", lambda row: row["id"] if row["name"] else ff.reject("no"))
    assert origins(checked)["n"] == ["id"]


@pytest.mark.parametrize("step", [tag, note])
def test_a_cell_that_is_changed_in_place(step):
    assert origins(JSON.add_step(step))["tags"] == ["name", "tags", "?"]


@pytest.mark.parametrize("less", [JSON.remove_field("id"), JSON.rename_fields({"id": "key"})])
def test_a_column_that_is_gone_is_no_origin(people, less):
    assert origins(less.add_field("n", lambda row: row.get("id")))["n"] == []
    for pipeline in (less.concat(people), people.concat(less)):
        (origin,) = pipeline.select("id").dataflow().columns["result"]["id"]["from"]
        assert origin["input"] == "people.csv"


def test_reasons_may_come_from_any_cell(people):
    found = origins(people.save("out.csv").on_rejection("bad.csv"), "bad.csv")
    assert (found["rejection_reason"], found["rejection_line"]) == (["?"], [])


def test_two_sheets_are_two_inputs():
    import xlsxwriter

    with xlsxwriter.Workbook("book.xlsx") as book:
        for name in "ab":
            sheet = book.add_worksheet(name)
            sheet.write_row(0, 0, ["id", name])
            sheet.write_row(1, 0, [1, 2])
    joined = ff.excel("book.xlsx", sheet="a").join(ff.excel("book.xlsx", sheet="b"), "id")
    assert joined.dataflow().flows[0].inputs == ["book.xlsx#a", "book.xlsx#b"]


def test_a_report_of_a_failure_claims_nothing_saved(people):
    def page(pipeline):
        with pytest.raises(ff.Error):
            pipeline.save("out.csv").go(report="run.html")
        return words(Path("run.html").read_text())

    late = page(people.add_field("n", lambda row: 1 / (int(row["id"]) - 2)))
    assert "1 reached it" in late and "1 saved" not in late and "report_samples=1" in late
    early = page(people.select("nmae"))
    assert "there is no column" in early and "read no row" in early and "Flow" not in early


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["people.csv"], "job.py:pipeline"),
        (["assets/"], "no folder of assets"),
        (["job.py:pipeline", "--run", "1"], "--from-log"),
        (["job.py:pipeline", "--db", "x"], "only for an ingest template"),
        (["--from-log", "run.jsonl"], "For the last that has one, give --run"),
        (["--from-log", "damaged.jsonl"], "damaged plan"),
        (["--from-log", "newer.jsonl"], "version 2"),
    ],
)
def test_the_command_says_what_is_wrong(people, capsys, arguments, message):
    people.go(log="run.jsonl")
    Path("damaged.jsonl").write_text(Path("run.jsonl").read_text().replace('"op"', '"po"'))
    Path("newer.jsonl").write_text('{"fanfold": "run", "version": 2, "run": "a", "steps": []}')
    with pytest.raises(ff.SourceError):
        ff.csv("no.csv").go(log="run.jsonl")
    assert main(["explain", *arguments]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("name", ["direction TB", "$$x$$", "fa:fa-car", r"a\nb", "ﬂ°°60¶ß", '"<b>'])
def test_mermaid_takes_no_name_for_its_own_syntax(people, name):
    charts = [people.set_field(name, 1).dataflow().to_mermaid(), mermaid([Job(name)])]
    for chart in charts:
        assert not re.search(r"direction\s|<b>|^[^\"]*\"[^\"]*\"[^\"\n]*\"", chart, re.MULTILINE)
        decoded = re.sub(r"#(\d+);", lambda code: chr(int(code[1])), chart)
        assert not re.search(r"\$\$|fa:fa-|\\n|ﬂ°|¶ß", decoded)
        assert name in decoded.replace("\N{WORD JOINER}", "").replace('""<', '"<')


def test_mermaid_of_a_wide_file_stays_within_its_limit():
    Path("wide.csv").write_text(",".join(f"column_{n}" for n in range(2000)))
    assert len(ff.csv("wide.csv").trim().dataflow().to_mermaid()) < 50_000
