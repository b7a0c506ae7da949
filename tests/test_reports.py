"""A report's numbers, recomputed here from nothing but the stored weights."""

import base64
import io
import re
import subprocess
import sys
from html import unescape
from pathlib import Path
from xml.etree import ElementTree

import nbformat
import numpy as np
import pytest
import torch
from browsing import assert_accessible, chromium_path
from conftest import quick, quick_study
from PIL import Image
from playwright.sync_api import expect
from pypdf import PdfReader

import digitlab
from digitlab.analysis import inside
from digitlab.analysis.model import Model
from digitlab.errors import InputError
from digitlab.exports import printing
from digitlab.views import report

EXAMPLE = Path(__file__).parents[1] / "examples/first-look.ipynb"
NETWORKS = {
    "classic": {"preset": "classic"},
    "small": {"preset": "small", "drop_branches": "all"},
    "one layer": {"preset": "classic", "widths": 40},
}


def text_of(html):
    body = re.sub(r"<(script|style).*?</\1>", "", html, flags=re.S)
    return " ".join(unescape(re.sub(r"<[^>]*>", "", body.replace("<br>", " "))).split())


def layers(run, checkpoint, x, removed=()):
    with np.load(run.folder / f"{checkpoint}.npz") as stored:
        arrays = [torch.tensor(stored[name], dtype=torch.float64) for name in stored]
    outputs = [x]
    for index, (weight, bias) in enumerate(zip(arrays[:-2:2], arrays[1:-2:2], strict=True)):
        bypass = outputs[-1][:, : len(bias)] if run.spec.residual and index else 0
        outputs.append(torch.relu(bypass + (index not in removed) * (outputs[-1] @ weight + bias)))
    return arrays[0], outputs[1:], outputs[-1] @ arrays[-2] + arrays[-1]


@pytest.mark.parametrize("checkpoint", ["selected", "final"])
@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.quick
def test_the_numbers_follow_from_the_weights(network, checkpoint, tmp_path):
    run = quick(**NETWORKS[network], epochs=5, validation_images=25)
    html = run.report(tmp_path / "r.html", checkpoint=checkpoint, image=8).read_text()
    text, (images, labels) = text_of(html), run.test_part()
    first, hidden, logits = layers(run, checkpoint, torch.tensor(images / 255))
    chances, answers = logits.softmax(1), logits.argmax(1).numpy()

    assert (
        f"test image 8 as {answers[8]}, with {min(chances[8].max(), 0.999):.1%} confidence" in text
    )
    assert ("That is right" in text) == (answers[8] == labels[8])
    assert re.findall(r"(\d+) of (\d+) fire", text) == [
        (str(int((h[8] > 0).sum())), str(h.shape[1])) for h in hidden
    ]
    assert f"gets {(answers == labels).sum()} of 300 test images right" in text
    mistakes = np.bincount((10 * labels + answers)[answers != labels])
    assert (
        f"{mistakes.max()} of the class {mistakes.argmax() // 10} were read as "
        f"{mistakes.argmax() % 10}" in text
    )
    assert f"Epoch {run.selected_epoch} of 5 was selected" in text
    assert f"W1 is {first.shape[1]} × 784" in text
    assert ("silenced 20%" in text, "in 50% of the steps" in text) == (
        network != "small",
        network == "small",
    )

    features = re.findall(r'base64,([^"]*)" alt="The weights of unit"><small>(\d+)', html)
    assert [int(unit) for _, unit in features] == first.norm(dim=0).argsort(descending=True)[
        :60
    ].tolist()
    red, _, blue = (
        np.asarray(Image.open(io.BytesIO(base64.b64decode(features[0][0])))).reshape(784, 3).T
    )
    weights = first[:, int(features[0][1])]
    assert blue[weights.argmax()] > red[weights.argmax()]
    assert red[weights.argmin()] > blue[weights.argmin()]


def test_influence_and_excitement_match_pytorch():
    run = quick(preset="small", epochs=3)
    model, images = Model.of(run), run.test_part().images
    x = torch.tensor(images / 255, requires_grad=True)
    _, hidden, logits = layers(run, "selected", x, removed=(2,))
    lead = logits[0].topk(2).values
    (lead[0] - lead[1]).backward()
    np.testing.assert_allclose(
        inside.trace(model, images[0], (2,)).influence, (x * x.grad).detach()[0], atol=1e-5
    )
    for layer, unit in ((0, 7), (1, 191), (3, 0)):
        np.testing.assert_allclose(
            inside.unit_peaks(model, layer, unit, images, (2,))[0],
            hidden[layer][:, unit].detach(),
            atol=1e-5,
        )


@pytest.mark.parametrize("network", NETWORKS)
def test_the_pdf_has_eight_landscape_pages(network, tmp_path):
    chromium_path()
    pages = PdfReader(quick(**NETWORKS[network]).report(tmp_path / "r.pdf")).pages
    assert [page.mediabox.width > page.mediabox.height for page in pages] == [True] * 8
    assert "selected:epoch" in "".join(pages[4].extract_text().split())


def test_without_a_browser_it_says_how_to_print_by_hand(command, tmp_path, monkeypatch):
    monkeypatch.setenv("DIGITLAB_BROWSER", "no-such-browser")
    status, _, err = command("report", quick().id, "-o", tmp_path / "r.pdf")
    assert (status, (tmp_path / "r.pdf").exists()) == (1, False)
    assert "print it to PDF in landscape" in err


# Like a snap, it can use only folders of the home that are not hidden.
SNAP = """#!/bin/sh
# In place of /snap/bin/chromium.
for argument; do
  case "$argument" in
    file://$HOME/[!.]* | --*=$HOME/[!.]*) ;;
    file:* | --*=/*) exit 1 ;;
  esac
done
grep -qs 'src="file:' "$HOME"/*/*.html && exit 1
exec {} "$@"
"""


def test_a_snap_prints_and_draws_and_leaves_nothing_behind(tmp_path, monkeypatch):
    (browser := tmp_path / "chromium-browser").write_text(SNAP.format(chromium_path()))
    browser.chmod(0o700)
    (folder := tmp_path / "ada").mkdir()
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("DIGITLAB_BROWSER", str(browser))
    assert printing.to_pdf("<p>Seven</p>").startswith(b"%PDF")
    assert "<svg" in quick().export(tmp_path / "f.svg", figure="confusion").read_text()
    assert not list(folder.glob("[!.]*"))


def test_a_figure_is_as_wide_as_a_column(command, tmp_path):
    chromium_path()
    study = quick_study(plan="baseline")
    svg = ElementTree.parse(study.export(tmp_path / "f.svg", figure="differences")).getroot()
    assert svg.get("width") == "326"
    assert "drop 1,2,3,4" in "".join(svg.itertext())
    (page,) = PdfReader(study.runs[0].export(tmp_path / "f.pdf", figure="confusion")).pages
    assert page.mediabox.width / 72 == pytest.approx(3.4, abs=0.05)
    assert (
        command(
            "export", study.id, "--figure=train-loss", "--size=6x2", "-o", tmp_path / "f.png"
        ).status
        == 0
    )
    with Image.open(tmp_path / "f.png") as picture:
        assert picture.size == (1800, 600)
    assert (
        "validation-loss"
        in command("export", study.id, "--figure", "loss", "-o", tmp_path / "x.svg").err
    )


def test_sixteen_configurations_each_have_a_colour_and_a_place_in_the_legend(tmp_path):
    chromium_path()
    study = quick_study(
        vary={"lr": [0.003, 0.01, 0.03, 0.1], "dropout": [0, 0.1, 0.2, 0.3]}, seeds=1
    )
    path = study.export(tmp_path / "f.svg", figure="validation-loss")
    labels = {each.label for each in study.configurations}
    assert labels <= set(ElementTree.parse(path).getroot().itertext())
    assert re.search(r'class="scrollbar"[^>]* height="0"', path.read_text())
    lines = [trace for trace in study.figures()["validation-loss"].data if trace.showlegend]
    assert len({line.line.color for line in lines}) == 16


def test_a_loss_that_blew_up_does_not_flatten_the_others():
    study = quick_study(preset="classic", vary={"lr": [0.001, 300]}, seeds=2, measure="loss")
    assert study.runs[-1].history[0].validation_loss > 100
    assert study.figures()["validation-loss"].layout.yaxis.range[1] < 6


def test_the_chart_of_differences_shows_what_the_verdict_judges():
    study = quick_study(plan="baseline", measure="final-loss")
    (trace,), difference = study.figures()["differences"].data, study.verdicts[0].difference
    assert (
        trace.x[0]
        == difference.mean
        == pytest.approx(study.comparisons[0].final.loss_difference.mean, rel=1e-4)
    )
    assert trace.error_x.array[0] == pytest.approx(difference.high - difference.mean)


def test_a_sweep_has_a_line_for_each_value_of_the_second_setting():
    study = quick_study(vary={"lr": [0.1, 0.001, 0.01], "dropout": [0, 0.2]}, seeds=2)
    figure = report.figure_named(study, "sweep", "final", "lr", "dropout")
    assert [(trace["name"], trace["x"]) for trace in figure.data] == [
        (name, [0.001, 0.01, 0.1]) for name in ("dropout=0", "dropout=0.2")
    ]
    assert figure.data[1]["y"][2] == pytest.approx(
        100 * study.configurations[1].test.final.accuracy.mean
    )
    assert figure.layout["xaxis"]["type"] == "log"
    by_dropout = report.figure_named(study, "sweep", "final", "dropout")
    assert (len(by_dropout.data), by_dropout.layout["xaxis"].get("type")) == (3, None)
    with pytest.raises(InputError, match="differs in this study, one of lr, dropout"):
        report.figure_named(study, "sweep", "final", "epochs")


def test_a_sweep_from_zero_is_spaced_evenly_and_a_cramped_size_is_refused(tmp_path):
    study = quick_study(
        vary={"weight_decay": [0, 1e-4, 0.01, 1], "dropout": [0, 0.1, 0.2]}, seeds=1
    )
    assert study.figures()["sweep"].data[0].x == ("0", "0.0001", "0.01", "1")
    with pytest.raises(InputError, match="inches tall or more"):
        study.export(tmp_path / "f.svg", figure="train-loss", size="2x1.5")


def test_reports_stand_alone_in_a_browser(page, tmp_path):
    study = quick_study(plan="baseline")
    page.goto(study.report(tmp_path / "study.html").as_uri())
    expect(page.locator(".js-plotly-plot")).to_have_count(5)
    expect(page.locator(".verdicts")).to_contain_text(study.verdicts[0].text[:150])
    expect(page.get_by_text("newly wrong").last).to_be_visible()
    assert_accessible(page)
    page.goto(study.runs[3].report(tmp_path / "run.html").as_uri())
    expect(page.locator(".js-plotly-plot")).to_have_count(4)
    assert_accessible(page)
    assert page.watch.origins == {""}


def test_a_run_without_a_model_still_displays():
    assert "Diverged in epoch 1" in quick(lr=1e12)._repr_html_()


def test_the_example_notebook_runs(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "jupyter", "execute", EXAMPLE, f"--output={tmp_path / 'run'}"],
        check=True,
    )
    notebook = nbformat.read(tmp_path / "run.ipynb", 4)
    shown = [cell.outputs[-1].data for cell in notebook.cells if cell.cell_type == "code"]
    assert "One image flows through the network" in shown[0]["text/html"]
    assert "application/vnd.plotly.v1+json" in shown[1]
    assert "drop 1,2,3,4 against drop none" in shown[2]["text/html"]


def test_the_methods_give_the_level_that_the_verdicts_had():
    study = quick_study(vary={"lr": [1e-5, 0.03, 0.05]}, max_seeds=256, margin=30, epochs=1)
    assert {round(verdict.level, 4) for verdict in study.verdicts} == {0.0028}
    assert "a level of 0.0028 for each verdict at each look" in study.methods


def test_a_chart_draws_no_mean_of_the_runs_that_survived():
    study = quick_study(vary={"lr": [0.001, 0.01, 0.1], "momentum": [0, 0.5]}, seeds=2, epochs=1)
    lost = study.results[-1][0].record
    lost.status, lost.test = "diverged", None
    study = digitlab.Study(study.record, study.results)
    *lines, cross = study.figure("sweep").data
    assert [line.y[-1] is None for line in lines] == [False, True]
    assert (cross.x, cross.text) == ((0.1,), ("✕1",))
    (cells,) = study.figure("grid").data
    assert (cells.z[-1][-1], cells.text[-1][-1]) == (None, "1 of 2<br>diverged")
