import http.client
import io
import json
import mimetypes
import signal
import socket
import zipfile
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import psutil
import pytest
from conftest import quick, quick_study, spawn
from datafiles import digits, frame, png

import digitlab
from digitlab.data import own
from digitlab.data.mnist import INFO
from digitlab.errors import SettingError
from digitlab.settings.options import DATA_SETTINGS
from digitlab.store import Store
from digitlab.studies.runner import Runner
from digitlab.web import server as serving
from digitlab.web.lab import Lab
from digitlab.web.lab.form import UPLOAD_FIELDS, read_form
from digitlab.web.lab.panels import PANELS
from digitlab.web.server import application
from digitlab.web.server.access import WHERE_TO_FIND_IT, Secret


def exchange(server, path, body=None, **headers):
    connection = http.client.HTTPConnection(urlsplit(server.url).netloc)
    content = json.dumps(body) if isinstance(body, dict) else body
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    connection.request("GET" if body is None else "POST", path, content, headers)
    with connection.getresponse() as response:
        answer = response.status, response.read(), response.headers
    connection.close()
    return answer


def ask(server, path, body=None, **headers):
    """As a browser does once it has opened the printed address."""
    cookie = exchange(server, f"/?{urlsplit(server.url).query}")[2]["set-cookie"]
    return exchange(server, path, body, Cookie=cookie.partition(";")[0], **headers)[:2]


def upload(server, *files, **texts):
    """Each file is its setting, its name and its content."""
    parts = [(f'name="{name}"', text.encode()) for name, text in texts.items()]
    parts += [(f'name="{setting}"; filename="{name}"', content) for setting, name, content in files]
    body = b"".join(
        f"--edge\r\nContent-Disposition: form-data; {head}\r\n\r\n".encode() + content + b"\r\n"
        for head, content in parts
    )
    kind = "multipart/form-data; boundary=edge"
    return json.loads(ask(server, "/api/upload", body + b"--edge--\r\n", Content_Type=kind)[1])


def test_without_the_secret_there_is_only_a_message(server_process):
    run = quick()
    token = urlsplit(server_process.url).query.removeprefix("token=").strip("&")
    for path, body in (
        ("/", None),
        ("/?token=", None),
        (f"/?token={token[:-1]}", None),
        ("/?token=%C3%A9", None),
        ("/web/lab/static/page.js", None),
        ("/plotly.min.js", None),
        ("/api/view", {"panels": ["earlier"]}),
        ("/api/delete", {"subject": run.id}),
        ("/api/upload", b"x"),
    ):
        status, content, headers = exchange(server_process, path, body)
        assert (status, content.decode(), headers["set-cookie"]) == (403, WHERE_TO_FIND_IT, None)
    assert digitlab.load(run.id).status == "completed"
    status, _, headers = exchange(server_process, f"/?id={run.id}&token={token}")
    assert (status, headers["location"]) == (303, f"/?id={run.id}")
    assert "HttpOnly" in headers["set-cookie"]


def test_the_address_that_the_browser_is_started_with_works_once(tmp_path, monkeypatch):
    (tmp_path / "browser").write_text('#!/bin/sh\necho "$1" >&2\n')
    (tmp_path / "browser").chmod(0o755)
    monkeypatch.setenv("BROWSER", str(tmp_path / "browser"))
    with spawn("--port=0") as process:
        process.url = process.stderr.readline().strip()
        statuses = [exchange(process, f"/?{urlsplit(process.url).query}")[0] for _ in range(2)]
        process.kill()
    assert statuses == [303, 403]


def test_an_upload_takes_every_data_option_and_gets_a_name_of_its_own(server):
    images, labels = digits(40)
    images = images[:, ::2]
    table = frame(images.transpose(0, 2, 1), labels).drop(columns="label").to_csv(index=False)
    answers = pd.DataFrame({"writer": labels % 3, "odd": labels % 2}).to_csv(index=False)
    files = [("data", "a.csv", table.encode()), ("labels", "b.csv", answers.encode())]
    options = {"image_size": "14x28", "transpose": "true", "class_names": "even, odd"}
    assert "with “Labels”" in upload(server, *files, **options)["error"]
    assert "a.csv: " in upload(server, files[0])["error"][:7]
    stored = Store().dataset(upload(server, *files, labels="odd", **options)["data"])
    expected = own.load((images, labels % 2), class_names=["even", "odd"])
    assert (stored.info.name, stored.info.sha256) == ("a.csv", expected.info.sha256)
    assert (
        Store()
        .dataset(upload(server, *files, labels="writer", image_size="28x14")["data"])
        .info.name
        == "a.csv (2)"
    )
    assert set(UPLOAD_FIELDS) == set(DATA_SETTINGS) - {"data"}


def test_typed_text_never_reads_a_file_of_the_servers(server, tmp_path):
    images, labels = digits(40)
    table = ("data", "a.csv", frame(images, labels).drop(columns="label").to_csv().encode())
    np.savetxt(tmp_path / "secret.csv", labels, "%d")
    assert "error" in upload(server, table, labels=str(tmp_path / "secret.csv"))
    (tmp_path / "names.txt").write_text("\n".join("abcdefghij"))
    table = ("data", "a.csv", frame(images, labels).to_csv().encode())
    assert "error" in upload(server, table, class_names=str(tmp_path / "names.txt"))


def test_an_upload_of_many_large_files_needs_few_descriptors(server_process):
    psutil.Process(server_process.pid).rlimit(psutil.RLIMIT_NOFILE, (40, 40))
    files = []
    for number, (image, label) in enumerate(zip(*digits(50), strict=True)):
        files.append(("data", f"set/{label}/{number}.png", png(image) + bytes(1_100_000)))
    assert Store().dataset(upload(server_process, *files)["data"]).info.name == "set"


def test_an_upload_outlives_its_runs_until_it_is_deleted_by_name(server, command):
    name = upload(server, ("data", "a.csv", frame(*digits(40)).to_csv().encode()))["data"]
    study = digitlab.study(data=name, seeds=1, epochs=1)
    assert "needed by 1 run" in command("delete", name).err
    assert name not in digitlab.delete(study)
    assert name in command("runs").out
    assert ask(server, "/api/delete", {"subject": name})[0] == 200
    assert Store().datasets() == []


def test_it_listens_on_loopback_and_moves_over_when_its_port_is_taken(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        monkeypatch.setattr(serving, "DEFAULT_PORT", port)
        with serving.listen(None) as listener:
            assert listener.getsockname()[0] == "127.0.0.1"
            assert listener.getsockname()[1] != port
        with pytest.raises(SettingError, match="in use"):
            serving.listen(port)


@pytest.mark.quick
def test_it_refuses_what_is_not_its_own_page(server):
    run = quick()
    delete = {"subject": run.id}
    assert ask(server, "/")[0] == 200
    assert ask(server, "/", Host="attacker.example")[0] == 403
    for origin in ("http://attacker.example", "null", "http://127.0.0.1:1"):
        assert ask(server, "/api/delete", delete, Origin=origin)[0] == 403
    assert ask(server, "/api/delete")[0] == 405
    assert ask(server, "/api/view", b"", Content_Length=str(serving.MAX_BODY_BYTES + 1))[0] == 413
    assert ask(server, "/api/view", b"{nonsense")[0] == 400
    assert ask(server, "/web/lab/static/../__init__.py")[0] == 404
    for path in ("..", "../runs", str(run.folder), ""):
        assert ask(server, "/api/delete", {"subject": path})[0] == 400
    assert digitlab.load(run.id).status == "completed"


def test_a_second_start_is_refused_and_ctrl_c_stores_the_study(server_process):
    request = {"state": {"epochs": "1000"}}
    first, second = (json.loads(ask(server_process, "/api/start", request)[1]) for _ in range(2))
    assert "another experiment is training" in second["error"]
    server_process.send_signal(signal.SIGINT)
    assert server_process.wait(30) == 0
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
@pytest.mark.quick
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


def test_a_late_stop_or_resume_acts_only_on_the_study_that_it_names():
    lab, state = Lab(Store(), on_start=print), {"train_images": "100", "epochs": "1"}
    ids = []
    for _ in range(2):
        ids.append(json.loads(call(lab, "start", state=state).body)["id"])
        call(lab, "stop", subject="an earlier study")
        assert not lab.session.stopping
        call(lab, "stop", subject=ids[-1])
        all(iter(lab.session.advance, False))
    reply = call(lab, "resume", state={"id": ids[1]}, target={"id": ids[0]})
    assert [lab.session.study.record.id, json.loads(reply.body)["id"]] == ids
    all(iter(lab.session.advance, False))


def test_the_python_call_is_the_same_study():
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
        Store(),
    )
    assert eval(form.python()).design == form.design


def test_the_source_and_the_split_can_be_saved():
    lab = Lab(Store(), on_start=print)
    names = zipfile.ZipFile(io.BytesIO(call(lab, "download", subject="source").body)).namelist()
    assert {"digitlab/kernel/kernel.c", "digitlab/training/loop.py"} <= set(names)
    split = json.loads(call(lab, "download", subject="split").body)
    assert (len(split["train"]), len(split["validation"])) == (55_000, 5_000)


def test_damaged_weights_spoil_only_the_panels_that_need_them():
    run, other = quick(), quick(seed=1)
    (other.folder / "selected.npz").replace(run.folder / "selected.npz")
    reply = call(Lab(Store(), on_start=print), "view", state={"id": run.id}, panels=list(PANELS))
    drawn = json.loads(reply.body)["panels"]
    assert ("damaged" in drawn["explain"], "damaged" in drawn["results"]) == (True, False)


def test_an_uploads_name_cannot_lead_elsewhere(server, tmp_path):
    for name in ("../escaped.csv", "a/../../escaped.csv", "", str(tmp_path / "absolute.csv")):
        assert "cannot be taken" in upload(server, ("data", name, b"1"))["error"]
    assert "cannot be taken" in upload(server, ("..", "a.csv", b"1"))["error"]
    assert not (tmp_path / "absolute.csv").exists()


def test_a_study_opens_on_the_checkpoint_that_it_judges_and_a_strange_id_is_explained():
    lab, study = (
        Lab(Store(), on_start=print),
        quick_study(plan="baseline", seeds=1, measure="final-loss"),
    )
    assert (
        b"test results at the final"
        in call(lab, "view", state={"id": study.id}, panels=["results"]).body
    )
    assert b"another computer" in call(lab, "view", state={"id": "abc123"}, panels=["status"]).body


def test_scripts_keep_their_type_whatever_the_system_says(monkeypatch):
    mimetypes.init()
    monkeypatch.setitem(mimetypes.types_map, ".js", "text/plain")
    assert mimetypes.guess_type("page.js")[0] == "text/plain"
    application(Store(), Secret())
    assert mimetypes.guess_type("page.js")[0] == "text/javascript"


def test_a_study_of_another_process_is_shown_as_training_then_ended_then_deleted():
    lab, seen = Lab(Store(), on_start=print), []

    def status(id):
        return lab.handle(
            "view", json.dumps({"state": {"id": id}, "panels": ["bar", "status"]}).encode()
        ).body

    study = quick_study(
        on_event=lambda e: isinstance(e, Runner) and seen.append(status(e.record.id))
    )
    assert b"Training elsewhere" in seen[0]
    assert b"Finished" in status(study.id)
    digitlab.delete(study.id)
    assert b"has been deleted" in status(study.id)
