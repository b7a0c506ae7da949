import pytest
from conftest import QUICK_FLAGS, quick, quick_study

import digitlab
from digitlab.errors import InputError


def test_a_name_is_shown_and_serves_as_an_id(command, tmp_path):
    name = "Zoë's <b>best</b>: 1"
    assert name in command("train", "--preset=tiny", f"--name={name}", *QUICK_FLAGS).out
    run = digitlab.load(f" {name.upper()} ")
    assert name in command("runs").out
    assert run.records()[0]["name"] == name
    assert "&lt;b&gt;best" in run.report(tmp_path / "run.html").read_text()
    assert quick(start_from=f"{name}:final").spec.start_from == f"{run.id}:final"
    study = quick_study(name="s")
    assert "s: tiny" in command("runs").out
    assert "<title>s</title>" in digitlab.report("s", tmp_path / "study.html").read_text()
    assert digitlab.delete("s")[0] == study.id


def test_a_name_outranks_a_prefix_and_one_of_two_is_refused(command):
    first, second = quick(), quick(seed=1)
    assert command("rename", second.id, first.id[:4]).status == 0
    assert digitlab.load(first.id[:4]).id == second.id
    with pytest.raises(InputError, match="and begins the ID"):
        digitlab.delete(first.id[:4])
    digitlab.rename(first.id, first.id[:4])
    with pytest.raises(InputError, match=r"is the name of .*use an ID"):
        digitlab.delete(first.id[:4])
    assert digitlab.rename(first.id, " ").name is None


@pytest.mark.parametrize(
    "name", ["Latest", "0123456789", "stored:1", "a\x1b[0m", "x" * 61, "", "a:final"]
)
def test_a_name_that_could_not_serve_is_refused_before_training(name):
    with pytest.raises(InputError, match="name must be"):
        quick(name=name)
    assert not digitlab.runs()


def test_a_name_changes_nothing_that_is_reused():
    quick(name="mine")
    assert quick_study(seeds=1, name="other").configurations[0].reused == 1


def test_a_run_that_was_named_outlives_its_study():
    study = quick_study(seeds=2)
    kept = digitlab.rename(study.runs[0].id, "my best")
    digitlab.delete(study.id)
    assert [run.id for run in digitlab.runs()] == [kept.id]


def test_a_study_of_one_run_stands_for_that_run(tmp_path):
    study = quick_study(seeds=1, name="alone")
    (run,) = study.runs
    assert digitlab.evaluate("alone").run == digitlab.evaluate(study.id).run == run.id
    assert digitlab.export("alone", tmp_path / "model.safetensors").exists()
    with pytest.raises(digitlab.InputError, match="is a study"):
        digitlab.evaluate(quick_study(seeds=2).id)
