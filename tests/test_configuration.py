"""A TOML file's faults name the file and the key."""

from pathlib import Path

import pytest

import fanfold as ff
from fanfold.configuration import Section, read_toml


class Part(Section):
    size: int


class Whole(Section):
    title: str = ""
    parts: dict[str, list[Part | str]] = {}


def test_a_file_from_notepad():
    Path("a.toml").write_bytes('title = """é\r\nb"""\r\n'.encode("utf-8-sig"))
    assert read_toml("a.toml", Whole) == Whole("é\nb")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"titel = ''", "no key 'titel'. Did you mean 'title'"),
        (b"parts.a = ['', {sise = 1}]", r"'sise' in parts.a\[1\]. Did you mean 'size'"),
        (b"title = 1", "Expected `str`, got `int` - at `title`"),
        (b"\ntitle = ", "not valid TOML.*"),
        (b"title = " + b"1" * 5000, "not valid TOML.*digits"),
        ("title = ''".encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_faults(content, message):
    Path("a.toml").write_bytes(content)
    with pytest.raises(ff.UsageError, match=f"^a.toml.*{message}"):
        read_toml("a.toml", Whole)
