import os
import re
import signal
import subprocess
import sys
import time

import pytest
from conftest import QUICK_FLAGS, quick, spawn
from datafiles import digits

import digitlab
from digitlab.training.record import Epoch

pytestmark = pytest.mark.quick


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"]])
def test_help_imports_no_numpy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "digitlab", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Usage" in done.stdout
    assert "typer" in done.stderr
    assert "numpy" not in done.stderr


def test_train_prints_a_clean_summary_into_a_pipe(command):
    status, out, err = command("train", *QUICK_FLAGS)
    assert (status, err) == (0, "")
    assert f"Test accuracy {digitlab.load().test.selected.accuracy:.2%}" in out
    assert not {"\x1b", "\r"} & set(out)


def test_json_is_the_same_from_train_show_runs_and_python(command):
    run = command(
        "train", "--preset", "tiny", "--drop-branches", "1,3", "--json", *QUICK_FLAGS
    ).json
    assert run["spec"]["drop_branches"] == [1, 3]
    assert {"accuracy", "loss"} <= run["test"]["selected"].keys() & run["test"]["final"].keys()
    assert command("show", run["id"], "--json").json == run == digitlab.load().to_dict()
    assert command("runs", "--json").json == [run]
    assert run["weights_sha256"] == quick(drop_branches=[1, 3]).weights_sha256


def test_show_evaluate_and_delete(command):
    run = quick()
    assert "selected" in command("show", "latest").out
    assert run.id in command("runs").out
    assert len(command("evaluate", run.id, "--remove-branches", "each").out.splitlines()) == 18
    final = command("evaluate", run.id, "--checkpoint", "final", "--json").json
    assert final["accuracy"] == run.test.final.accuracy
    assert command("delete", run.id).status == 0
    assert "No runs" in command("runs").out


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ("train --epochs 0", "--epochs must be a whole number from 1"),
        ("train --lr nan", "--lr must be"),
        ("train --drop-branches 1", "--drop-branches needs a residual network"),
        ("train --backend cuda", "--backend must be one of auto, native"),
        ("train --threads 0", "--threads must be"),
        ("train --epoch 3", "--epochs"),
        ("trian", "trian"),
        ("show latest", "no runs"),
        ("delete", "ID"),
    ],
)
def test_bad_input_exits_2_with_one_line_and_stores_nothing(command, home, arguments, says):
    status, out, err = command(*arguments.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert says in err
    assert not home.exists()


def test_a_diverged_run_exits_1_and_cannot_be_evaluated(command):
    trained = command("train", "--preset", "tiny", "--lr", "1e12", "--json", *QUICK_FLAGS)
    assert (trained.status, trained.json["status"]) == (1, "diverged")
    assert "has no model" in command("evaluate", "latest").err


def test_ctrl_c_stores_the_history_and_then_interrupts():
    def press_after_two_epochs(event):
        if isinstance(event, Epoch) and event.epoch == 2:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        quick(epochs=100, on_event=press_after_two_epochs)
    run = digitlab.load()
    assert (run.status, len(run.history), run.test) == ("stopped", 2, None)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP], ids=lambda number: number.name)
def test_kill_and_a_closed_terminal_keep_what_has_finished(number, home):
    with spawn("study", "--preset=tiny", "--seeds=1000", *QUICK_FLAGS) as process:
        while process.poll() is None and not any(home.glob("runs/*")):
            time.sleep(0.02)
        process.send_signal(number)
        assert "To resume it" in process.communicate()[0]
    study = digitlab.load()
    assert (process.returncode, study.status) == (-number, "stopped")
    assert any(run.test for run in study.runs)


def test_redirected_output_is_utf8_whatever_the_code_page():
    images, labels = digits(60)
    digitlab.train(data=(images, labels % 2), class_names=["猫", "犬"], epochs=1)
    with spawn(
        "evaluate", env=os.environ | {"PYTHONIOENCODING": "cp1252"}, encoding="utf-8"
    ) as process:
        assert "猫" in process.communicate()[0]


@pytest.mark.parametrize("verb", [[], ["train"], ["runs"]], ids=str)
def test_help_shows_no_value_beside_a_switch(command, verb):
    shown = command(*verb, "--help").out
    assert "--help" in shown
    assert not re.search(r"<bool>|--plain +VALUE", shown)
