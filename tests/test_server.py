import http.client
import io
import json
import signal
import socket
import zipfile
from urllib.parse import urlsplit

import pytest
from conftest import quick, quick_study
from starlette.datastructures import UploadFile

import digitlab
from digitlab import server as door
from digitlab.data.mnist import INFO
from digitlab.errors import SettingError
from digitlab.lab import Lab
from digitlab.lab.form import read_form
from digitlab.lab.panels import PANELS
from digitlab.lab.questions import QUESTIONS
from digitlab.server.uploads import take_upload
from digitlab.store import Store


def ask(server, path, body=None, **headers):
    connection = http.client.HTTPConnection(urlsplit(server.url).netloc)
    content = json.dumps(body) if isinstance(body, dict) else body
    connection.request(
        "GET" if body is None else "POST",
        path,
        content,
        {k.replace("_", "-"): v for k, v in headers.items()},
    )
    with connection.getresponse() as response:
        answer = response.status, response.read()
    connection.close()
    return answer


def test_it_listens_on_loopback_and_moves_over_when_its_port_is_taken(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        monkeypatch.setattr(door, "DEFAULT_PORT", port)
        with door.listen(None) as listener:
            assert listener.getsockname()[0] == "127.0.0.1"
            assert listener.getsockname()[1] != port
        with pytest.raises(SettingError, match="in use"):
            door.listen(port)


def test_it_refuses_what_is_not_its_own_page(server):
    run = quick()
    delete = {"subject": run.id}
    assert ask(server, "/")[0] == 200
    assert ask(server, "/", Host="attacker.example")[0] == 403
    for origin in ("http://attacker.example", "null", "http://127.0.0.1:1"):
        assert ask(server, "/api/delete", delete, Origin=origin)[0] == 403
    assert ask(server, "/api/delete")[0] == 405
    assert ask(server, "/api/view", b"", Content_Length=str(door.MAX_BODY_BYTES + 1))[0] == 413
    assert ask(server, "/api/view", b"{nonsense")[0] == 400
    assert ask(server, "/lab/static/../__init__.py")[0] == 404
    for path in ("..", "../runs", str(run.folder), ""):
        assert ask(server, "/api/delete", {"subject": path})[0] == 400
    assert digitlab.load(run.id).status == "completed"


def test_starting_twice_joins_and_ctrl_c_stores_the_study(server):
    request = {"state": {"epochs": "1000"}}
    first, second = (json.loads(ask(server, "/api/start", request)[1]) for _ in range(2))
    assert first["id"] == second["id"]
    server.send_signal(signal.SIGINT)
    assert server.wait(30) == 0
    assert digitlab.load(first["id"]).status == "stopped"


def call(lab, action, **request):
    return lab.handle(action, json.dumps(request).encode())


@pytest.mark.parametrize(
    "name",
    [
        "page",
        "label",
        "answer",
        "image",
        "show",
        "run",
        "removed",
        "checkpoint",
        "preset",
        "plan",
        "vary",
        "widths",
        "id",
    ],
)
def test_an_edited_link_still_draws_the_page(name):
    lab, run = Lab(Store(), on_start=print), quick()
    for value in ("999999", "-1", "<b>"):
        for state in ({name: value}, {"id": run.id, name: value}):
            reply = call(lab, "view", state=state, panels=list(PANELS))
            assert reply.status == 200
            assert b"<b>" not in reply.body


def test_a_full_disk_ends_the_session_with_its_cause(monkeypatch):
    sessions = []
    lab = Lab(Store(), on_start=sessions.append)
    call(lab, "start", state={"preset": "tiny", "train_images": "100", "epochs": "1"})
    monkeypatch.setattr(
        "os.fsync", lambda _: (_ for _ in ()).throw(OSError(28, "No space left on device"))
    )
    while sessions[0].advance():
        pass
    drawn = json.loads(
        call(lab, "view", state={"id": sessions[0].study.record.id}, panels=list(PANELS)).body
    )
    assert "No space left" in drawn["panels"]["status"]
    assert not drawn["busy"]


def test_the_questions_are_valid_and_the_python_call_is_the_same_study():
    for question in QUESTIONS:
        form = read_form(question.fields, INFO)
        assert form.errors == {}
    form = read_form(
        {
            "preset": "tiny",
            "epochs": "1",
            "train_images": "100",
            "seeds": "1",
            "vary": "lr",
            "values": "0.1,0.2",
        },
        INFO,
    )
    assert eval(form.python()).design == form.design


def test_the_source_and_the_split_can_be_saved():
    lab = Lab(Store(), on_start=print)
    names = zipfile.ZipFile(io.BytesIO(call(lab, "download", subject="source").body)).namelist()
    assert {"digitlab/kernel/kernel.c", "digitlab/training/loop.py"} <= set(names)
    split = json.loads(call(lab, "download", subject="split").body)
    assert (len(split["train"]), len(split["validation"])) == (50_000, 10_000)


def test_damaged_weights_spoil_only_the_panels_that_need_them():
    run, other = quick(), quick(seed=1)
    (other.folder / "selected.npz").replace(run.folder / "selected.npz")
    reply = call(Lab(Store(), on_start=print), "view", state={"id": run.id}, panels=list(PANELS))
    drawn = json.loads(reply.body)["panels"]
    assert ("damaged" in drawn["explain"], "damaged" in drawn["results"]) == (True, False)


@pytest.mark.parametrize("name", ["../escaped.csv", "a/../../escaped.csv", "", "a\0b"])
def test_an_uploads_name_cannot_lead_elsewhere(name, tmp_path):
    for attempt in (name, str(tmp_path / "absolute.csv")):
        with pytest.raises(digitlab.InputError, match="cannot be taken"):
            take_upload(Store(), [UploadFile(io.BytesIO(b"1"), filename=attempt)], "")
    assert not (tmp_path / "absolute.csv").exists()


def test_a_study_opens_on_the_checkpoint_that_it_judges_and_a_strange_id_is_explained():
    lab, study = (
        Lab(Store(), on_start=print),
        quick_study(plan="baseline", seeds=1, measure="final-loss"),
    )
    assert (
        b"Test results at the final"
        in call(lab, "view", state={"id": study.id}, panels=["results"]).body
    )
    assert b"another computer" in call(lab, "view", state={"id": "abc123"}, panels=["status"]).body
