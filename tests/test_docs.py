"""The examples of the README and of each page in docs/ run, in a folder with a small orders.csv.

A page's blocks run from top to bottom: the Python ones in one script, the shell ones by bash.
`<!-- not run -->` on the line before a block leaves it out.
"""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.data import write_orders
from tests.support import ROOT, environment

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(
    r"^(?P<skip> *<!-- not run -->\n)?(?P<indent> *)```(?P<language>\w*)\n(?P<code>.*?)^ *```$",
    re.MULTILINE | re.DOTALL,
)


def script_of(page):
    """A page as a script in which each example keeps its line number."""
    lines = []
    for block in BLOCK.finditer(page):
        if block["skip"] or block["language"] not in ("python", "sh"):
            continue
        code = [line.removeprefix(block["indent"]) for line in block["code"].splitlines()]
        lines += [""] * (page.count("\n", 0, block.start("code")) - len(lines))
        if block["language"] == "sh":
            command = ["bash", "-e", "-o", "pipefail", "-c", "\n".join(code)]
            code = [f"__import__('subprocess').run({command!r}, check=True)"]
        lines += code
    return "\n".join(lines)


def run_page(page):
    write_orders(Path("orders.csv"), 300)
    Path("page.py").write_text(script_of(page), encoding="utf-8")
    Path(".bin").mkdir()
    for name, arguments in {"python": "", "fanfold": "-m fanfold"}.items():
        Path(".bin", name).write_text(f'#!/bin/sh\nexec "{sys.executable}" {arguments} "$@"\n')
        Path(".bin", name).chmod(0o755)
    variables = environment()
    variables["PATH"] = f"{Path('.bin').absolute()}:{variables['PATH']}"
    return subprocess.run(
        [sys.executable, "page.py"],
        env=variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page):
    result = run_page(page.read_text(encoding="utf-8"))
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("block", ["python\n1 / 0", "sh\nfalse | cat\ntrue"])
def test_a_broken_example_is_found_at_its_line(block):
    result = run_page(f"<!-- not run -->\n```python\nnonsense\n```\n\n```{block}\n```\n")
    assert result.returncode == 1
    assert 'page.py", line 7' in result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert not [page.name for page in PAGES[1:] if f"](docs/{page.name}) |" not in readme]


def test_the_architecture_names_real_files():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    paths = re.findall(r"`([\w/]+(?:\.py|/))`", page)
    assert paths
    assert not [p for p in paths if not ((ROOT / p).exists() or (ROOT / "fanfold" / p).exists())]
