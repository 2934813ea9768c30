"""The short way to a CSV file's layout gives what the long way does."""

from unittest import mock

from hypothesis import given, settings
from hypothesis import strategies as st

import fanfold as ff
from fanfold.sources import csv_layout
from tests.support import outcome, text_csv

NAMES = ["id", "name", "city", '"sum"', '"a{}b"', "Name ", "a", "é"] * 4
NAMES += ["", " b", "2024", "to:", "a;b", "a|b", 'a"b', '"a', "\0", "\udcff", "a\rb"]
CELLS = ["1", "x", "y", "", '""', '"a{}b"', '"a\nb"', '"a""b"', "a;b", "1,5", " z", "é"] * 4
CELLS += ['a"b', '"a"b', '"', "\r", "\n", "{}", "x{}y{}z", "\udcff", "a\tb"]


@st.composite
def files(draw):
    width, sign = draw(st.integers(1, 3)), draw(st.sampled_from(",;\t"))
    header = draw(st.lists(st.sampled_from(NAMES), min_size=width, max_size=width))
    row = st.lists(st.sampled_from(CELLS), min_size=width, max_size=width)
    end = draw(st.sampled_from(["\n", "\r\n"]))
    text = end.join(map(sign.join, [header, *draw(st.lists(row, max_size=4))]))
    text = text.replace("{}", sign) + end * draw(st.integers(0, 2))
    return text.encode("utf-8", "surrogateescape")


OPTIONS = [{}, {}, {}, {"separator": ","}, {"quote": None}, {"skip": 1}, {"field_names": ["id"]}]


def result(data, options):
    try:
        rows, rejections, stats = outcome(text_csv(data, **options))
    except ff.SourceError as error:
        return str(error)
    return rows, rejections, stats.notes


@settings(max_examples=settings().max_examples * 4)
@given(files(), st.sampled_from(OPTIONS))
def test_any_file_reads_alike_both_ways(data, options):
    with mock.patch.object(csv_layout, "evident", return_value=None):
        long_way = result(data, options)
    assert result(data, options) == long_way


def test_an_everyday_file_takes_the_short_way():
    with mock.patch.object(csv_layout, "choose", side_effect=AssertionError):
        rows = text_csv('"id";note\r\n1;"a;\r\nb"\r\n2;1,5').to_list()
    assert rows == [{"id": "1", "note": "a;\r\nb"}, {"id": "2", "note": "1,5"}]
