"""The tutorial's commands, and the example of a lesson, as the docs have them."""

import re
import shlex
from pathlib import Path

from digitlab.engines import kernel
from digitlab.web.lab.lessons import files as lessons

DOCS = Path(__file__).parents[1] / "docs"


def test_the_tutorials_commands_give_its_numbers(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, printed = (DOCS / "tutorial.md").read_text(), ""
    for line in re.findall(r"^digitlab (.*)", text, re.MULTILINE):
        done = command(*shlex.split(line))
        assert done.status == 0, done.err
        printed += done.out
    assert {path.name for path in tmp_path.glob("dropout.*")} == {"dropout.html", "dropout.csv"}
    if kernel.instruction_sets()[0] != "sse2":  # It rounds differently.
        for claim in re.findall(r"\d+\.\d+%|(?<=^> ).*", text, re.MULTILINE):
            assert claim in printed


def test_the_example_of_a_lesson_is_one(tmp_path):
    (example,) = re.findall(r"```toml\n(.*?)```", (DOCS / "lessons.md").read_text(), re.DOTALL)
    (file := tmp_path / "dropout.toml").write_text(example)
    assert lessons.from_files([file])["dropout"].fields["widths"] == "128"
