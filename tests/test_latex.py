"""The LaTeX exports, compiled in documents that load only what their first line names."""

import re
import shutil
import subprocess
import unicodedata

import numpy as np
import pytest
from browsing import need
from conftest import quick
from datafiles import digits

import digitlab
from digitlab.exports.latex import latex
from digitlab.views.tables import Table

LONG_NAME = "a_long_name_for_a_configuration_that_leaves_no_room_to_break"
CLASSES = ["Bär", "кошка", "猫", "α", "W" * 30, *(f"class{n}" for n in range(42))]  # noqa: RUF001


def compiled(folder, source, options=""):
    """The PDF's text, once the log has shown that nothing failed, overflowed or went missing."""
    need(shutil.which("pdflatex") and shutil.which("pdftotext"), "pdflatex or pdftotext")
    (folder / "tables.tex").write_text(source, "utf-8")
    (folder / "paper.tex").write_text(
        rf"\documentclass[{options}]{{article}}{source.splitlines()[0].removeprefix('% Needs')}"
        r"\begin{document}\input{tables}\end{document}"
    )
    command = ["pdflatex", "-interaction=batchmode", "-halt-on-error", "paper"]
    status = subprocess.run(command, cwd=folder, capture_output=True).returncode
    log = (folder / "paper.log").read_text("latin-1")
    assert re.findall("^(?:!|Overfull|Missing character|.*Float too large).*", log, re.M) == []
    assert status == 0
    command = ["pdftotext", "-layout", "paper.pdf", "-"]
    text = subprocess.check_output(command, cwd=folder, encoding="utf-8")
    return unicodedata.normalize("NFKC", text)


def test_a_long_history_keeps_every_row(tmp_path):
    run = quick(preset="starter", epochs=130, train_images=64, validation_images=50)
    text = compiled(tmp_path, run.export(tmp_path / "run.tex").read_text("utf-8"), "12pt")
    rows = re.findall(r"^\s*(\d+) +[\d.]+ +[\d.]+ +([\d.]+%)", text, re.M)
    assert rows == [(str(e.epoch), f"{e.validation_accuracy:.2%}") for e in run.history]


def test_a_study_of_many_classes_and_long_names_fits_a_page_and_a_column(tmp_path):
    images, _ = digits(470)
    study = digitlab.study(
        data=(images, np.arange(470) % 47),
        class_names=CLASSES,
        configurations={"α猫": {}, LONG_NAME: {"lr": 0.1}, "猫" * 60: {"lr": 0.01}},
        preset="starter",
        epochs=1,
    )
    whole = study.export(tmp_path / "all.tex").read_text("utf-8")
    text = compiled(tmp_path, whole)
    assert set(re.findall(r"class\d+", text)) == set(CLASSES[5:])
    for configuration in study.configurations:
        assert f"{100 * configuration.test.final.accuracy.mean:.2f}" in text
    alone = [
        study.export(tmp_path / "one.tex", table=name).read_text("utf-8")
        for name in ("results", "differences", "verdicts", "classes")
    ]
    compiled(tmp_path, "\n".join([whole, *alone]), "twocolumn")


def test_any_number_of_rows_and_notes_is_kept(tmp_path):
    rows = [(f"row{n}", "long " * 400 * (n == 7)) for n in range(2000)]
    notes = [f"Run{n} has a warning of some length." for n in range(300)]
    text = compiled(tmp_path, latex([Table("Many", ("a", "b"), rows, "<<")], notes))
    assert re.findall(r"row\d+", text) == [name for name, _ in rows]
    assert (text.count("long"), len(set(re.findall(r"Run\d+", text)))) == (400, 300)


def test_a_long_and_wide_table_has_one_number_and_gives_two_columns_back(tmp_path):
    headers = ["Name", *["an unhandhunnhund"] * 19, "a " + "n" * 16]
    rows = [[f"row{n}", *["+0.0"] * 20] for n in range(60)]
    tables = [Table("Long", headers, rows, "<" + ">" * 20), Table("Short", ["a"], [["b"]], "<")]
    after = r"\ifdim\columnwidth<\textwidth Two columns\fi"
    text = compiled(tmp_path, latex(tables, [], "tab:long") + after, "twocolumn")
    captions = set(re.findall(r"Table (\d+): (\w+)", text))
    assert captions == {("1", "Long"), ("1", "continued"), ("2", "Short")}
    assert (text.count("+0.0"), "Two columns" in text) == (60 * 20, True)


@pytest.mark.parametrize("count", [33, 60])
def test_a_float_never_prints_above_an_earlier_long_table(tmp_path, count):
    long = Table("Long", ["a"], [[f"row{n}"] for n in range(count)], "<")
    text = compiled(tmp_path, latex([long, Table("Short", ["a"], [["b"]], "<")], []))
    assert text.index(f"row{count - 1}") < text.index("Table 2")


@pytest.mark.parametrize("options", ["", "twocolumn"])
def test_text_is_printed_as_it_was_typed(tmp_path, options):
    typed = ["--seeds", "a---b", "1,,2", '"x"', "<<a>>|", r"\input{z}", "5%&#", "[*]", "Bär", "αΩ"]
    every = "".join(map(chr, [*range(0x250), *range(0x370, 0x400), *range(0x2010, 0x2030)]))
    rows = [(text,) for text in [*typed, "猫🙂", "!`?`''", every]]
    source = latex([Table("Try --seeds for 猫", ("",), rows, "<")], [], "tab:text")
    text = compiled(tmp_path, source, options)
    for expected in [*typed, "[U+732B][U+1F642]", "Try --seeds for [U+732B]"]:
        assert expected in text
    assert not re.search("[¡¿”]", text.partition("[U+0000]")[0])
