"""Nothing that leaves the store holds the user's folders, or their code unless they ask."""

import json
import zipfile

import pytest
from conftest import quick, quick_study
from datafiles import digits, write_csv
from torch import nn

import digitlab
from digitlab.errors import InputError
from digitlab.store import Store
from digitlab.web.lab import Lab

CODE = """from torch import nn
TOKEN = "hunter2"
def make(height, width, classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(height * width, classes))
def broken(height, width, classes):
    open(__file__ + ".missing", encoding="hunter2")
"""
OWN = {"preset": "classic", "train_images": 60, "validation_images": 20, "test_images": "all"}


def text_of(path):
    if not zipfile.is_zipfile(path):
        return path.read_text(errors="replace")
    with zipfile.ZipFile(path) as archive:
        return b"".join(map(archive.read, archive.namelist())).decode(errors="replace")


@pytest.mark.parametrize("is_relative", [False, True])
def test_no_folder_and_no_code_leaves(tmp_path, monkeypatch, command, is_relative):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "thesis draft" / "private").mkdir(parents=True)
    (folder / "mine.py").write_text(CODE)
    folder = folder.relative_to(tmp_path) if is_relative else folder
    models = ["built-in", f"{folder}/mine.py:make", f"{folder}/mine.py:broken"]
    data = write_csv(folder, *digits(100))
    study = quick_study(data=data, vary={"model": models}, seeds=1, **OWN)
    left = [command("runs", *more, "--json").out for more in ([], ["--studies"])]
    lab = Lab(Store(), print)
    for subject in (study, *study.runs):
        for suffix in ("json", "csv", "md", "tex", "digitlab"):
            left.append(text_of(subject.export(tmp_path / f"out.{suffix}")))
        left.append(text_of(subject.report(tmp_path / "out.html")))
        left += map(repr, (subject, subject.to_dict(), subject.records(), subject.figures()))
        left += [subject._repr_html_(), command("show", subject.id, "--json").out]
        for what in ("report", "json", "figure-validation-loss"):
            request = {"state": {"id": subject.id}, "subject": what}
            left.append(lab.handle("download", json.dumps(request).encode()).body.decode())
    left.append(text_of(study.runs[1].export(tmp_path / "out.safetensors")))
    for text in left:
        assert not any(word in text for word in ("thesis draft", "private/", "hunter2"))
    assert "mine.py:make" in left[2]
    assert "hunter2" in study.runs[1].sources["model"]
    for arguments in (
        ["export", "-o", "c.json"],
        ["export", "-o", "c.digitlab"],
        ["report", "-o", "c.html"],
    ):
        assert command(*arguments, study.runs[1].id, "--with-code").status == 0
        text = text_of(tmp_path / arguments[-1])
        assert ("hunter2" in text, "thesis draft" in text) == (True, False)


def test_a_long_text_that_a_callable_is_bound_to_stays_here():
    def loss_with(key):
        return lambda logits, labels: nn.functional.cross_entropy(logits, labels) * bool(key)

    study = quick_study(vary={"loss": [loss_with("sk-1" * 8), loss_with("sk-2/a.pt")]}, seeds=1)
    assert "sk-" not in str(study.to_dict())
    assert len({row["configuration"] for row in study.records()}) == 2


def test_latest_is_the_users_own_work_and_commands_name_it(tmp_path, monkeypatch, command):
    theirs = quick(name="theirs").export(tmp_path / "theirs.digitlab")
    monkeypatch.setenv("DIGITLAB_HOME", str(tmp_path / "mine"))
    mine = quick(name="mine")
    imported = digitlab.import_file(theirs)
    named = f"{mine.id} (mine: tiny"
    assert named in command("export", "latest", "-o", tmp_path / "out.csv").err
    assert named in command("export", "latest", "--format=csv").err
    assert named in command("report", "latest", "-o", tmp_path / "out.html").err
    assert named in command("delete", "latest").out
    with pytest.raises(InputError, match="your own newest work, and there is none"):
        digitlab.delete("latest")
    assert digitlab.load(imported.id).name == "theirs"
