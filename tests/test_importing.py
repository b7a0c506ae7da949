"""What importing refuses: a small file that would cost much, and a score that was not earned."""

import io
import json
import shutil
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
from conftest import quick, quick_study
from test_bundles import members_of, packed, refusal_of

import digitlab
from digitlab.settings.options import MAX_RUNS
from digitlab.store import Store

FEW = {"train_images": 60, "validation_images": 20, "test_images": 40}


@pytest.fixture(scope="module")
def members(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sender")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DIGITLAB_HOME", str(folder))
        study = quick_study(plan="subsets", widths=[4, 4, 4], seeds=1, **FEW)
        return members_of(study.export(folder / "sample.digitlab").read_bytes())


def changed(members, ending, change, level=9):
    """Returns a file with new hashes, in which one member is changed and compressed."""
    name = next(name for name in members if name.endswith(ending))
    rehashed = members_of(packed(members | {name: change(members[name])}))
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr(name, rehashed.pop(name), zipfile.ZIP_DEFLATED, level)
        for other, each in rehashed.items():
            archive.writestr(other, each)
    return content.getvalue()


def editing(path, change):
    def edit(content):
        holder = record = json.loads(content)
        *parents, last = [int(key) if key.isdigit() else key for key in path.split(".")]
        for key in parents:
            holder = holder[key]
        holder[last] = change(holder[last])
        return json.dumps(record).encode()

    return edit


def with_extra(value, count):
    return lambda content: content.rstrip()[:-1] + b',"extra":[' + value * count + b"0]}"


def with_arrays(headers, method=zipfile.ZIP_STORED):
    def add(content):
        with zipfile.ZipFile(file := io.BytesIO(content), "a", method) as archive:
            for index, shape in enumerate(headers):
                with archive.open(f"{index}.npy", "w") as member:
                    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
                    np.lib.format.write_array_header_1_0(member, header)
        return file.getvalue()

    return add


def with_seeds(content):
    record = json.loads(content)
    record["layout"]["seeds"] *= 2000
    record["design"]["seeds"] = 2000
    return json.dumps(record | {"slots": [slots * 2000 for slots in record["slots"]]}).encode()


COSTLY = {
    "empty objects": ("run.json", with_extra(b"{},", 2_000_000)),
    "objects that compress less": ("run.json", with_extra(b"{},", 100_000)),
    "one long text": ("run.json", editing("machine", lambda _: "x" * 5_000_000)),
    "a study's lists": ("study.json", with_extra(b"[[[[]]]],", 600_000)),
    "zeros": ("final.npz", lambda content: content + bytes(5_000_000)),
    "many arrays": ("final.npz", with_arrays([(0,)] * 2000)),
    "sizes that cancel": ("final.npz", with_arrays([(10**12,), (-(10**12),)])),
    "a zip in a zip": ("final.npz", with_arrays([(0,)], zipfile.ZIP_DEFLATED)),
    "runs": ("study.json", with_seeds),
    "orders of branches": ("study.json", editing("layout.variants.0.cells.3.0", lambda _: [1] * 9)),
    "variants": ("study.json", editing("layout.variants", lambda variants: variants * 3000)),
    "a label": ("study.json", editing("layout.configurations.0.label", lambda _: "x" * 100_000)),
}


@pytest.mark.parametrize("case", COSTLY)
def test_a_small_file_that_would_cost_much_is_refused(members, tmp_path, case):
    assert "damaged" in refusal_of(changed(members, *COSTLY[case]), tmp_path)


def test_a_record_is_refused_before_it_fills_memory(members, tmp_path):
    content = changed(members, "run.json", with_extra(b"{},", 1_000_000), level=1)
    tracemalloc.start()
    refusal, (_, peak) = refusal_of(content, tmp_path), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert "holds far more" in refusal
    assert peak < 15_000_000


def test_the_largest_honest_run_is_imported(tmp_path):
    run = quick(widths=[1] * 64, init="zeros", epochs=1, **FEW)
    record = json.loads((path := run.folder / "run.json").read_text())
    record["spec"]["epochs"] = 2000
    (row,) = record["history"]
    record["history"] = [row | {"epoch": n, "step": n * row["step"]} for n in range(1, 2001)]
    record["layers"] *= 7
    record["sources"] = dict.fromkeys(("model", "optimizer", "loss"), '[{"",}],' * 125_000)
    members = members_of(run.export(tmp_path / "run.digitlab").read_bytes())
    whole = json.dumps(record, indent=2).encode()
    assert refusal_of(changed(members, path.name, lambda _: whole, level=1), tmp_path) is None


def test_the_largest_honest_study_is_imported(members, tmp_path):
    def enlarge(content):
        record = json.loads(content)
        record["design"] |= {"plan": "single", "seeds": MAX_RUNS // 4}
        record["layout"] |= {"variants": [], "seeds": list(range(MAX_RUNS // 4))}
        record["slots"] = [[*slots, *[{}] * (MAX_RUNS // 4 - 1)] for slots in record["slots"]]
        return json.dumps(record, indent=2).encode()

    assert refusal_of(changed(members, "study.json", enlarge, level=1), tmp_path) is None


def test_data_that_is_nearly_blank_is_imported(tmp_path):
    images, labels = np.zeros((60, 256, 256), np.uint8), np.arange(60) % 2
    images[np.arange(60), labels, np.arange(60)] = 255
    run = digitlab.train(data=(images, labels), widths="none", epochs=1)
    file = run.export(tmp_path / "run.digitlab", with_data=True)
    assert refusal_of(file.read_bytes(), tmp_path) is None


@pytest.mark.parametrize("checkpoint", ["selected", "final"])
@pytest.mark.parametrize(
    ("score", "change", "cause"),
    [
        ("loss", lambda loss: loss - 1e-5, "loss"),
        ("loss", lambda loss: loss + 1e-5, "loss"),
        ("accuracy", lambda accuracy: accuracy + 0.01, "accuracy"),
        ("correct", lambda count: count + 1, "accuracy"),
        ("images", lambda count: count + 1, "number of test images"),
        ("collapsed", lambda flag: not flag, "mark of collapse"),
        ("calibration_error", lambda error: error + 1e-5, "calibration error"),
    ],
)
def test_an_edited_score_is_refused(members, tmp_path, checkpoint, score, change, cause):
    content = changed(members, "run.json", editing(f"test.{checkpoint}.{score}", change))
    assert f"the {cause} is not that of the stored answers" in refusal_of(content, tmp_path)


def test_probabilities_that_were_stored_as_zero_still_bound_the_loss(tmp_path):
    run = quick(widths="none", optimizer="sgd", lr=30, **FEW | {"test_images": 500})
    stored = Store().runs().found[0]
    right = stored.probabilities()[np.arange(500), stored.test_labels()]
    assert (right == 0).any()
    members = members_of(run.export(tmp_path / "run.digitlab").read_bytes())
    assert refusal_of(packed(members), tmp_path) is None
    edited = changed(members, "run.json", editing("test.selected.loss", lambda _: 1.0))
    assert "the loss is not" in refusal_of(edited, tmp_path)


@pytest.mark.parametrize("store", ["format-1", "format-1-optimisers", "format-2"])
def test_the_scores_of_every_stored_format_are_accepted(store, home, tmp_path):
    shutil.copytree(Path(__file__).with_name("stored") / store, home)
    file = digitlab.load("latest").export(tmp_path / "old.digitlab")
    assert refusal_of(file.read_bytes(), tmp_path) is None
