import re
import shlex
from pathlib import Path

import pytest
import typer

import digitlab
from digitlab import cli
from digitlab.data.mnist import INFO
from digitlab.studies.design.parsing import parse_design
from digitlab.studies.design.plans import lay_out
from digitlab.studies.design.study_file import with_study_file

pytestmark = pytest.mark.quick

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
COMMANDS = typer.main.get_command(cli.app).commands


def options_of(command):
    return {
        name
        for parameter in command.params
        for name in (*parameter.opts, *parameter.secondary_opts)
        if name.startswith("-")
    }


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_is_documented(name):
    words = set(re.findall(r"--?[a-z-]+", "".join(page.read_text() for page in PAGES)))
    assert options_of(COMMANDS[name]) - words <= {
        "--no-fresh",
        "--no-with-data",
        "--no-with-code",
        "--output",
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_commands_lead_somewhere(page):
    text = page.read_text()
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in target.read_text().lower()
    for line in re.findall(
        r"^digitlab [a-z]+ .*", "".join(re.findall(r"```sh.*?```", text, re.S)), re.M
    ):
        _, name, *words = shlex.split(line, comments=True)
        assert {word for word in words if word.startswith("-")} <= options_of(COMMANDS[name])


def test_the_api_page_names_everything_public():
    page = (ROOT / "docs/api.md").read_text()
    names = {*dir(digitlab), *vars(digitlab.Run)} - {"of", "at_checkpoint"}
    assert [name for name in names if name[0] != "_" and not re.search(rf"\b{name}\b", page)] == []


def test_the_published_study_has_48_runs_of_full():
    design = parse_design(with_study_file(ROOT / "examples/published-study.toml", {}))
    specs = lay_out(design, INFO).specs()
    assert (len(specs), {(spec.widths[0], spec.epochs) for spec in specs}) == (48, {(2500, 100)})
