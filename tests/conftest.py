import gc
import json
import math
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import NamedTuple

import pytest
import uvicorn
from hypothesis import settings

# Threads of PyTorch's and NumPy's would spin, waiting for cores that the other workers hold.
# Those libraries read this when they load, so it comes before the package is imported.
os.environ |= {"OMP_WAIT_POLICY": "PASSIVE", "OPENBLAS_NUM_THREADS": "1"}


import digitlab
from digitlab import cli, parallel
from digitlab.engines.native import NativeEngine
from digitlab.store import Store
from digitlab.web import server as serving
from digitlab.web.server.access import Secret

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")

pytest_plugins = ["browsing"]

QUICK = {"train_images": 600, "validation_images": 200, "test_images": 300, "epochs": 2}
QUICK_FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in QUICK.items()]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test has a store of its own."""
    monkeypatch.setenv("DIGITLAB_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(autouse=True, scope="session")
def no_waiting_for_the_disk():
    """No test cuts the power, and flushing a small run takes longer than training it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda _: None)
        yield


@pytest.fixture(autouse=True, scope="session")
def work_stays_in_this_process():
    """Otherwise the machine's load would decide whether other processes take a test's work."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parallel, "WORTHWHILE_SECONDS", math.inf)
        yield


def quick(**settings):
    return digitlab.train(**{"preset": "tiny", **QUICK, **settings})


class Output(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def command(capsys):
    """Runs the command line in this process."""

    def run(*arguments):
        capsys.readouterr()
        status = cli.run([str(argument) for argument in arguments])
        return Output(status, *capsys.readouterr())

    return run


def spawn(*arguments, **options):
    """Starts the command line in a process of its own."""
    pipes = {
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
        "text": True,
        "env": dict(os.environ),
    }
    return subprocess.Popen(
        [sys.executable, "-m", "digitlab", *map(str, arguments)], **pipes | options
    )


def quick_study(**options):
    varied = options.get("vary", {})
    settings = {
        name: value for name, value in {"preset": "tiny", **QUICK}.items() if name not in varied
    }
    return digitlab.study(**settings | options)


def hashes(study):
    return [run.weights_sha256 for run in study.runs]


@pytest.fixture
def server(home):
    """The lab's server in a thread. Its `url` has the secret, and ends ready for more."""
    secret = Secret()
    application = serving.application(Store(), secret)
    running = uvicorn.Server(uvicorn.Config(application, log_config=None, ws="none"))
    with serving.listen(0) as listener, ThreadPoolExecutor(1) as thread:
        served = thread.submit(running.run, [listener])
        port = listener.getsockname()[1]
        yield SimpleNamespace(url=f"http://127.0.0.1:{port}/?token={secret.token}&")
        running.should_exit = True
        served.result()


@pytest.fixture
def slow_training(server, monkeypatch):
    """The server trains slowly until `hurry` is called, which leaves the cores to the browser."""
    event, train = threading.Event(), NativeEngine.train

    def after_a_pause(engine, steps):
        event.wait(0.2)
        return train(engine, steps)

    monkeypatch.setattr(NativeEngine, "train", after_a_pause)
    return SimpleNamespace(hurry=event.set)


@pytest.fixture
def server_process():
    """`digitlab` in a process of its own, with a `url` like that of `server`."""
    with spawn("--no-browser", "--port=0") as process:
        process.url = process.stdout.readline().split()[4] + "&"
        yield process
        process.kill()


@pytest.fixture(scope="session")
def reader(tmp_path_factory):
    """A run that reads other people's handwriting well."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DIGITLAB_HOME", str(tmp_path_factory.mktemp("reader")))
        return digitlab.train(preset="sprint", distortion=0.8, thickness=0.6, upstrokes=0.08)


@pytest.fixture(scope="session")
def handed_in(tmp_path_factory):
    import classroom

    return classroom.handed_in(tmp_path_factory.mktemp("class"))


def pytest_collection_finish():
    """Spare the garbage collector from walking PyTorch and the other libraries again and again."""
    gc.freeze()


def pytest_collection_modifyitems(items):
    """The slowest files begin first, so that no worker is left with one of them at the end."""
    names = (
        "site lab_browser lab_course pictures resuming cluster verdicts lab_page numbers reports "
        "error_rates examples signs studies own_code learning tutorial"
    )
    slowest = [f"test_{name}.py" for name in names.split()]
    items.sort(key=lambda item: (*slowest, item.path.name).index(item.path.name))
