"""Tables of typed columns: their label, their gaps and words, their split and their exports."""

import json
import shlex
import warnings

import numpy as np
import onnxruntime
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import digitlab
from digitlab.analysis.model import Model
from digitlab.data import own
from digitlab.data.readers.source import LabelNeeded
from digitlab.data.split import split
from digitlab.views.explanation import Explanation

pytestmark = pytest.mark.quick

RANDOM = np.random.default_rng(0)
PEOPLE = pd.DataFrame(
    {
        "name": [f"Person {chr(65 + at % 26)}{at}" for at in range(300)],
        "born": [f"19{50 + at % 50}-03-{1 + at % 28:02}" for at in range(300)],
        "port": RANDOM.choice(["Cork", "Dover", "Kiel"], 300),
        "fare": RANDOM.normal(30, 5, 300).round(2),
        "age": np.where(RANDOM.random(300) < 0.2, np.nan, RANDOM.uniform(1, 80, 300).round(1)),
        "seen": 1_700_000_000.5 + RANDOM.integers(60, size=300),
    }
)
PEOPLE["label"] = np.where((PEOPLE.port == "Kiel") | PEOPLE.age.isna(), "yes", "no")
NUMBERS = pd.DataFrame(RANDOM.normal(size=(300, 3)).round(3), columns=list("abc"))
FEW, OTHER = np.arange(300) % 2, np.arange(300) % 3


@pytest.fixture
def saved(tmp_path):
    def save(table, name="t.csv", **options):
        table.to_csv(tmp_path / name, index=False, **options)
        return tmp_path / name

    return save


def label_of(path, **options):
    return next(each.name for each in own.load(path, **options).info.columns if each.is_label)


@pytest.mark.parametrize(
    ("table", "label"),
    [
        (NUMBERS.assign(stroke=FEW), "stroke"),
        (NUMBERS.assign(age=RANDOM.integers(20, 82, 300), stroke=FEW), "stroke"),
        (NUMBERS.assign(Target=FEW, region=OTHER), "Target"),
        (NUMBERS.assign(region=OTHER, Class=FEW), "Class"),
        (NUMBERS[["a", "b"]].assign(kind=np.array(["x", "y"])[FEW]), "kind"),
    ],
)
def test_a_label_that_is_certain_is_taken(table, label, saved):
    assert label_of(saved(table)) == label


@pytest.mark.parametrize(
    ("table", "candidates"),
    [
        (NUMBERS.assign(default=FEW, region_S=OTHER // 2), ["default", "region_S"]),
        (NUMBERS.assign(Survived=FEW)[["Survived", *"abc"]], ["Survived"]),
        (NUMBERS.assign(**{"class": OTHER}, alive=FEW), ["class", "alive"]),
    ],
)
def test_any_other_label_is_asked_for(table, candidates, saved):
    with pytest.raises(LabelNeeded, match="--labels") as refusal:
        own.load(saved(table))
    assert refusal.value.candidates == candidates
    assert label_of(saved(table), labels=candidates[0].upper()) == candidates[0]


def test_a_quantity_is_refused_unless_the_user_insists(saved):
    path = saved(NUMBERS.assign(target=np.arange(300) % 60))
    with pytest.raises(digitlab.InputError, match="looks like a quantity, with 60 values"):
        own.load(path)
    assert len(own.load(path, labels="target").info.class_names) == 60


@pytest.mark.parametrize("gap", ["", "NA", "?", "unknown"])
def test_gaps_and_words_become_inputs_and_the_rest_is_named(gap, saved):
    data = own.load(saved(PEOPLE, na_rep=gap))
    words = [f"port = {word}" for word in ("cork", "dover", "kiel")]
    assert data.info.features == (*words, "fare", "age", "age is missing", "seen")
    assert "name (IDs or names)" in data.info.warnings[0]
    assert "born (dates)" in data.info.warnings[0]
    assert f"age ({PEOPLE.age.isna().sum()})" in data.info.warnings[1]
    inputs, labels = data.pool
    assert ((inputs[:, 2] == 1) | (inputs[:, 5] == 1)).tolist() == (labels == 1).tolist()


def test_ignored_columns_are_left_out_and_stay_in_the_command(saved):
    study = digitlab.study(data=saved(PEOPLE), ignore=["port", 4], seeds=1, epochs=1)
    assert study.data.features == ("age", "age is missing", "seen")
    assert "--ignore port,4" in study.command
    with pytest.raises(digitlab.InputError, match=r"no column prot for --ignore.*port"):
        own.load(saved(PEOPLE), ignore=["prot"])


def test_every_way_to_ask_gives_the_same_answers(saved, tmp_path):
    run = digitlab.train(data=saved(PEOPLE), epochs=20)
    new = PEOPLE[:40].drop(columns="label").assign(port=["KIEL.", "Oslo", "\uff43ork", None] * 10)
    with pytest.warns(UserWarning, match=r"port \(oslo\)"):
        expected = torch.tensor(run.logits(new)).softmax(1).numpy()
    read = run.predict(saved(new[new.columns[::-1]], "new.csv", sep=";", decimal=","))
    assert [each.label for each in read] == np.array(["no", "yes"])[expected.argmax(1)].tolist()
    assert {each.label for each in read[::4]} == {"yes"}

    values = new[["port", "fare", "age", "seen"]].assign(port=[2, -1, 0, np.nan] * 10).to_numpy()
    session = onnxruntime.InferenceSession(run.export(tmp_path / "m.onnx"))
    facts = session.get_modelmeta().custom_metadata_map
    assert (facts["input_type"], json.loads(facts["input_features"])[0]) == (
        "float64",
        "port = cork",
    )
    np.testing.assert_allclose(
        session.run(None, {"pixels": values[:, None]})[0], expected, atol=1e-5
    )
    logits = run.module()(torch.tensor(values[:, None, None]))
    np.testing.assert_allclose(logits.softmax(1).detach(), expected, atol=1e-5)


def test_the_columns_are_ranked_by_name_and_the_score_has_its_baseline(saved, command, tmp_path):
    out = command("train", "--data", saved(PEOPLE.assign(label=PEOPLE.port == "Kiel")), "--name=a")[
        1
    ]
    run = digitlab.load("a")
    first, *rest = run.importances()
    assert (first[0], first[1] > 0.2, max(each[1] for each in rest) < 0.05) == ("port", True, True)
    share = (run.dataset.test.labels == 0).mean()
    baseline = f"commonest class, False, would score {share:.2%}"
    page = run.report(tmp_path / "r.html").read_text()
    assert all(baseline in text for text in (out, page, *run.evaluate().notes))
    assert "One row flows through" in page


def test_identical_rows_stay_on_one_side(saved):
    run = digitlab.train(data=saved(pd.concat([NUMBERS.assign(label=FEW)[:100]] * 3)), epochs=1)
    rows, data = split(run.dataset, run.spec), run.dataset
    parts = data.pool.images[rows.train], data.pool.images[rows.validation], data.test.images
    train, validation, test = ({row.tobytes() for row in part} for part in parts)
    assert (len(test), train & test, validation & test) == (14, set(), set())
    assert len(train & validation) <= 1  # The count of validation rows is no multiple of three.


def test_rows_that_are_alike_by_chance_are_split_freely(saved):
    data = own.load(saved(pd.DataFrame({"a": FEW, "b": OTHER, "label": FEW ^ (OTHER > 0)})))
    assert (len(data.test.labels), data.info.warnings) == (45, ())


@pytest.mark.parametrize("count", [4, 16, 20, 49])
def test_numbered_features_are_no_pictures_unless_a_size_says_so(count, saved):
    path = saved(
        pd.DataFrame(RANDOM.integers(1, 6, (300, count))).add_prefix("q").assign(label=FEW)
    )
    assert own.load(path).info.shape == (1, count)
    if count == 16:
        assert own.load(path, image_size=(4, 4)).info.shape == (4, 4)


@pytest.mark.parametrize("condition", ["shift=1", "turn=10"])
def test_named_columns_cannot_be_moved(condition, saved):
    with pytest.raises(digitlab.InputError, match=condition.partition("=")[0]):
        digitlab.train(data=saved(PEOPLE), epochs=1).evaluate(under=condition)


def test_parquet_s_images_are_the_column_that_its_metadata_names(tmp_path):
    images = RANDOM.integers(256, size=(60, 8, 8), dtype=np.uint8)
    table = pa.table({"box": [[1, 2, 3, 4]] * 60, "scan": images.tolist(), "label": FEW[:60]})
    pq.write_table(table, tmp_path / "plain.parquet")
    with pytest.raises(digitlab.InputError, match="box and scan could be the images"):
        own.load(tmp_path / "plain.parquet")
    described = json.dumps({"info": {"features": {"scan": {"_type": "Image"}}}})
    pq.write_table(
        table.replace_schema_metadata({"huggingface": described}), tmp_path / "t.parquet"
    )
    assert own.load(tmp_path / "t.parquet").info.shape == (8, 8)


def test_a_study_needs_no_validation_unless_it_chooses(saved, command, tmp_path):
    options = {"data": saved(PEOPLE), "validation_images": 0, "epochs": 2, "seeds": 2}
    study = digitlab.study(vary={"dropout": [0, 0.1]}, **options)
    assert (study.runs[0].spec.select, len(study.verdicts)) == ("last", 1)
    assert "nan" not in study.export(tmp_path / "s.csv").read_text()
    assert command(*shlex.split(study.command)[1:])[0] == 0
    file = study.export(tmp_path / "s.digitlab")
    digitlab.delete(study.id)
    assert digitlab.import_file(file).verdicts == study.verdicts
    with pytest.raises(digitlab.InputError, match="must be above 0, to choose lr"):
        digitlab.study(tune={"lr": (0.001, 0.1)}, **options)


def test_a_study_s_configurations_train_equally_long(saved):
    study = digitlab.study(data=saved(PEOPLE), vary={"batch_size": [16, 256]}, widths=[4], seeds=1)
    assert [run.spec.epochs for run in study.runs] == [200, 200]


def test_the_classifier_learns_xor_and_takes_words_and_gaps():
    corners, labels = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert digitlab.Classifier().fit(corners, labels).predict(corners).tolist() == labels
    table = PEOPLE[["port", "fare", "age"]]
    fitted = digitlab.Classifier().fit(table[:200], PEOPLE.label[:200])
    assert fitted.score(table[200:], PEOPLE.label[200:]) == 1


def test_a_split_that_keeps_copies_together_keeps_the_classes_shares():
    values = np.column_stack([np.arange(400.0), np.arange(400.0) ** 2])
    values[:300] = values[:30].repeat(10, axis=0)
    data = own.load((values, np.arange(400) >= 300))
    assert np.bincount(data.test.labels).tolist() == [40, 15]


def test_a_frame_trains_as_it_is_and_odd_new_columns_are_named():
    run = digitlab.train(data=PEOPLE.rename(columns={"label": "alive"}), labels="alive", epochs=5)
    with pytest.warns(UserWarning, match=r"training data lacks.*port \(c, d, k\)"):
        run.logits(PEOPLE.assign(port=PEOPLE.port.str[0]))
    with pytest.warns(UserWarning, match="every value of fare is far"):
        run.logits(PEOPLE.assign(fare=PEOPLE.fare / 1000))
    with pytest.raises(digitlab.InputError, match=r"\(port\) holds numbers"):
        run.logits(PEOPLE.assign(port=OTHER))


def test_a_competition_s_folder_trains_and_its_answers_keep_their_ids(saved, command, tmp_path):
    table = PEOPLE.rename(columns={"label": "Survived"}).assign(PassengerId=range(700, 1000))
    saved(table, "train.csv")
    new = saved(table.drop(columns="Survived").rename(columns=str.lower), "test.csv")
    run = digitlab.train(data=tmp_path, labels="Survived", epochs=1)
    assert "test.csv has no labels" in run.data.reading
    command("predict", new, "--run", run.id, "-o", tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").iloc[:, 0].tolist() == list(range(700, 1000))


def test_dollars_ranges_and_a_test_file_s_full_stops_are_read(saved):
    table = pd.DataFrame({"pay": [f"${1000 + 37 * at:,}" for at in range(300)]})
    table = table.assign(
        kids=np.array(["0", "1", "2", "3+"])[np.arange(300) % 4], label=PEOPLE.label
    )
    data = own.load(saved(table), saved(table.assign(label=table.label + "."), "u.csv"))
    assert data.info.columns[0].median == 1000 + 37 * 149.5
    assert (data.info.columns[1].words, data.info.class_names) == (
        ("0", "1", "2", "3+"),
        ("no", "yes"),
    )


def test_the_classifier_warns_of_new_words_and_odd_units():
    table = PEOPLE[["port", "fare", "age"]]
    fitted = digitlab.Classifier(epochs=1).fit(table, PEOPLE.label)
    with pytest.warns(UserWarning, match=r"training data lacks.*port \(oslo\)") as caught:
        fitted.predict_proba(table.assign(port="Oslo"))
    assert [each.filename for each in caught] == [__file__]
    with pytest.warns(UserWarning, match="every value of fare is far"):
        fitted.predict(table.assign(fare=table.fare / 1000))
    with warnings.catch_warnings(action="error"):
        fitted.predict_proba(table)


def test_the_explanation_shows_values_as_they_were_given(saved, tmp_path):
    values = {"kids": OTHER, "fare": FEW * RANDOM.uniform(1, 500, 300).round(2)}
    table = pd.DataFrame(values | {"dose": (1 + OTHER) / 1e8, "label": FEW})
    run = digitlab.train(data=saved(table), epochs=1)
    for image in run.dataset.test.images:
        for column, value, *_ in Explanation(Model.of(run), image).named_influences().rows:
            assert value in {f"{each:g}" for each in table[column]}
    page = run.report(tmp_path / "r.html").read_text()
    assert "values at the training mean have no say" in page
    assert f"among {run.spec.validation_images} validation rows" in page
    assert "2 classes and 3 inputs" in page


def test_predict_tells_an_id_from_a_row_number(saved, command):
    run = digitlab.train(data=saved(PEOPLE), epochs=1)
    new = PEOPLE[:3].drop(columns="name")
    plain, with_ids = saved(new, "plain.csv"), saved(new.assign(id=[892, 2, 1]), "ids.csv")
    assert command("predict", with_ids, "--run", run.id).out.count("ids.csv, ID ") == 3
    assert command("predict", plain, plain, "--run", run.id).out.count("plain.csv, row ") == 6


@pytest.mark.parametrize("table", [PEOPLE, NUMBERS, PEOPLE[["port", "born", "label"]]])
def test_predict_asks_for_a_run_for_a_table_of_columns(table, saved, command):
    status, _, error = command("predict", saved(table))
    assert (status, error.count("\n"), error.rstrip()[-10:]) == (2, 1, "with --run")
