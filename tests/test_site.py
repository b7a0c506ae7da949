"""The static site, in Chromium, from a plain file server and under a sub-path."""

import contextlib
import functools
import gzip
import io
import json
import os
import re
import shutil
import socket
import subprocess
import threading
import time
import zipfile
from base64 import b64decode
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import course_flows as flows
import msgspec
import pytest
from browsing import (
    DESKTOP,
    Watch,
    assert_accessible,
    button,
    downloaded,
    draw,
    drop,
    exported,
    go,
    launch,
    need,
    unfold,
)
from conftest import quick
from datafiles import digits
from PIL import Image
from playwright.sync_api import expect

import digitlab
from digitlab.errors import how_to_install
from digitlab.web import site
from digitlab.web.lab.lessons.files import built_in

SWIFTSHADER = ["--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader"]
FIRST = {"preset": "starter", "train_images": 4000, "validation_images": 2000, "test_images": 2000}
BRIEF = "?plan=single&seeds=1&epochs=1&train_images=128&validation_images=64&test_images=64"
SUITE = Path(__file__).with_name("engine_suite.py").read_text()
# The checks run in a worker, which is where the product uses WebGPU.
SUITE_WORKER = """
import { loadRuntime } from "./APP/web/tab/static/runtime.js";
onmessage = async ({ data: [suite, code] }) => {
  try {
    const pyodide = await loadRuntime(() => {});
    pyodide.FS.writeFile("/packages/engine_suite.py", suite);
    postMessage(await pyodide.runPythonAsync(code));
  } catch (error) {
    postMessage(String(error));
  }
};"""
RUN_IN_WORKER = """(message) => new Promise((resolve) => {
  const worker = new Worker("suite.js", { type: "module" });
  worker.onmessage = ({ data }) => resolve(data);
  worker.onerror = (error) => resolve(`The worker failed: ${error.message}`);
  worker.postMessage(message);
})"""

# Gives the bytecode of each module that a tab starts with, and the name that Python seeks it under.
COMPILE = """
import sys
sys.dont_write_bytecode = False  # Otherwise each module would be compiled twice here.
import base64, importlib.util, json, marshal
import digitlab.web.tab

never_checked = importlib.util.MAGIC_NUMBER + (1).to_bytes(4, "little") + bytes(8)
compiled = {}
for module in list(sys.modules.values()):
    spec = getattr(module, "__spec__", None)
    if spec and spec.has_location and spec.origin.endswith(".py"):
        source = spec.origin.removeprefix("/packages/").rpartition(".zip/")[2]
        name = source + "c" if ".zip/" in spec.origin else importlib.util.cache_from_source(source)
        code = marshal.dumps(spec.loader.get_code(spec.name))
        compiled[source] = name, base64.b64encode(never_checked + code).decode()
json.dumps(compiled)"""
DRIVER = """<iframe src="lab/?epochs=1" width="1200" height="800"></iframe><script>
const timer = setInterval(() => {
  const find = (selector) => frames[0].document.querySelector(selector);
  const state = find("#failure:not([hidden])")?.textContent ?? find("#state")?.textContent;
  if (state === "Ready") find("#run")?.click();
  const isWaiting = state === "Finished" ? !find("#weights") : /^(Ready|Training)$/.test(state);
  if (!state || isWaiting) return;
  clearInterval(timer);
  fetch(`/done?${state}`);
}, 500);
</script>"""
FIREFOX_STAYS_HOME = 'user_pref("network.dns.disabled", true);'


class Files(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if self.server.held_up in self.path:
            self.server.flowing.wait()
        if "index.html" in self.path:  # as on Cloudflare Pages
            self.send_response(308)
            self.send_header("Location", self.path.replace("index.html", ""))
            return self.end_headers()
        if self.server.missing and self.server.missing in self.path:
            return self.send_error(404)
        if content := self.server.substitutes.get(self.path):
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return self.copyfile(io.BytesIO(content), self.wfile)
        return super().do_GET()

    def copyfile(self, source, target):
        self.server.sent.append((self.path, target.write(source.read())))

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    need(shutil.which("npm"), "npm")
    folder = tmp_path_factory.mktemp("www") / "class" / "lab"
    site.build(folder)
    return folder


@contextlib.contextmanager
def hosting(built, substitutes):
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Files, directory=built.parents[1])
    ) as server:
        server.url, server.asked = f"http://127.0.0.1:{server.server_port}/class/lab/", []
        server.flowing, server.handle_error = threading.Event(), lambda *_: None
        server.sent, server.missing, server.held_up = [], None, "/mnist/"
        server.substitutes = substitutes
        server.flowing.set()
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server
        finally:
            server.flowing.set()
            server.shutdown()


def run_python(page, host, built, code):
    """Run code in a worker that has the site's Python and the engine suite. Return its value."""
    (built / "suite.js").write_text(SUITE_WORKER.replace("APP", next(built.glob("app-*")).name))
    blank = '<link rel="icon" href="data:,">'
    page.route(host.url, lambda route: route.fulfill(content_type="text/html", body=blank))
    page.goto(host.url)
    return page.evaluate(RUN_IN_WORKER, [SUITE, code])


@pytest.fixture(scope="module")
def with_bytecode(browser, built):
    """The site's archives of Python, by their paths on the host, with bytecode added.

    A tab spends most of its start on compiling, so here it is done once. The tests of a first
    visit and of Firefox get the archives as they were built.
    """
    with hosting(built, {}) as host, browser.new_context() as context:
        compiled = json.loads(run_python(context.new_page(), host, built, COMPILE))
    manifest = next(built.glob("app-*/web/tab/static/manifest.js")).read_text()
    runtime, archives = json.loads(re.search("RUNTIME = (.*);", manifest)[1]), {}
    for archive in ("python_stdlib.zip", "wheels.zip", "digitlab.zip"):
        path = runtime[archive]["path"]
        content = io.BytesIO(gzip.decompress((built / path).read_bytes()))
        with zipfile.ZipFile(content, "a") as extended:
            for name, code in map(compiled.get, compiled.keys() & extended.namelist()):
                extended.writestr(name, b64decode(code))
        archives[f"/class/lab/{path}"] = gzip.compress(content.getvalue(), compresslevel=0)
    return archives


@pytest.fixture
def host(built, with_bytecode):
    with hosting(built, with_bytecode) as server:
        yield server


@pytest.fixture(scope="module")
def shared_tab(browser, built, with_bytecode):
    with hosting(built, with_bytecode) as host, browser.new_context(viewport=DESKTOP) as context:
        opened = context.new_page()
        opened.watch = Watch(context)
        opened.on("dialog", lambda dialog: dialog.accept())
        opened.goto(host.url)
        yield opened


@pytest.fixture
def tab(shared_tab):
    """A tab in which Python has started, with nothing stored. `visit` keeps that Python running."""
    expect(shared_tab.locator("#state")).to_have_text("Ready", timeout=90_000)
    yield shared_tab
    for other in shared_tab.context.pages[1:]:
        other.close()
    shared_tab.evaluate("document.querySelector('#stop')?.click()")
    visit(shared_tab, "?tab=compare")
    expect(shared_tab.locator("#run")).to_be_enabled()
    visit(shared_tab, "?tab=compare")
    expect(shared_tab.locator("#state")).to_have_text("Ready")
    stored = shared_tab.locator("#earlier [data-delete]")
    while count := stored.count():
        stored.first.click()
        expect(stored).to_have_count(count - 1)
    shared_tab.watch.check()


def visit(page, search):
    """Go to an address as Back and Forward do, without loading the page again."""
    # Between two calls, the answer to a poll could put the old address back.
    go = "history.pushState(null, '', search); dispatchEvent(new PopStateEvent('popstate'))"
    page.evaluate(f"(search) => {{ {go} }}", search)


@pytest.fixture(scope="module")
def gpu_browser(playwright):
    with launch(playwright, *SWIFTSHADER) as launched:
        yield launched


@pytest.fixture
def gpu_page(gpu_browser):
    with gpu_browser.new_context() as context:
        watch = Watch(context)
        yield context.new_page()
        watch.check()


def press_run(page, ends="Finished"):
    page.click("#run", timeout=90_000)
    expect(page.locator("#state")).to_have_text(ends, timeout=120_000)


def test_the_first_result_needs_13_mb_matches_the_installed_package_and_lasts_offline(page, host):
    host.substitutes = {}
    page.goto(host.url)
    press_run(page)
    expect(page.locator("#engine")).to_contain_text(
        "native (simd128), whose answers were first checked"
    )
    expect(page.locator("#moment")).to_contain_text("(8 of 8 epochs)")
    page.evaluate("navigator.serviceWorker.ready")
    go(page, "Compare")
    expect(page.locator("#curves .js-plotly-plot")).to_have_count(3)
    assert 8e6 < sum(size for _, size in host.sent) < 13e6
    assert len(dict(host.sent)) == len(host.sent)

    host.shutdown()
    host.server_close()
    page.reload()
    expect(page.locator("#curves .js-plotly-plot")).to_have_count(3, timeout=90_000)
    tab = json.loads(exported(page, "JSON"))
    installed = digitlab.train(**FIRST).to_dict()
    assert (tab["spec"], tab["hashes"]) == (installed["spec"], installed["hashes"])
    assert tab["test"]["selected"]["accuracy"] == pytest.approx(
        installed["test"]["selected"]["accuracy"], abs=0.01
    )
    assert exported(page, "CSV").count(b"\n") == 3
    go(page, "Inspect")
    page.locator(".flow [role=button]").first.click()
    expect(page.locator("#unit")).to_contain_text("excite it most")
    assert b"Untrained" in exported(page, "Report on this run")
    expect(page.locator("[data-download=run-onnx]")).to_be_disabled()
    assert_accessible(page)
    go(page, "Draw")
    draw(page, (0.2, 0.2), (0.7, 0.2), (0.4, 0.8))
    expect(page.locator("#reading")).to_contain_text("Read as 7")
    go(page, "Train")
    expect(page.locator("#weights")).to_be_visible()

    page.on("dialog", lambda dialog: dialog.accept())
    go(page, "Compare")
    button(page, "Delete").click()
    expect(page.locator("#earlier")).to_contain_text("None yet")


def test_a_failed_file_offers_a_retry_and_a_rebuild_is_picked_up(
    page, host, built, tmp_path, request
):
    host.missing = "player.js"
    page.goto(host.url + BRIEF + "&tab=compare")
    expect(page.locator("#failure")).to_contain_text("could not be loaded")
    manifest = next(built.glob("app-*/web/tab/static/manifest.js")).read_text()
    host.missing = re.search('PLOTLY = "(.*)"', manifest)[1]
    page.get_by_role("link", name="Try again").click()
    press_run(page)
    expect(page.locator("#curves")).to_contain_text("charts could not be loaded")
    host.missing = None
    button(page, "Try again").first.click()
    expect(page.locator("#curves .js-plotly-plot")).to_have_count(3)
    page.watch.errors.clear()  # The browser logs each missing file.

    page.evaluate("navigator.serviceWorker.ready")
    shutil.copytree(built, tmp_path / "earlier")
    request.addfinalizer(lambda: (shutil.rmtree(built), shutil.move(tmp_path / "earlier", built)))
    mine = msgspec.structs.replace(built_in()["luck"], title="My own lesson")
    site.build(built, {"mine": mine})
    host.sent.clear()
    page.goto(host.url + "?tab=lessons")
    expect(page.locator("#lessons")).to_contain_text("My own lesson", timeout=90_000)
    assert sum(size for _, size in host.sent) < 1.5e6
    assert len(list(built.glob("app-*"))) == 1


def test_a_first_download_can_be_cancelled_and_later_visits_outlast_an_odd_host(page, host):
    page.add_init_script("navigator.storage.persist = async () => (window.askedToKeep = true)")
    host.flowing.clear()
    page.goto(host.url + "index.html" + BRIEF)
    button(page, "Cancel").click(timeout=90_000)
    expect(page.locator("#starting")).to_be_hidden()
    expect(page.locator("#download")).to_be_hidden()
    expect(page.locator("#keeping")).to_be_hidden()
    assert not page.evaluate("window.askedToKeep")
    host.flowing.set()
    press_run(page)
    expect(page.locator("#keeping")).to_contain_text("Save as a file")
    expect(page.locator("#keeping")).to_be_visible()
    assert page.evaluate("window.askedToKeep")

    page.evaluate("navigator.serviceWorker.ready")
    search = page.url.removeprefix(host.url)
    page.goto(f"{host.url}index.html{search}", wait_until="domcontentloaded")
    assert page.url.partition("?")[0] == host.url
    host.held_up = "/"
    host.flowing.clear()
    page.goto(host.url + search)
    expect(page.locator("#state")).to_have_text("Finished", timeout=90_000)


def test_it_starts_on_stock_nginx_in_firefox(built, tmp_path):
    """Playwright cannot drive Debian's Firefox, so a page around the lab does."""
    nginx = need(shutil.which("nginx") or shutil.which("/usr/sbin/nginx"), "nginx")
    firefox = need(shutil.which("firefox-esr") or shutil.which("firefox"), "Firefox")
    (built.parent / "driver.html").write_text(DRIVER)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port, log = free.getsockname()[1], tmp_path / "access.log"
    temporary = "".join(
        f"{kind}_temp_path {tmp_path}/{kind};"
        for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (configuration := tmp_path / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {tmp_path}/pid; events {{}} "
        f"http {{ include /etc/nginx/mime.types; default_type application/octet-stream; {temporary}"
        f"access_log {log}; server {{ listen 127.0.0.1:{port}; root {built.parent}; }} }}"
    )
    commands = (
        [nginx, "-c", configuration, "-e", tmp_path / "error.log"],
        [firefox, "--headless", "--profile", tmp_path, f"http://127.0.0.1:{port}/driver.html"],
    )
    (tmp_path / "user.js").write_text(FIREFOX_STAYS_HOME)
    log.touch()
    with contextlib.ExitStack() as running:
        for command in commands:
            process = subprocess.Popen(command, env=os.environ | {"HOME": str(tmp_path)})
            running.enter_context(process)
            running.callback(process.terminate)
        deadline = time.monotonic() + 90
        while "/done" not in log.read_text() and time.monotonic() < deadline:
            time.sleep(0.5)
    assert "/done?Finished" in log.read_text()


def test_named_configurations_are_tuned_and_judged_on_automatic_seeds(tab):
    page = tab
    visit(page, BRIEF + "&preset=classic&widths=16&deskew=true&seeds=auto&max_seeds=6&tab=compare")
    unfold(page, "Compare settings")
    page.get_by_label("one to a line").fill("plain\n<b>mine</b> optimizer=sgd activation=gelu")
    expect(page.locator("#count")).to_have_text("up to 40 runs")
    press_run(page)
    expect(page.locator(".verdicts")).to_contain_text("<b>mine</b> against plain")
    study = json.loads(exported(page, "JSON"))
    assert [run["spec"]["lr"] for run in study["runs"]][-1] == study["tunings"][1]["value"]
    assert rb"\label{tab:results}" in exported(page, "One LaTeX table")
    page.get_by_label("Save charts").select_option("5x3")
    with Image.open(io.BytesIO(downloaded(page, button(page, "Save Tuning lr as PNG")))) as chart:
        assert chart.size == (1500, 900)
    assert_accessible(page)


def test_a_whole_course_works_in_a_tab(tab, tmp_path, handed_in):
    visit(tab, "?" + flows.SMALL)
    flows.break_it(tab, flows.tinker(tab, tmp_path))
    flows.collect(tab, flows.hand_in(tab), handed_in)
    tab.reload()
    expect(tab.locator("#marks .mark")).to_have_count(1 + len(handed_in[1]), timeout=90_000)
    expect(tab.locator("#guess")).to_contain_text("No, it ends as well")


def test_a_reload_in_mid_study_leaves_one_stopped_study_with_its_finished_runs(tab):
    page = tab
    visit(page, BRIEF + "&preset=tiny&seeds=200&widths=16,16&tab=compare")
    press_run(page, ends="Training")
    expect(page.locator("#runs tbody tr").first).to_be_visible()
    page.reload()
    expect(page.locator("#state")).to_have_text("Stopped", timeout=90_000)
    expect(page.locator("#runs tbody tr").first).to_be_visible()
    expect(page.locator("#earlier li")).to_have_count(1)
    kept = page.locator("#runs tbody tr").count()
    button(page, "Resume").click()
    expect(page.locator("#runs tbody tr").nth(kept + 1)).to_be_attached()


def test_another_tab_sees_what_trains_and_cannot_delete_it(tab):
    page = tab
    other = page.context.new_page()
    other.on("dialog", lambda dialog: dialog.accept())
    visit(page, BRIEF + "&preset=tiny&epochs=2000&train_images=4000&tab=compare")
    press_run(page, ends="Training")
    other.goto(page.url)
    expect(other.locator("#state")).to_have_text("Training elsewhere", timeout=90_000)
    button(other, "Delete").click()
    expect(other.locator("#alert")).to_contain_text("is training; stop it first")
    page.click("#stop")
    expect(other.locator("#state")).to_have_text("Stopped")
    button(other, "Delete").click()
    expect(page.get_by_label("Status")).to_contain_text("has been deleted")


def test_work_goes_from_a_tab_to_the_installed_lab_and_back(tab, server, tmp_path):
    def numbers(page):
        go(page, "Inspect")
        expect(page.locator(".flow")).to_be_visible()
        found = [page.locator(each).inner_text() for each in ("#score", "#chosen")]
        go(page, "Compare")
        expect(page.locator("#runs tbody tr")).to_have_count(4)
        return found + [page.locator(each).inner_text() for each in ("#results .verdicts", "#runs")]

    page = tab
    visit(page, "?preset=tiny&epochs=2&seeds=2")
    press_run(page)
    in_the_tab = numbers(page)
    (file := tmp_path / "work.digitlab").write_bytes(
        downloaded(page, button(page, "Save as a file"))
    )

    with page.context.browser.new_context() as teachers:
        teacher = teachers.new_page()
        teacher.goto(server.url + page.url.partition("?")[2])
        teacher.get_by_text("as a command").click()
        expect(teacher.locator("#command")).to_contain_text("--train-images 4000")
        with teacher.expect_file_chooser() as chooser:
            button(teacher, "Import a file").click()
        chooser.value.set_files(file)
        expect(teacher.locator("#alert")).to_contain_text("Imported study")
        assert numbers(teacher) == in_the_tab
        go(teacher, "Draw")
        draw(teacher, (0.5, 0.2), (0.5, 0.8))
        expect(teacher.locator("#reading")).to_contain_text("Read as")
        teacher.goto(server.url)
        expect(teacher).to_have_url(re.compile("train_images=&"))

    button(page, "Delete").click()
    expect(page.locator("#earlier")).to_contain_text("None yet")
    run = quick(data=digits(1000), test_images="all", name="mine")
    drop(page, {"mine.digitlab": run.export(file, with_data=True).read_bytes()})
    expect(page.locator("#alert")).to_contain_text("Imported run")
    go(page, "Inspect")
    page.reload()
    expect(page.locator("#score")).to_contain_text(
        f"{run.test.selected.accuracy:.2%} correct", timeout=90_000
    )
    page.get_by_label("Use branch 2").uncheck()
    expect(page.locator("#score")).to_contain_text(f"{run.evaluate([2]).accuracy:.2%} correct")
    go(page, "Compare")
    expect(page.locator("#earlier li")).to_contain_text(["mine"])
    expect(page.locator("#earlier li")).to_have_count(1)  # The deleted study has not come back.


def test_a_damaged_or_cancelled_download_can_be_retried_and_stop_works(page, host, built):
    page.goto(host.url + "?preset=small&epochs=1000&train_images=20000")
    expect(page.locator("#training .tile").first).to_be_visible(timeout=90_000)
    expect(page.locator("#download")).to_be_hidden()
    host.flowing.clear()
    page.click("#run")
    button(page, "Cancel").click()
    expect(page.locator("#alert")).to_contain_text("cancelled. Nothing was trained")
    pieces = {path: path.read_bytes() for path in built.glob("mnist/*")}
    try:
        for path, content in pieces.items():
            path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
        host.flowing.set()
        page.click("#run")
        expect(page.locator("#alert")).to_contain_text("arrived damaged")
    finally:
        for path, content in pieces.items():
            path.write_bytes(content)
    press_run(page, ends="Training")
    expect(page.locator(".gates")).to_have_count(4)
    page.click("#stop")
    expect(page.locator("#state")).to_have_text("Stopped")


def test_without_webgpu_jspi_or_storage_it_says_so_and_trains(page, host, built, request):
    worker = next(built.glob("app-*/web/tab/static/runtime.js"))
    request.addfinalizer(functools.partial(worker.write_text, worker.read_text()))
    lacking = (
        "delete WorkerNavigator.prototype.gpu; delete WebAssembly.Suspending; "
        "delete WebAssembly.promising;"
    )
    worker.write_text(
        f"{worker.read_text()}\n{lacking} IDBFactory.prototype.open = () => {{ throw 1; }};"
    )
    page.goto(host.url + BRIEF + "&preset=wide")
    press_run(page)
    expect(page.locator("#engine")).to_contain_text("Fell back to native: webgpu cannot be used")
    expect(page.locator("#storage")).to_contain_text("kept in memory only")
    unfold(page, "Change the network")
    page.get_by_label("Hidden widths").fill("9000,9000")
    expect(page.locator("#error-")).to_contain_text("too large for a tab")


def test_the_engine_suite(gpu_page, host, built):
    code = """
import engine_suite
from digitlab.engines import native, webgpu
len([check(engine.backend()) for engine in (native, webgpu) for check in engine_suite.CHECKS])"""
    passed = run_python(gpu_page, host, built, code)
    assert passed == 2 * SUITE.count("def check_"), passed


def test_webgpu_trains_when_named_is_passed_over_in_software_and_can_be_lost(gpu_page, host):
    page = gpu_page
    page.goto(host.url + BRIEF + "&preset=wide")
    press_run(page)
    expect(page.locator("#engine")).to_contain_text("is software")
    unfold(page, "Change the network", "More settings")
    page.get_by_label("Computed by").select_option("webgpu")
    page.get_by_label("Hidden widths").fill("16,8")
    page.click("#run")
    expect(page.locator("#engine")).to_contain_text("the engine webgpu", timeout=90_000)
    expect(page.locator("#state")).to_have_text("Finished")
    page.get_by_label("Epochs").fill("2000")
    press_run(page, ends="Training")
    expect(page.locator(".gates")).to_have_count(1)
    page.workers[0].evaluate(
        "async () => (await (await import('./gpu.js')).connect('', [])).device.destroy()"
    )
    expect(page.locator("#state")).to_have_text("Failed")
    expect(page.get_by_label("Status")).to_contain_text("device was lost")


def test_building_needs_npm_and_spares_other_files(tmp_path, command, monkeypatch):
    (tmp_path / "index.html").write_text("mine")
    assert "holds other files" in command("site", tmp_path).err
    monkeypatch.setenv("PATH", "")
    assert "npm, which is missing" in command("site", tmp_path / "new").err
    assert not (tmp_path / "new").exists()


def test_a_site_of_the_first_release_is_rebuilt_where_it_is(tmp_path, command, monkeypatch):
    monkeypatch.setattr(site, "_site", lambda _: {"index.html": b"new"})
    monkeypatch.setattr(site, "FIRST_RELEASE", {"index.html": site.digest(b"old")})
    (folder := tmp_path / "site").joinpath("python").mkdir(parents=True)
    for name in ("python/digitlab-6e933ad582aa.zip", "CNAME", "index.html"):
        (folder / name).write_text("mine")
    refusal = " ".join(command("site", folder).err.split())
    assert "build in this same folder" in refusal
    assert (folder / "index.html").read_text() == "mine"
    (folder / "index.html").write_text("old")
    for _ in range(2):
        assert command("site", folder).status == 0
    assert [(folder / name).read_text() for name in ("index.html", "CNAME")] == ["new", "mine"]


def test_advice_on_extras_fits_a_tool_of_uvs(tmp_path, monkeypatch):
    assert "pip install" in how_to_install("onnx")
    (tmp_path / "uv-receipt.toml").touch()
    monkeypatch.setattr("sys.prefix", str(tmp_path))
    assert how_to_install("onnx").endswith('--with "digitlab[onnx]"')
