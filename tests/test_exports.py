import json

import numpy as np
import pandas as pd
import pytest
from conftest import quick, quick_study

from digitlab.errors import InputError
from digitlab.exports import documents
from digitlab.exports.latex import latex
from digitlab.exports.markdown import markdown
from digitlab.views.tables import Table

pytestmark = pytest.mark.quick


def test_json_holds_everything_about_each_run(tmp_path):
    study = quick_study(plan="baseline", seeds=2)
    document = json.loads(study.export(tmp_path / "study.json").read_text())
    assert document["verdicts"][0] | {"text": ""} == study.to_dict()["verdicts"][0] | {"text": ""}
    for run, exported in zip(study.runs, document["runs"], strict=True):
        assert {"spec", "qualification", "history", "train_seconds", "hashes"} <= exported.keys()
        final, labels = exported["test"]["final"], np.array(exported["test"]["labels"])
        assert (np.array(final["probabilities"], np.float32) == run.probabilities("final")).all()
        assert (labels == final["predictions"]).mean() == final["accuracy"]
        assert np.trace(final["confusion"]) == final["correct"]
        assert np.sum(final["confusion"], axis=1).tolist() == np.bincount(labels).tolist()


def test_csv_and_records_are_one_tidy_table(tmp_path):
    study = quick_study(vary={"lr": [0.01, 1e12]}, seeds=2, name="rates")
    frame = pd.DataFrame(study.records()).astype({"steps": float})
    written = pd.read_csv(study.export(tmp_path / "a.csv"), dtype={"run": str, "study": str})
    pd.testing.assert_frame_equal(written, frame)
    assert frame.groupby("status").accuracy.count().to_dict() == {"completed": 4, "diverged": 0}
    means = frame.groupby("checkpoint").accuracy.mean()
    assert means["final"] == pytest.approx(study.configurations[0].test.final.accuracy.mean)
    assert pd.DataFrame(study.runs[0].records("history")).epoch.tolist() == [1, 2]


@pytest.mark.parametrize("format", ["markdown", "latex"])
def test_tables_carry_the_numbers_and_the_verdict(command, format):
    study = quick_study(plan="baseline")
    out = command("export", study.id, "--format", format).out
    assert f"{100 * study.configurations[1].test.final.accuracy.mean:.2f}" in out
    assert study.verdicts[0].text[:12] in out
    run = study.runs[0]
    assert (
        f"{100 * run.test.selected.accuracy:.2f}"
        in command("export", run.id, "--format", format).out
    )


def test_text_stays_text():
    table = Table("t", ("a", "b"), [("[x](y) | <b>", r"\input{z} 5% & _")], "<<")
    assert r"| [x]\(y) \| \<b\> |" in markdown([table], [])
    assert r"\textbackslash{}input\{z\} 5\% \& \_" in latex([table], [])
    assert documents.as_csv([{"name": "=1+1", "n": -1}]) == b"name,n\r\n'=1+1,-1\r\n"


def test_a_failed_export_leaves_the_old_file(tmp_path):
    run, path = quick(), tmp_path / "out" / "run.json"
    before = run.export(path).read_bytes()
    with pytest.raises(InputError, match="format must be one of"):
        run.export(path, "xml")
    with pytest.raises(InputError, match="cannot be written"):
        run.export(path / "inside.json")
    assert [file.read_bytes() for file in path.parent.iterdir()] == [before]


def test_a_replaced_file_keeps_its_permissions(tmp_path):
    (path := tmp_path / "run.json").touch(0o600)
    assert quick().export(path).stat().st_mode & 0o777 == 0o600


def test_one_latex_table_stands_alone_with_a_label_and_no_timings(command):
    study = quick_study(plan="baseline")
    table = command("export", study.id, "--format=latex", "--table=results").out
    assert (table.count(r"\begin{table}"), r"\label{tab:results}" in table) == (1, True)
    validation = np.mean(
        [run.history[run.selected_epoch - 1].validation_accuracy for run in study.runs[:3]]
    )
    assert f"drop none & {100 * validation:.2f} &" in table
    whole = command("export", study.id, "--format=latex").out
    assert whole.count(r"\begin{tabular}") == whole.count(r"\caption")  # None is divided.
    again = quick_study(plan="baseline", fresh=True)
    assert command("export", again.id, "--format=latex", "--table=results").out == table
    assert "this study has: results" in command("export", "--format=latex", "--table=tuning").err
