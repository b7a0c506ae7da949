"""The recipe for a new activation in docs/extending.md works as it is written."""

import os
import re
import shlex
import shutil
from itertools import product
from pathlib import Path

from conftest import spawn

import digitlab

PACKAGE = Path(digitlab.__file__).parent
PAGE = Path(__file__).parents[1] / "docs/extending.md"
RECIPE = PAGE.read_text("utf-8").partition("## A new built-in activation")[2]


def apply_recipe(package):
    """Append each Python block to the file that it names, and apply each diff. Return the files."""
    edits = re.findall(r"```(python|diff)\n# [^\n]*src/digitlab/(\S+)\n(.*?)```", RECIPE, re.S)
    for language, name, code in edits:
        source = (package / name).read_text("utf-8")
        if language == "diff":
            old, new = ("".join(re.findall(rf"^[{sign}](.*\n)", code, re.M)) for sign in "-+")
            assert old in source
            source = source.replace(old, new)
        else:
            source += code
        (package / name).write_text(source, "utf-8")
    return {name for _, name, _ in edits}


def test_a_new_activation_takes_two_files_and_trains_with_its_layers_health(tmp_path):
    package = tmp_path / "src/digitlab"
    shutil.copytree(PACKAGE, package)
    assert len(apply_recipe(package)) == 2

    (command,) = re.findall(r"^digitlab (.*)", RECIPE, re.M)
    environment = os.environ | {"PYTHONPATH": str(package.parent)}
    with spawn(*shlex.split(command), env=environment) as process:
        _, errors = process.communicate()
    assert process.returncode == 0, errors

    run = digitlab.load("latest")
    assert (run.spec.activation, run.backend) == ("softplus", "torch")
    assert "native cannot be used: it does not support activation softplus" in run.fallback
    assert run.test.selected.accuracy > 0.5
    layers = run.records("layers")
    assert [(row["epoch"], row["layer"]) for row in layers] == list(product(range(3), range(3)))
    assert all(row["weight_size"] > 0 and row["gradient_size"] > 0 for row in layers)
    assert all(row["dead_units"] < row["units"] for row in layers)
