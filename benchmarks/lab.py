"""Measures the lab in Chromium: what the open page costs training, and how soon it answers."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlencode

from playwright.sync_api import Page, sync_playwright
from process import measure
from timing import announce

REPEATS = 5
# Milliseconds from a click until the element's text has changed, measured inside the page.
CLICK_TO_CHANGE = """([control, watched, wanted]) => new Promise((resolve) => {
  const node = () => document.querySelector(watched), before = node().textContent;
  const started = performance.now();
  new MutationObserver(() => {
    const now = node().textContent;
    if (wanted ? now === wanted : now !== before) resolve(performance.now() - started);
  }).observe(document.body, { subtree: true, childList: true, characterData: true });
  document.querySelector(control).click();
})"""
RUN_TO_FIRST_FRAME = """() => new Promise((resolve) => {
  const started = performance.now();
  const check = () => document.querySelector("#weights") && resolve(performance.now() - started);
  new MutationObserver(check).observe(document.body, { subtree: true, childList: true });
  document.querySelector("#run").click();
})"""
SLIDE = """(value) => new Promise((resolve) => {
  const [slider, started] = [document.querySelector("#slider"), performance.now()];
  Object.assign(slider, { value }).dispatchEvent(new Event("input", { bubbles: true }));
  requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - started)));
})"""
# From moving a condition's slider until the accuracy at its new place is painted.
BREAK = """([name, value]) => new Promise((resolve) => {
  const [slider, started] = [document.querySelector(`#slider-${name}`), performance.now()];
  const shown = () => slider.parentElement.querySelector("strong").textContent === String(value);
  const done = () => resolve(performance.now() - started);
  const painted = () => requestAnimationFrame(() => setTimeout(done));
  new MutationObserver(() => shown() && painted())
    .observe(document.body, { subtree: true, childList: true, characterData: true });
  Object.assign(slider, { value }).dispatchEvent(new Event("input", { bubbles: true }));
})"""
MOVES = {
    "shift": (1, 2, 3, -4),
    "turn": (10, 30, 50, -70),
    "noise": (0.1, 0.25, 0.5, 1),
    "attack": (0.01, 0.05, 0.11, 0.3),
    "prune": (0.3, 0.51, 0.75, 0.9),
}
UNFOLD_HEALTH = """() => {
  const timer = setInterval(() => {
    document.querySelector("#health")?.setAttribute("open", "");
    if (document.querySelector("#health")) clearInterval(timer);
  }, 100);
}"""
EXPERIMENTS = {
    "six runs of small": {"preset": "small", "plan": "baseline", "seeds": "3"},
    "starter for 40 epochs": {"preset": "starter", "epochs": "40", "seeds": "1", "measure": "loss"},
}


@contextmanager
def chromium() -> Iterator[Page]:
    with sync_playwright() as playwright:
        path, quiet = shutil.which("chromium"), ["--disable-background-networking"]
        browser = playwright.chromium.launch(executable_path=path, args=quiet)
        yield browser.new_page(viewport={"width": 1400, "height": 900})


@contextmanager
def lab(home: str) -> Iterator[str]:
    command = [sys.executable, "-m", "digitlab", "--no-browser", "--port=0"]
    with subprocess.Popen(
        command, env=os.environ | {"DIGITLAB_HOME": home}, stdout=subprocess.PIPE, text=True
    ) as server:
        assert server.stdout
        try:
            yield server.stdout.readline().split()[4]
        finally:
            server.kill()


def press_run(page: Page, url: str) -> None:
    page.goto(url)
    page.wait_for_selector("#training .tile", timeout=90_000)
    page.click("#run")


def share_of_command_line_speed(page: Page, url: str, home: str, fields: dict[str, str]) -> float:
    """Each way in turn, with the film playing and the layers' health unfolded."""
    ratios: list[float] = []
    for _ in range(REPEATS):
        page.goto("about:blank")
        flags = (f"--{name}={value}" for name, value in fields.items())
        alone = json.loads(measure("study", *flags, "--json").output)
        press_run(page, f"{url}&{urlencode(fields)}")
        page.evaluate(UNFOLD_HEALTH)
        page.wait_for_timeout(1300 * alone["seconds"])  # watching the page would take a core
        page.wait_for_selector("#state:text('Finished')")
        watched = json.loads(measure("show", "latest", "--json", home=home).output)
        ratios.append(alone["seconds"] / watched["seconds"])
    return statistics.median(ratios)


def film_milliseconds(page: Page, url: str) -> tuple[list[float], list[float]]:
    """From Run to the first frame, and from moving the slider until that frame is painted."""
    firsts = []
    for _ in range(REPEATS):
        page.goto(url)
        page.wait_for_selector("#training .tile")
        firsts.append(page.evaluate(RUN_TO_FIRST_FRAME))
        page.wait_for_selector("#state:text('Finished')")
    page.click("#health summary")
    page.wait_for_selector("#play:text('Play')")
    return firsts, [page.evaluate(SLIDE, at) for at in range(0, 35, 2)]


def condition_milliseconds(page: Page, url: str) -> list[float]:
    press_run(page, url)
    page.wait_for_selector("#state:text('Finished')", timeout=90_000)
    page.click("nav [data-tab=inspect]")
    page.wait_for_selector("#borne")
    return [page.evaluate(BREAK, [name, at]) for name, places in MOVES.items() for at in places]


def stop_milliseconds(page: Page, url: str) -> list[float]:
    times = []
    for _ in range(REPEATS):
        press_run(page, url + "&preset=small&seeds=3&epochs=500")
        page.wait_for_timeout(2500)
        times.append(page.evaluate(CLICK_TO_CHANGE, ["#stop", "#state", "Stopped"]))
    return times


def filter_milliseconds(page: Page, url: str, home: str) -> list[float]:
    arguments = ("--preset=small", "--plan=subsets", "--train-images=4000", "--epochs=2", "--json")
    page.goto(
        f"{url}&tab=inspect&id={json.loads(measure('study', *arguments, home=home).output)['id']}"
    )
    page.wait_for_selector("#matches")
    page.wait_for_timeout(2000)
    controls = [
        f"[data-set^='show={kind}&']" for kind in ("wrong", "newly+wrong", "repaired", "all")
    ]
    return [page.evaluate(CLICK_TO_CHANGE, [c, "#matches", None]) for c in controls * REPEATS]


if __name__ == "__main__":
    announce()
    with tempfile.TemporaryDirectory() as home, lab(home) as url, chromium() as page:
        first_frames, slides = film_milliseconds(page, url)
        for name, fields in EXPERIMENTS.items():
            share = share_of_command_line_speed(page, url, home, fields)
            print(f"{name}, with the page open: {share:.0%} of the command line's speed")
        for name, times in (
            ("from Run to the first frame", first_frames),
            ("the film's slider", slides),
            ("a condition's slider, starter", condition_milliseconds(page, url)),
            (
                "a condition's slider, classic",
                condition_milliseconds(page, f"{url}&preset=classic"),
            ),
            ("Stop", stop_milliseconds(page, url)),
            ("a filter, 48 runs loaded", filter_milliseconds(page, url, home)),
        ):
            print(f"{name}: median {statistics.median(times):.0f} ms, longest {max(times):.0f} ms")
