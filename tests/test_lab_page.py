"""Moving about in the lab's page: the film, a lesson, history, and the controls' manners."""

import re

import pytest
from browsing import ROOT, button, draw, go, need, unfold
from conftest import quick, quick_study
from datafiles import digits
from playwright.sync_api import expect

import digitlab
from digitlab.web.lab.host import FOLDER

LONG_NAME = "an unreasonably long name for one class of handwritten digits"


def test_the_first_screen_has_one_button_and_then_shows_the_learning(page, server):
    page.goto(server.url + "train_images=10000")
    expect(page.locator("#watch")).to_contain_text("MNIST")
    expect(page.locator("#experiment :is(button, input, select):visible")).to_have_count(1)
    expect(page.locator("#network-fields summary")).to_contain_text("1 changed")
    page.click("#run")
    expect(page.locator("#moment")).to_contain_text("(8 of 8 epochs)")
    learned = page.locator("#weights").get_attribute("src")
    assert page.locator(".strip .mistaken").count() < 4
    assert (
        sum(
            d.count("M")
            for d in page.locator(".map path").evaluate_all("p => p.map(e => e.getAttribute('d'))")
        )
        == 1000
    )
    page.get_by_label("Moment of training").fill("0")
    expect(page.locator("#moment")).to_contain_text("before any training")
    assert page.locator(".strip .mistaken").count() > 6
    assert page.locator("#weights").get_attribute("src") != learned
    page.go_back()
    expect(page.locator("#watch")).to_contain_text("It knows nothing yet")


def test_any_stored_run_is_replayed(page, server):
    study = quick_study(seeds=2, epochs=3)
    page.emulate_media(reduced_motion="reduce")
    page.goto(f"{server.url}id={study.id}")
    for run in study.runs[::-1]:
        page.get_by_label("Run to watch").select_option(run.id)
        expect(page.locator("#moment")).to_contain_text(
            f"{run.history[-1].validation_accuracy:.1%} of"
        )
    assert len(digitlab.runs()) == 2


def test_the_pad_offers_to_train_a_better_reader(page, server):
    page.goto(f"{server.url}id={quick().id}&tab=draw")
    button(page, "Your network").click()
    button(page, "Train one").click()
    expect(page.locator("#engine")).to_contain_text("upstrokes")
    expect(page.locator("#moment")).to_contain_text("of 3 epochs")


def test_the_headline_follows_the_checkpoint_and_a_new_studys_settings_can_be_taken(page, server):
    page.goto(server.url + "tab=compare&train_images=300&epochs=30&lr=0.3&measure=final-accuracy")
    page.click("#run")
    expect(page.locator("#state")).to_have_text("Finished")
    (run,) = digitlab.runs()
    assert run.test.final.accuracy != run.test.selected.accuracy
    expect(page.locator("#headline")).to_contain_text(f"{run.test.final.accuracy:.2%}")
    button(page, "Selected epoch").click()
    expect(page.locator("#headline")).to_contain_text(f"{run.test.selected.accuracy:.2%}")
    expect(button(page, "Put its settings")).to_be_visible()


@pytest.mark.usefixtures("slow_training")
def test_a_second_enter_stops_nothing_and_a_second_tab_is_told_of_the_first(page, server):
    other = page.context.new_page()
    other.goto(server.url + "epochs=3")
    expect(other.locator("#run")).to_be_enabled()
    other.route("**/api/view", lambda route: route.fulfill(json=idle))
    idle = other.request.post(server.url.partition("?")[0] + "api/view", data={}).json()
    page.goto(server.url + "epochs=2000")
    unfold(page, "Change the network")
    page.get_by_label("Epochs").press("Enter")
    expect(page.locator("#state")).to_have_text("Training")
    page.keyboard.press("Enter")
    other.click("#run")
    expect(other.locator("#alert")).to_contain_text("Another experiment is training")
    assert "id=" not in other.url
    page.mouse.wheel(0, 5000)
    expect(page.locator("#stop")).to_be_in_viewport()
    expect(page.locator("#state")).to_have_text("Training")
    page.watch.errors.clear()  # The browser logs the refusal.


def test_quick_clicks_all_count_and_downloads_say_that_they_have_every_branch(page, server):
    run = quick(preset="small")
    page.goto(f"{server.url}id={run.id}&tab=inspect")
    expect(page.locator("#score")).to_be_visible()
    held = []
    page.route("**/api/view", lambda route: held.append(route))
    for branch in (1, 2):
        page.get_by_label(f"Use branch {branch}").click()
    while not held:
        page.wait_for_timeout(20)
    with page.expect_request("**/api/view"):
        held.pop().continue_()
    page.get_by_label("Use branch 3").click()
    page.unroute_all(behavior="ignoreErrors")
    expect(page.locator("#score")).to_contain_text(
        f"{run.evaluate([1, 2, 3]).accuracy:.2%} correct"
    )
    expect(page.locator("#explain")).to_contain_text("Files have every branch")


def test_on_a_slow_link_each_action_lands_on_what_was_shown_when_it_was_taken(page, server):
    first, second = quick(), quick(seed=1)
    page.goto(f"{server.url}id={first.id}&tab=compare&epochs=1&train_images=100")
    unfold(page, "Change the network")
    held, name = [], page.get_by_label("Name", exact=True)
    page.route("**/api/view", lambda route: held.append(route))
    button(page, "Final epoch").click()
    while not held:
        page.wait_for_timeout(20)
    name.fill("before")
    page.locator(f'#earlier [data-open="{second.id}"]').click()
    name.fill("after")  # The panel still shows the first.
    with page.expect_download() as download:
        button(page, "Save as a file").click()
        page.unroute_all(behavior="ignoreErrors")
    assert download.value.suggested_filename == "after.digitlab"
    expect(name).to_have_attribute("data-name", second.id)
    assert [digitlab.load(run.id).name for run in (first, second)] == ["after", None]

    page.route("**/api/view", lambda route: held.append(route))
    page.click("#run")
    page.get_by_label("Epochs").fill("2")
    page.unroute_all(behavior="ignoreErrors")
    expect(page.locator("#engine")).to_contain_text("starter, epochs 1,")


def test_a_control_stays_under_the_pointer_and_what_it_changes_is_in_view(page, server):
    page.goto(f"{server.url}id={quick(preset='small').id}&tab=inspect&part=2")
    wrong = button(page, "Wrong")
    wrong.scroll_into_view_if_needed()
    before = wrong.bounding_box()
    wrong.click()
    expect(wrong).to_have_attribute("aria-pressed", "true")
    assert wrong.bounding_box() == pytest.approx(before, abs=1)
    page.locator("#digits .confusion button").last.click()
    expect(page.locator("#tiles")).to_be_in_viewport()
    page.locator("#chosen").get_by_text("Explain this reading").click()
    expect(page.locator(".flow")).to_be_in_viewport()
    button(page, "6. A step").click()
    expect(page.locator("#part")).to_contain_text("On its way back")


def test_back_and_forward_leave_no_reading_on_a_blank_pad_and_the_theme_lasts(page, server):
    run = digitlab.train(epochs=1)
    page.goto(server.url + "tab=compare")
    page.locator(f'#earlier [data-open="{run.id}"]').click()
    go(page, "Draw")
    draw(page, (0.2, 0.2), (0.5, 0.2), (0.3, 0.6))
    expect(page.locator("#reading")).to_contain_text("Read as 7")
    page.go_back()
    page.go_back()
    expect(page.locator("#state")).to_have_text("Ready")
    page.go_forward()
    page.go_forward()
    expect(page.locator("#reading")).to_contain_text("appears here")
    page.click("#theme")
    page.reload()
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")


def test_the_form_speaks_in_sentences_and_its_command_is_copied(page, server):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(server.url + "preset=small&widths=16,32")
    expect(page.locator("#error-widths")).to_have_text(re.compile("^Hidden widths of a residual"))
    page.get_by_label("Hidden widths").fill("1,024")
    expect(page.locator("#error-widths")).to_contain_text("such as 300,100 or 1024")
    page.locator("#field-preset").select_option("classic")
    page.get_by_label("Hidden widths").fill("2,500")
    expect(page.locator("#widths-read")).to_contain_text("2 hidden layers, of 2 and 500 units")
    unfold(page, "Use your own data", "as a command")
    page.get_by_label("Class names").press("Enter")
    button(page, "Copy the command").click()
    assert "--widths 2,500" in page.evaluate("navigator.clipboard.readText()")
    assert digitlab.runs() == []
    page.goto(server.url + "vary=drop_rate&values=0.1,0.5")
    expect(page.locator("#error-values")).to_contain_text("with “Droppable branches”")
    page.goto(server.url + "configurations=a%0Ab+lr=1&drop_rate=0.9&max_seeds=8&order=1&plan=order")
    expect(page.locator("#error-max_seeds")).to_be_visible()
    for name in ("drop_rate", "max_seeds", "order", "plan"):
        expect(page.locator(f"#field-{name}")).to_be_visible()


def test_a_long_class_name_leaves_the_probabilities_on_a_phones_screen(page, server):
    images, labels = digits(300)
    run = quick(
        data=(images, labels % 2),
        class_names=[LONG_NAME, "odd"],
        test_images="all",
        train_images="all",
        validation_images=30,
    )
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{server.url}id={run.id}&tab=inspect")
    box = page.locator("#chosen .bars td.right").first.bounding_box()
    assert box["x"] + box["width"] <= 390 >= page.evaluate("document.documentElement.scrollWidth")


def test_the_copy_of_idiomorph_is_the_pinned_one():
    pinned = ROOT / "node_modules/idiomorph/dist/idiomorph.esm.js"
    need(pinned.exists(), "idiomorph (npm install)")
    assert (FOLDER / "static/vendor/idiomorph.js").read_bytes() == pinned.read_bytes()
