"""Tinkering, breaking, lessons and handing in, in Chromium."""

import re
import shutil
import signal
from io import BytesIO
from itertools import pairwise

import course_flows as flows
import pytest
from browsing import assert_accessible, button, downloaded, drop, exported, go, unfold
from classroom import Student
from conftest import quick, quick_study
from datafiles import digits, write_csv
from PIL import Image
from playwright.sync_api import expect

import digitlab


def test_a_student_tinkers_and_breaks_a_network(page, server, tmp_path):
    page.goto(server.url + flows.SMALL)
    flows.break_it(page, flows.tinker(page, tmp_path))


def test_back_shows_each_result_with_its_own_settings_and_touch_reshapes(browser, server):
    with browser.new_context(has_touch=True, viewport={"width": 390, "height": 800}) as context:
        page = context.new_page()
        page.goto(server.url + flows.SMALL)
        expect(page.get_by_role("navigation").get_by_text("Lessons")).to_be_in_viewport()
        page.tap("#run")
        expect(page.locator("#state")).to_have_text("Finished")
        page.get_by_label("Fewer units in hidden layer 1").tap()
        expect(page.locator("#untrained")).to_be_visible()
        page.tap("#run")
        expect(page.locator("#status h2")).to_have_text("784-24-10")
        unfold(page, "Change the network")
        page.get_by_label("Epochs").fill("1")
        page.click("#run")  # Another tap so soon could count as the second of a double tap.
        expect(page.locator("#tries tbody tr")).to_have_count(3)
        for title, widths in (("784-24-10", "24"), ("784-32-10", "")):
            page.go_back()
            expect(page.locator("#status h2")).to_have_text(title)
            expect(page.get_by_label("Epochs")).to_have_value("3")
            expect(page.get_by_label("Hidden widths")).to_have_value(widths)


def test_a_lesson_is_kept_handed_in_and_collected(page, server, handed_in):
    page.goto(server.url + "epochs=5")
    own = flows.hand_in(page)
    button(page, "Close").click()
    expect(page.locator("#state")).to_have_text("Finished")
    go(page, "Train")
    expect(page.locator("#command")).to_contain_text("--epochs 5")
    for panel in ("#filmed option:checked", "#network"):
        expect(page.locator(panel)).to_contain_text("zeros, seed 0")
    go(page, "Draw")
    expect(page.locator("#inspected-run option:checked")).to_have_text("random, seed 0")

    page.goto(server.url + "lesson=zeros&guess=2")
    expect(page.locator("#guess")).to_have_text("Your guess: No, it ends as well")
    expect(page.get_by_label("Your name")).to_have_value("Zoë 李明 7")
    page.get_by_label("A written answer").fill("A draft")
    page.reload()
    expect(page.get_by_label("A written answer")).to_have_value("A draft")
    button(page, "Next:").press("Enter")
    expect(page.locator("#lesson")).to_contain_text("Make a guess first")
    expect(page.locator("#lesson")).to_be_focused()
    flows.collect(page, own, handed_in)
    page.on("dialog", lambda dialog: dialog.accept())
    button(page, "Delete the work of =1+1").click()
    expect(page.locator("#marks .mark")).to_have_count(len(handed_in[1]) - 1)


def test_a_goal_is_reached_by_tinkering(page, server):
    page.goto(server.url + "lesson=smallest&label_noise=0.5")
    button(page, "Start from the first network").click()
    page.click("#run")
    expect(page.locator("#answer")).to_contain_text("Not there yet")
    page.locator("#width-1").fill("48")
    unfold(page, "More settings")
    page.get_by_label("Deskew images").select_option("true")
    page.click("#run")
    expect(page.locator("#answer")).to_contain_text("Your best meets the goal")
    expect(page.locator("#answer")).to_contain_text("Parameters: 38,170")
    assert {run.spec.label_noise for run in digitlab.runs()} == {0}
    page.locator("#tries").get_by_text("784-32-10").click()
    expect(page.locator("#answer")).to_contain_text("This try does not yet meet the goal")
    expect(page.locator("#command")).not_to_contain_text("--deskew")


def test_the_final_epoch_has_its_own_verdict_and_a_study_its_own_command(page, server):
    study = quick_study(preset="classic", vary={"lr": [0.001, 0.03]}, epochs=12, select="loss")
    page.goto(f"{server.url}id={study.id}&tab=compare")
    expect(page.locator(".verdicts")).to_contain_text(study.verdicts[0].text[:60])
    chart = page.locator('[data-name="differences"]')
    before = chart.get_attribute("data-figure")
    button(page, "Final epoch").click()
    final = study.ask(checkpoint="final").verdicts[0].text
    assert final[:60] != study.verdicts[0].text[:60]
    expect(page.locator(".verdicts")).to_contain_text(final[:60])
    expect(chart).not_to_have_attribute("data-figure", before)
    expect(page.locator("#its-command")).to_have_text(study.command)
    assert not re.search(r"\s--[a-z]", page.locator("body").inner_text())

    asked = []
    page.on("dialog", lambda dialog: (asked.append(dialog.message), dialog.accept()))
    button(page, f"Delete {study.id}").click()
    expect(page.locator("#state")).to_have_text("Ready")
    assert "That removes 6 runs with weights and results." in asked[0]


def test_a_typed_name_is_saved_at_the_first_click_or_refused_in_view(page, server):
    page.emulate_media(reduced_motion="reduce")
    page.goto(server.url + flows.SMALL)
    page.click("#run")
    expect(page.locator("#moment")).to_contain_text("(3 of 3 epochs)")
    name, save = page.get_by_label("Name", exact=True), button(page, "Save as a file")
    name.fill("latest")
    save.click(delay=200)
    expect(page.locator("#alert")).to_contain_text("A name must")
    name.fill("Zoë 李明")
    with page.expect_download() as download:
        save.click(delay=200)
    assert download.value.suggested_filename == "Zoë-李明.digitlab"
    expect(page.locator("#moment")).to_contain_text("(3 of 3 epochs)")
    page.watch.errors.clear()  # The browser logs the refusal.


def test_a_photo_or_a_table_is_taken_wherever_it_is_dropped(page, server, tmp_path):
    images, labels = digits(60)
    Image.fromarray(~images[0]).resize((400, 400)).save(photo := BytesIO(), "png")
    page.goto(server.url)
    expect(page.locator("#run")).to_be_visible()
    drop(page, {"photo.png": photo.getvalue()})
    expect(page.locator("#reading")).to_contain_text(f"Read as {labels[0]}")
    held = []
    page.route(
        "**/api/view",
        lambda route: (
            held.append(route) if '"file"' in route.request.post_data else route.continue_()
        ),
    )
    drop(page, {"other.png": photo.getvalue()})
    expect(page.locator(".boxes")).to_be_hidden()
    page.unroute_all(behavior="ignoreErrors")
    expect(page.locator(".boxes")).to_be_visible()
    drop(page, {"data.csv": write_csv(tmp_path, images, labels).read_bytes()})
    expect(page.locator("#data-reading")).to_contain_text("Read data.csv: 60 images")


def test_after_a_restart_the_stopped_study_is_at_hand(page, server, slow_training):
    with pytest.raises(KeyboardInterrupt):
        quick_study(name="long", on_event=lambda _: signal.raise_signal(signal.SIGINT))
    page.goto(server.url)
    expect(page.locator("#latest")).to_have_text("Your latest: long, which was stopped")
    page.locator(".masthead").get_by_role("button", name="Resume").dblclick()
    expect(page.locator("#state")).to_have_text("Training")
    expect(page.locator("#bar")).to_be_focused()
    slow_training.hurry()
    expect(page.locator("#state")).to_have_text("Finished")
    expect(page.locator("#alert")).to_be_hidden()


def test_a_filter_decides_the_chosen_image_and_stays_in_its_own_view(page, server):
    run = quick(preset="classic", widths=[16] * 4, epochs=8)
    page.goto(f"{server.url}id={run.id}&tab=inspect")
    expect(page.locator(".flow")).to_be_visible()
    titles = [each.bounding_box() for each in page.locator(".flow .title").all()]
    assert all(a["x"] + a["width"] < b["x"] for a, b in pairwise(titles))
    button(page, "6. A step").click()
    first_mistake = run.test_indices()[run.answers() != run.test_labels()][0]
    expect(page.locator("#part")).to_contain_text(f"on test image {first_mistake}")
    page.select_option("#label", "8")
    expect(page.locator("#chosen")).to_contain_text("Label 8")
    go(page, "Train")
    expect(page.locator("#next-shape")).to_contain_text("Run would train 784-32-10")
    expect(page.locator("#training-matches")).to_have_text("600 images")
    go(page, "Compare")
    page.click("#export summary")
    whole, alone = (
        downloaded(page, page.get_by_role("button", name=name, exact=True))
        for name in ("JSON with every answer", "JSON")
    )
    assert (b"probabilities" in whole, b"probabilities" in alone) == (True, False)
    expect(page.locator("#export")).to_contain_text(f"about {len(whole) / 1e6:.1f} MB")


def test_a_draft_outlasts_its_tab_and_the_next_student_starts_afresh(page, server):
    page.goto(server.url + "lesson=zeros&guess=0")
    page.click("#find-out")
    page.get_by_label("Your name").fill("Ann")
    expect(page.locator("#whose")).to_contain_text("These lessons are Ann’s")
    with page.expect_response("**/api/draft"):
        page.get_by_label("A written answer").fill("\nHalf a thought")
    (page := page.context.new_page()).goto(server.url + "tab=lessons")
    expect(page.get_by_label("A written answer")).to_have_value("\nHalf a thought")

    button(page, "Not you? Start afresh").click()
    expect(page.locator("#lessons .done")).to_have_count(0)
    page.get_by_role("button", name="Why start from random").click()
    button(page, "It never learns").click()
    page.click("#find-out")
    expect(page.locator("#answer")).to_contain_text("You were right.")
    expect(page.get_by_label("Your name")).to_have_value("")
    page.get_by_label("A written answer").fill("Bo’s")
    assert_accessible(page)
    page.get_by_label("Go on as an earlier student").select_option(label="Ann (1 lesson)")
    expect(page.get_by_label("Your name")).to_have_value("Ann")
    expect(page.get_by_label("A written answer")).to_have_value("\nHalf a thought")


def test_a_try_at_a_goal_counts_when_it_is_reopened_and_improved(page, server):
    page.goto(server.url + "lesson=smallest&tab=train&widths=2")
    page.click("#run")
    expect(page.locator("#answer")).to_contain_text("Not there yet")
    button(page, "Close").click()
    page.locator("#tries tbody button").click()
    page.locator("#width-1").fill("9")
    page.locator("#width-1").press("Enter")
    page.click("#run")
    expect(page.locator("#answer")).to_contain_text(f"Parameters: {785 * 9 + 100:,}")


def test_a_dropped_folder_is_read_and_its_counts_stay_with_it(page, server, tmp_path):
    (images, labels), _ = digitlab.mnist()
    for at in range(450):  # The browser lists a hundred files of a folder at a time.
        (folder := tmp_path / "shapes" / ("low", "high")[int(labels[at] > 4)]).mkdir(
            parents=True, exist_ok=True
        )
        Image.fromarray(images[at]).save(folder / f"{at}.png")
    shutil.copytree(tmp_path / "shapes", tmp_path / "copy")

    def drop_folder(name):
        data = {"items": [], "files": [str(tmp_path / name)], "dragOperationsMask": 1}
        for kind in ("dragEnter", "dragOver", "drop"):
            session.send("Input.dispatchDragEvent", {"type": kind, "x": 60, "y": 20, "data": data})

    page.goto(server.url + "train_images=4000")
    expect(page.locator("#untrained")).to_be_visible()
    session = page.context.new_cdp_session(page)
    drop_folder("shapes")
    expect(page.locator("#data-reading")).to_contain_text("Read shapes: 450 images")
    drop_folder("copy")
    expect(page.locator("#alert")).to_contain_text("already, under the name shapes.")
    page.goto(f"{page.url}&train_images=300")
    expect(page).to_have_url(re.compile("train_images=300"))
    page.locator('[name="data"]').select_option(label="MNIST", force=True)
    expect(page).not_to_have_url(re.compile("train_images=300"))


def test_the_step_and_the_report_keep_to_the_image_on_the_screen(page, server):
    run = quick(lr=0.05)
    page.goto(server.url + f"id={run.id}&tab=inspect&label=3")
    number = run.test_indices()[run.test_labels() == 3][0]
    button(page, "6. A step").click()
    expect(page.locator("#part h3")).to_contain_text(f"on test image {number}")
    assert (
        f"One training step, on test image {number}<"
        in exported(page, "Report on this run").decode()
    )


def test_copy_and_a_lesson_work_where_the_browser_forbids_the_clipboard_and_storage(page, server):
    page.add_init_script("""
      const refuse = () => { throw new DOMException("Access is denied", "SecurityError") };
      for (const name of ["sessionStorage", "localStorage"])
        Object.defineProperty(window, name, { get: refuse });
      navigator.clipboard.writeText = async () => refuse();""")
    page.goto(server.url + "lesson=zeros&guess=0")
    page.click("#find-out")
    page.get_by_label("A written answer").fill("Kept")
    go(page, "Train")
    page.locator("#details summary").click()
    page.get_by_label("Copy this result’s command").click()
    expect(page.get_by_label("Copy this result’s command")).to_have_text("Press Ctrl+C")
    expect(page.locator("#alert")).to_be_hidden()


def test_the_result_says_that_an_earlier_epoch_was_kept(home):
    run = quick(preset="starter", lr=0.5, epochs=8, train_images=2000)
    assert run.selected_epoch < 8
    shown = Student(home).sees("status", id=run.id)
    assert f"the weights of epoch {run.selected_epoch}, which were kept" in shown
    assert f"epoch 8, with {run.history[-1].validation_accuracy:.1%}" in shown
    assert "were kept" not in Student(home).sees("status", id=run.id, checkpoint="final")
