"""Runs and studies handed on as .digitlab files."""

import hashlib
import io
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from conftest import quick, quick_study
from datafiles import digits, write_csv
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from test_resuming import stopped

import digitlab
from digitlab.errors import InputError
from digitlab.store import Store
from digitlab.store.run import StoredRun
from digitlab.web.lab import Lab, panels

OWN = {"train_images": 60, "validation_images": 20, "test_images": "all", "widths": [8, 4]}


@pytest.fixture
def move(tmp_path, monkeypatch):
    """To another person's store."""
    return lambda person: monkeypatch.setenv("DIGITLAB_HOME", str(tmp_path / person))


def stored_files():
    return {path: path.read_bytes() for path in Store().root.rglob("*.*") if path.is_file()}


def members_of(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def packed(members, *, rehash=True):
    if rehash:
        hashes = {name: hashlib.sha256(each).hexdigest() for name, each in members.items()}
        del hashes["digitlab.json"]
        manifest = json.loads(members["digitlab.json"]) | {"files": hashes}
        members = members | {"digitlab.json": json.dumps(manifest)}
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, each in members.items():
            archive.writestr(name, each)
    return content.getvalue()


def lab_page(id, **view):
    request = {"state": {"id": id, **view}, "panels": list(panels.PANELS)}
    reply = Lab(Store(), print).handle("view", json.dumps(request).encode())
    return json.loads(reply.body)["panels"]


@pytest.mark.quick
def test_a_study_arrives_whole_once_and_is_never_reused(tmp_path, move, command):
    options = {"vary": {"dropout": [0, 0.2]}, "seeds": 2}
    sent, file = quick_study(name="homework", **options), tmp_path / "work.digitlab"
    assert command("export", "homework", "-o", file).status == 0
    images = sent.runs[0].test_part().images
    move("teacher")
    quick(seed=9)
    assert f"Imported study {sent.id}, homework" in command("import", file).out
    before = stored_files()
    assert "is here already" in command("import", file, file).out
    assert stored_files() == before
    study = digitlab.load("homework")
    assert (study.id, study.verdicts, study.records()) == (sent.id, sent.verdicts, sent.records())
    assert np.array_equal(study.runs[0].logits(images), sent.runs[0].logits(images))
    assert "(imported)" in command("runs").out
    assert digitlab.predict(images[:1])[0].run not in {run.id for run in study.runs}
    assert [each.reused for each in quick_study(**options).configurations] == [0, 0]
    assert len(digitlab.delete("homework")) == 5


def test_the_senders_own_store_is_left_as_it_is(tmp_path):
    file = (run := quick()).export(tmp_path / "run.digitlab")
    before = stored_files()
    assert digitlab.import_file(file).record == run.record
    assert stored_files() == before


def test_a_later_export_completes_an_earlier_one(tmp_path, move):
    early = stopped(quick_study, 1, StoredRun, jobs=1).export(tmp_path / "early.digitlab")
    late = digitlab.resume().export(tmp_path / "late.digitlab")
    move("teacher")
    study = digitlab.import_file(early)
    with pytest.raises(InputError, match="was imported"):
        digitlab.resume(study.id)
    digitlab.rename(study.id, "Ada")
    for file in (late, early):
        study = digitlab.import_file(file)
        assert (study.name, study.status, len(study.runs)) == ("Ada", "completed", 3)


def test_what_the_first_release_stored_can_be_handed_on(home, tmp_path, move):
    shutil.copytree(Path(__file__).with_name("stored") / "format-1", home)
    sent = digitlab.load("latest")
    file, verdicts = sent.export(tmp_path / "old.digitlab", with_data=True), sent.verdicts
    move("teacher")
    assert digitlab.import_file(file).verdicts == verdicts


def test_own_images_come_only_when_asked_for_and_all_else_works_without(tmp_path, move, command):
    sent = quick_study(data=digits(100), vary={"lr": [0.01, 0.1]}, seeds=2, **OWN)
    without, whole = tmp_path / "without.digitlab", tmp_path / "whole.digitlab"
    assert "none of your images" in command("export", "-o", without).err
    sent.export(whole, with_data=True)
    verdicts, images = sent.verdicts, sent.runs[0].test_part().images
    assert not any(
        image.tobytes() in b"".join(members_of(without.read_bytes()).values()) for image in images
    )
    move("teacher")
    study = digitlab.import_file(without)
    run = study.runs[0]
    assert study.verdicts == verdicts
    assert len(run.predict(images)) == len(images)
    for subject in (study, run):
        assert subject.report(tmp_path / "report.html").stat().st_size
        assert json.loads(subject.export(tmp_path / "all.json").read_text())["id"] == subject.id
    page = lab_page(study.id, unit="0", removed="1")
    assert "came without its images" in page["digits"]
    assert all(word in page[name] for name, word in (("pad", "canvas"), ("explain", "unit 0")))
    with pytest.raises(InputError, match="--with-data"):
        run.evaluate()
    assert digitlab.import_file(study.export(tmp_path / "onward.digitlab")).id == study.id
    assert digitlab.import_file(whole).runs[0].evaluate().accuracy == run.test.selected.accuracy
    assert "came without" not in str(lab_page(study.id))


def test_no_path_leaves_and_no_code_runs(tmp_path, move):
    folder = tmp_path / "secret folder"
    for part in ("a", "b"):
        (folder / part).mkdir(parents=True)
        (folder / part / "mine.py").write_text(
            f"open({str(folder / 'ran')!r}, 'w').close()\n"
            "def loss(logits, labels):\n"
            f"    return logits.sum() / {int(part == 'a')} if {part == 'a'} else 1 / 0\n"
        )
    write_csv(folder, *digits(100))
    (folder / "notes.txt").touch()
    losses = [f"{folder / part / 'mine.py'}:loss" for part in "ab"]
    sent = quick_study(data=folder / "data.csv", vary={"loss": losses}, seeds=1, **OWN)
    assert str(folder) in sent.runs[1].traceback
    file = sent.export(tmp_path / "study.digitlab", with_data=True)
    for content in members_of(file.read_bytes()).values():
        assert b"secret" not in content
        assert tmp_path.name.encode() not in content
        assert not any(mark.encode() in content for mark in sent.data.inputs)
    (folder / "ran").unlink()
    move("teacher")
    study = digitlab.import_file(file)
    assert [run.spec.loss for run in study.runs] == ["mine.py:loss", "2/mine.py:loss"]
    assert "mine.py" in str(lab_page(study.id))
    assert not (folder / "ran").exists()


def test_code_leaves_as_it_is_but_for_its_paths(tmp_path, move):
    code = (
        "def loss(logits, labels):\n"
        "    # From {0}old.py and {1}new.py\n"
        "    name, size = '{0}a.csv', len(labels)\n"
        "    return logits.sum() /size/2\n"
    )
    (tmp_path / "mine.py").write_text(code.format("/home/ada/My Thesis/x/", "D:\\\\a b\\\\"))
    sent = quick(loss=f"{tmp_path / 'mine.py'}:loss", code_version="v1 /2/3")
    file = sent.export(tmp_path / "run.digitlab", with_code=True)
    move("teacher")
    run = digitlab.import_file(file)
    assert code.format("", "").strip() in run.sources["loss"]
    assert run.spec.code_version == "v1 /2/3"


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sender")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DIGITLAB_HOME", str(folder))
        images, labels = digits(100)
        study = quick_study(data=(images[:, ::4, ::4], labels), plan="baseline", seeds=2, **OWN)
        return study.export(folder / "sample.digitlab", with_data=True).read_bytes()


def refusal_of(content, tmp_path):
    """None if it was imported."""
    shutil.rmtree(Store().root, ignore_errors=True)
    (file := tmp_path / "file.digitlab").write_bytes(content)
    try:
        digitlab.import_file(file)
    except InputError as error:
        refusal = str(error)
    else:
        return None
    assert not any(path.is_file() and path.stat().st_size for path in Store().root.rglob("*"))
    assert refusal.startswith(f"{file} cannot be imported: ")
    return refusal


in_a_store = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)


@in_a_store
@given(st.floats(0, 1, exclude_max=True), st.integers(0, 255), st.integers(0, 3))
def test_a_file_with_altered_bytes_is_refused(sample, tmp_path, where, byte, harm):
    at, content = int(where * len(sample)), bytearray(sample)
    if harm == 0:
        del content[at:]
    elif harm == 1:
        del content[at]
    else:
        at = at if harm == 2 else len(sample) - 1 - at % 1500  # The zip's directory is at its end.
        content[at] ^= byte or 1
    # Some bytes of a zip, such as its dates, are no part of any member.
    if refusal_of(content, tmp_path) is None:
        assert members_of(content) == members_of(sample)


@in_a_store
@given(st.data())
def test_a_member_that_is_altered_or_missing_is_refused(sample, tmp_path, data):
    members = members_of(sample)
    name = data.draw(st.sampled_from(list(members)))
    content = bytearray(members.pop(name))
    if name != "digitlab.json" and data.draw(st.booleans()):
        content[data.draw(st.integers(0, len(content) - 1))] ^= 1
        members[name] = bytes(content)
    assert refusal_of(packed(members, rehash=False), tmp_path)


def places_in(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places_in(value[key])


@in_a_store
@given(st.data(), st.sampled_from([None, -1, 0, 7, 10**12, 1e300, "", "../x", [], {}, True]))
def test_an_edited_record_with_new_hashes_is_refused_or_works(sample, tmp_path, data, value):
    members = members_of(sample)
    name = data.draw(st.sampled_from([name for name in members if "/" in name and ".json" in name]))
    places = list(places_in(record := json.loads(members[name])))
    holder, key = places[data.draw(st.integers(0, len(places) - 1))]
    holder[key] = value
    if refusal_of(packed(members | {name: json.dumps(record).encode()}), tmp_path) is None:
        study = digitlab.load("latest")
        assert "Results" in lab_page(study.id)["results"]
        assert all(run.evaluate().images for run in study.runs)


def with_array(content, name, change):
    arrays = dict(np.load(io.BytesIO(content)))
    np.savez(changed := io.BytesIO(), **arrays | {name: change(arrays[name])})
    return changed.getvalue()


@pytest.mark.parametrize(
    ("ending", "array", "change", "cause"),
    [
        ("data.npz", "x_train", lambda images: images[::-1], "does not match its hash"),
        ("final.npz", "layer0.bias", lambda bias: bias + 1, "not the weights"),
        ("final.npz", "layer0.bias", lambda bias: bias.astype(object), "more than numbers"),
        ("test.npz", "labels", lambda labels: labels + 10, "labels do not fit"),
        ("test.npz", "final", lambda chances: chances[1:], "answers do not fit"),
    ],
)
def test_edited_arrays_are_refused(sample, tmp_path, ending, array, change, cause):
    members = members_of(sample)
    name = next(name for name in members if name.endswith(ending))
    members[name] = with_array(members[name], array, change)
    assert cause in refusal_of(packed(members), tmp_path)


@pytest.mark.parametrize("name", ["../outside", "/outside", "runs/../../x/run.json", "runs/x.py"])
def test_nothing_is_written_outside(sample, tmp_path, name):
    assert "has no place" in refusal_of(packed(members_of(sample) | {name: b""}), tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"home", "file.digitlab"}


def test_other_files_and_the_limit(sample, tmp_path, monkeypatch, command):
    assert "no .digitlab file" in refusal_of(b"", tmp_path)
    assert "unpack it" in refusal_of(packed({"ada.digitlab": sample}, rehash=False), tmp_path)
    members = members_of(sample)
    newer = {"digitlab.json": json.dumps({"format": 99})}
    assert "upgrade" in refusal_of(packed(members | newer, rehash=False), tmp_path)
    (good := tmp_path / "good.digitlab").write_bytes(sample)
    status, out, err = command("import", tmp_path / "absent", good)
    assert (status, "Imported" in out, "cannot be read" in err) == (2, True, True)
    monkeypatch.setattr("digitlab.exports.bundles.importing.MOST_FILES", 3)
    assert "the limit" in refusal_of(sample, tmp_path)
