"""digitlab replaces or deletes only what it wrote and nobody has changed, or the file named."""

import gzip
import os
import shutil

import numpy as np
import pytest
from conftest import quick, quick_study
from datafiles import digits, write_csv, write_folders

import digitlab
from digitlab.errors import InputError
from digitlab.exports.documents import as_csv
from digitlab.exports.writing import zipped
from digitlab.web import site


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("format", "output", "theirs"),
    [
        ("pytorch", "", "model.py"),
        ("pytorch", "digits.py", "digits.npz"),
        ("onnx", "", "model.onnx"),
        ("onnx", "digits.onnx", "predict.py"),
        ("safetensors", "", "model.safetensors"),
    ],
)
def test_an_export_replaces_its_own_files_until_they_are_changed(tmp_path, format, output, theirs):
    folder = tmp_path / "out"
    for seed in (0, 1):
        (run := quick(seed=seed)).export(folder / output, format)
    with (folder / theirs).open("ab") as file:
        file.write(b"# my edit")
    before = contents(folder)
    with pytest.raises(InputError, match=f"{theirs} is in the way"):
        run.export(folder / output, format)
    assert contents(folder) == before


def test_the_exact_file_that_is_named_is_replaced(tmp_path):
    (tmp_path / "net.py").write_text("mine")
    assert "class Network" in quick().export(tmp_path / "net.py").read_text()


def test_a_runs_input_is_never_replaced(tmp_path, command):
    table = write_csv(tmp_path, *digits(40))
    (names := tmp_path / "names.md").write_text("\n".join("abcdefghij"))
    study = digitlab.study(data=table, class_names=names, seeds=1, epochs=1)
    moved = shutil.copy(table, tmp_path / "moved.csv")
    table.write_text(table.read_text() + "\n")
    (tmp_path / "link.csv").symlink_to(table)
    folder = write_folders(tmp_path, *digits(3))
    picture, run, other = next(folder.rglob("*.png")), study.runs[0], quick()
    before = contents(tmp_path)
    for arguments in (
        *(("export", id, "-o", table) for id in (study.id, run.id, other.id)),
        *(("export", run.id, "-o", path) for path in (moved, names, tmp_path / "link.csv")),
        ("export", run.id, "-o", run.folder / "run.json"),
        ("predict", folder, "--run", run.id, "-o", table),
        ("predict", folder, "--run", run.id, "-o", picture),
    ):
        assert command(*arguments).status == 2
    assert contents(tmp_path) == before


def test_labels_replace_neither_an_input_nor_the_runs_code(tmp_path, command, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    table = write_csv(tmp_path, *digits(5))
    (code := tmp_path / "mine.py").write_text(
        "from torch.nn import functional\n"
        "def loss(logits, labels): return functional.cross_entropy(logits, labels)"
    )
    run = quick(loss=f"{code}:loss", epochs=1)
    for output in (table, code):
        before = output.read_bytes()
        assert command("predict", f"~/{table.name}", "--run", run.id, "-o", output).status == 2
        assert output.read_bytes() == before


def test_a_site_replaces_only_its_own_unchanged_files(tmp_path, monkeypatch):
    monkeypatch.setattr(site, "_from_npm", lambda _, names, __: dict.fromkeys(names, zipped({})))
    monkeypatch.setattr(site, "_wheels", lambda _: b"old")
    monkeypatch.setattr(site.pieces, "cut", lambda _: (site.pieces.Catalogue(b"", b"", []), {}))
    (theirs := tmp_path / "theirs").mkdir()
    for name in ("runtime.json", "index.html"):
        (theirs / name).write_text("{}")
    with pytest.raises(InputError, match="other files"):
        site.build(theirs)
    site.build(ours := tmp_path / "ours")
    (ours / "CNAME").write_text("class.example")
    monkeypatch.setattr(site, "_wheels", lambda _: b"new")
    site.build(ours)
    kept = {gzip.decompress(path.read_bytes()) for path in ours.glob("runtime/*")}
    assert kept & {b"old", b"new"} == {b"new"}
    (ours / "index.html").write_text("my edit")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"index\.html is in the way"):
        site.build(ours)
    assert contents(tmp_path) == before
    assert ours / "CNAME" in before


def test_a_store_leaves_alone_what_was_in_its_folder(home, command):
    for name in ("staging/old/a.txt", "runs/1/run.json", "runs/2024010112/log", "data/raw/x.csv"):
        (home / name).parent.mkdir(parents=True)
        (home / name).write_text("mine")
        os.utime((home / name).parent, (0, 0))
    before, modes = contents(home), [path.stat().st_mode for path in (home, home / "runs")]
    run = digitlab.train(data=digits(40), epochs=1)
    assert command("runs").err == ""
    assert command("delete", "2024010112").status == 2
    assert "stored copy of arrays" in command("delete", "latest").err
    assert not run.folder.exists()
    shutil.rmtree(home / ".digitlab-locks")
    assert contents(home) == before
    assert [path.stat().st_mode for path in (home, home / "runs")] == modes


def test_nothing_is_deleted_on_a_stray_key_or_with_the_users_notes_in_it():
    study = quick_study(seeds=2)
    with pytest.raises(InputError, match="too little of an ID"):
        digitlab.delete(study.id[:3])
    (study.runs[1].folder / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"notes\.txt is not digitlab's"):
        digitlab.delete(study.id)
    assert len(digitlab.load(study.id).runs) == 2


def test_the_store_is_its_owners_alone(home):
    quick()
    assert home.stat().st_mode & 0o077 == 0
    (home / "runs").chmod(0o755)
    quick()
    assert (home / "runs").stat().st_mode & 0o077 == 0


def test_a_lone_sign_is_no_formula():
    labels = ["+", "-", "=", "-1", "<=", "=1+1", "-A1", "@x"]
    assert as_csv([{"a": label} for label in labels]).decode().split() == [
        *("a", "+", "-", "=", "-1", "<="),
        *("'=1+1", "'-A1", "'@x"),
    ]


def test_paths_in_a_study_file_are_taken_from_its_own_folder(tmp_path, monkeypatch):
    images, labels = digits(100)
    for folder, shift in ((tmp_path / "study", 0), (tmp_path / "elsewhere", 1)):
        folder.mkdir()
        np.save(folder / "images.npy", images)
        rows = "".join(f"{label % (2 + shift)},{label}\n" for label in labels)
        (folder / "labels.csv").write_text(f"kind,digit\n{rows}")
    (folder / "names.txt").write_text("even\nodd\n")
    monkeypatch.chdir(folder)
    file = tmp_path / "study" / "study.toml"
    file.write_text('data = "images.npy"\nlabels = "labels.csv:kind"\nepochs = 1\nseeds = 1\n')
    assert digitlab.study(file).data.class_names == ("0", "1")
    file.write_text(file.read_text() + 'class_names = "names.txt"')
    with pytest.raises(InputError, match=r"has no names\.txt"):
        digitlab.study(file)
