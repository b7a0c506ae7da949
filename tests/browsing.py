"""Fixtures for tests that drive a real browser."""

import os
import re
import shutil
from base64 import b64encode
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).parents[1]
# This list replaces Playwright's. The first three would each start a process for every window.
UNWANTED_FEATURES = (
    *("WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "SpareRendererForSitePerProcess"),
    *("AutofillServerCommunication", "OptimizationHints", "MediaRouter", "Translate"),
    *("HttpsUpgrades", "PaintHolding", "AvoidUnnecessaryBeforeUnloadCheckSync"),
)
QUIET = [
    *("--disable-background-networking", "--disable-component-update", "--disable-quic"),
    f"--disable-features={','.join(UNWANTED_FEATURES)}",
    # A tab here is too short-lived to repay optimising any but the hottest WebAssembly.
    "--js-flags=--wasm-tiering-budget=300000000",
]
DESKTOP = {"width": 1400, "height": 900}
expect.set_options(timeout=30_000)


def need(found, what):
    """Without a tool a test is skipped, except under CI, where that would hide a failure."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")
    return found


def chromium_path():
    return need(
        shutil.which("chromium")
        or shutil.which("chromium-browser")
        or shutil.which("google-chrome"),
        "Chromium",
    )


@pytest.fixture(scope="module")
def playwright():
    with sync_playwright() as started:
        yield started


def launch(playwright, *arguments):
    # The shell is Chromium without its own window, which would be built anew for each test.
    program = shutil.which("chromium-headless-shell") or chromium_path()
    return playwright.chromium.launch(executable_path=program, args=[*QUIET, *arguments])


@pytest.fixture(scope="module")
def browser(playwright):
    with launch(playwright, "--disable-gpu") as launched:
        yield launched


class Watch:
    """Collects what no page of ours may do: log an error, or ask another origin for anything."""

    def __init__(self, context):
        self.errors, self.origins = [], set()
        context.on(
            "console", lambda message: message.type == "error" and self.errors.append(message.text)
        )
        context.on("weberror", lambda error: self.errors.append(str(error.error)))
        context.on("request", lambda request: self.origins.add(urlsplit(request.url).netloc))

    def check(self):
        assert self.errors == []
        assert len(self.origins - {""}) <= 1


@pytest.fixture
def page(browser, request):
    if "server" in request.fixturenames:  # It must outlast the page, which keeps asking it.
        request.getfixturevalue("server")
    with browser.new_context(viewport=DESKTOP) as context:
        opened = context.new_page()
        opened.watch = Watch(context)
        yield opened
        opened.watch.check()


def assert_accessible(page):
    script = ROOT / "node_modules/axe-core/axe.min.js"
    need(script.exists(), "axe-core (npm install)")
    if not page.evaluate("'axe' in window"):
        page.evaluate(script.read_text())
    # Describing the thousands of elements that pass would take longer than checking them.
    findings = page.evaluate(
        "async () => (await axe.run({resultTypes: ['violations']})).violations"
    )
    serious = [f for f in findings if f["impact"] in ("serious", "critical")]
    assert [
        (f["id"], f["nodes"][0]["html"][:200], f["nodes"][0]["failureSummary"]) for f in serious
    ] == []


def downloaded(page, control):
    with page.expect_download() as download:
        control.click()
    return Path(download.value.path()).read_bytes()


def button(page, name):
    return page.get_by_role("button", name=re.compile(f"^{re.escape(name)}"))


def exported(page, name):
    """Download one of the files that a fold offers."""
    control = page.locator(".files button").filter(has_text=re.compile(f"^{re.escape(name)}$"))
    page.locator(":is(#export, #keep) summary:visible").wait_for()
    page.evaluate(
        "document.querySelectorAll('#export, #keep').forEach((fold) => { fold.open = true })"
    )
    return downloaded(page, control.locator("visible=true"))


def draw(page, *points):
    """From 0 to 1 across the square in the middle of the pad."""
    page.locator("#canvas").scroll_into_view_if_needed()
    box = page.locator("#canvas").bounding_box()
    for index, (x, y) in enumerate(points):
        across = box["width"] / 2 + (x - 0.5) * box["height"]
        page.mouse.move(box["x"] + across, box["y"] + y * box["height"], steps=6)
        if not index:
            page.mouse.down()
    page.mouse.up()


def drop(page, files):
    """Drops files, given by name and content, on the page."""
    script = """(files) => {
      const dataTransfer = new DataTransfer();
      for (const [name, text] of files) {
        const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
        dataTransfer.items.add(new File([bytes], name));
      }
      const event = new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true });
      document.querySelector("h1").dispatchEvent(event);
    }"""
    page.evaluate(script, [[name, b64encode(each).decode()] for name, each in files.items()])


def go(page, view):
    """To Train, Lessons, Compare, Inspect or Draw."""
    page.get_by_role("navigation").get_by_role("button", name=view).click()


def unfold(page, *titles):
    for title in titles:
        summary = page.locator("#experiment summary", has_text=title)
        summary.click(timeout=90_000)
        # An error opens its fold, perhaps just before the click, which then closes it.
        if not summary.evaluate("(summary) => summary.parentElement.open"):
            summary.click()
