"""Each command's and each action's help has an example, and each example is a right call."""

import re
import shlex

import pytest

from fanfold.cli import COMMANDS, _parser, main


def help_of(words, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([*words, "--help"])
    return capsys.readouterr().out


@pytest.mark.parametrize("command", COMMANDS)
def test_examples(command, capsys, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    listed = help_of([command], capsys).partition("\n  ACTION\n")[2].partition("\n\n")[0]
    actions = re.findall(r"^    (\w+)", listed, re.MULTILINE)
    assert bool(actions) == (command in ("ingest", "jobs"))
    for words in [[command], *([command, action] for action in actions)]:
        start = f"  fanfold {' '.join(words)}"
        examples = [line for line in help_of(words, capsys).splitlines() if line.startswith(start)]
        assert examples, words
        for example in examples:
            _parser(command).parse_args(shlex.split(re.sub(r" > \S+$", "", example))[1:])
