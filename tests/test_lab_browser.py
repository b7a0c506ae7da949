"""The lab, in Chromium, through the real server and engine."""

import json
import re
import signal
from io import BytesIO
from zipfile import ZipFile

import pytest
from browsing import assert_accessible, button, downloaded, draw, drop, exported, go, unfold
from conftest import quick, spawn
from datafiles import digits, write_csv, write_folders
from PIL import Image
from playwright.sync_api import expect

import digitlab
from digitlab.data.new_images import input_for
from digitlab.pictures.decode import decode
from digitlab.views.images import data_uri

SHORT = "preset=tiny&seeds=3&train_images=1000&validation_images=500&test_images=2000&epochs=4"
LONG = "preset=small&epochs=500&seeds=2&train_images=256&validation_images=100"


def run_to_the_end(page, url):
    page.goto(url)
    page.click("#run")
    expect(page.locator("#state")).to_have_text("Finished")
    go(page, "Compare")
    expect(page.locator("#export")).to_be_visible()
    return digitlab.load("latest")


def test_a_baseline_plan_then_filters_branch_removal_and_export(page, server):
    study = run_to_the_end(page, server.url + SHORT)
    expect(page.locator("#runs tbody tr")).to_have_count(6)
    expect(page.locator(".verdicts")).to_contain_text(study.verdicts[0].text.partition(": use")[0])
    expect(page.locator("#engine")).to_contain_text("native")
    expect(page.locator("#curves .js-plotly-plot")).to_have_count(5)

    baseline, run, labels = study.runs[1], study.runs[4], study.runs[0].test_labels()
    button(page, "drop 1,2,3,4, seed 1").click()
    button(page, "Final epoch").click()
    expect(page.locator("#score")).to_contain_text(f"{run.test.final.accuracy:.2%} correct")
    right, was_right = run.answers("final") == labels, baseline.answers("final") == labels
    for name, images in (
        ("Wrong", ~right),
        ("Repaired", right & ~was_right),
        ("Newly wrong", was_right & ~right),
    ):
        button(page, name).click()
        expect(page.locator("#matches")).to_have_text(f"{images.sum():,} images")
    page.select_option("#label", "4")
    expect(page.locator("#matches")).to_contain_text(
        f"{(was_right & ~right & (labels == 4)).sum()} image"
    )
    page.get_by_label("of 9 read as 4").click()
    mistaken = run.test_indices()[(labels == 9) & (run.answers("final") == 4)]
    expect(page.locator("#matches")).to_contain_text(f"{len(mistaken)} image")
    page.locator("#tiles button").first.click()
    expect(page.locator("#chosen")).to_contain_text(f"Test image {mistaken[0]}")

    page.get_by_label("Use branch 2").uncheck()
    expect(page.locator("#score")).to_contain_text(
        f"Preview {run.evaluate([2], 'final').accuracy:.2%} correct"
    )
    page.reload()
    expect(page.get_by_label("Use branch 2")).not_to_be_checked()
    go(page, "Compare")
    (verdict,) = json.loads(exported(page, "JSON"))["verdicts"]
    assert verdict["scores"] == list(study.ask(checkpoint="final").verdicts[0].scores)
    assert exported(page, "CSV").count(b"\n") == 13
    assert downloaded(page, button(page, "Save Paired differences as SVG")).startswith(b"<svg")
    assert digitlab.load(run.id).test == run.test


@pytest.mark.usefixtures("slow_training")
def test_a_reload_and_a_second_tab_rejoin_the_run_and_stop_ends_it(page, server):
    page.goto(server.url + LONG)
    page.dblclick("#run")
    expect(page.locator(".gates")).to_have_count(4)
    page.reload()
    expect(page.locator("#state")).to_have_text("Training")
    other = page.context.new_page()
    other.goto(server.url)
    expect(other.locator("#state")).to_have_text("Training")
    expect(other.locator("#run")).to_be_disabled()
    go(page, "Compare")
    expect(page.locator("#curves .scatterlayer .trace").first).to_be_attached()
    assert_accessible(page)
    page.click("#stop")
    for tab in (page, other):
        expect(tab.locator("#state")).to_have_text("Stopped")
    assert {run.status for run in digitlab.runs()} == {"stopped"}
    assert len({run.study for run in digitlab.runs()}) == 1


def test_the_form_lives_in_the_url_and_shows_bad_values_in_place(page, server):
    page.goto(server.url + "preset=small&seeds=3")
    unfold(page, "Change the network", "Compare settings")
    page.get_by_label("Hidden widths").fill("64,32,16")
    expect(page.get_by_text("53,018 parameters").first).to_be_visible()
    page.get_by_label("Run plan").select_option("subsets")
    expect(page.locator("#count")).to_have_text("12 runs")
    page.get_by_label("Epochs").fill('<img src=x onerror="alert(1)">')
    expect(page.locator("#error-epochs")).to_contain_text("<img src=x")
    page.click("#run")
    expect(page.get_by_label("Epochs")).to_be_focused()
    page.get_by_label("Epochs").fill("7")
    page.reload()
    expect(page.locator("#command")).to_contain_text(
        "--widths 64,32,16 --epochs 7 --drop-branches all --plan subsets"
    )
    assert digitlab.runs() == []


def test_runs_from_the_command_line_reopen_and_are_deleted(page, server):
    run = quick()
    page.goto(server.url + "tab=compare")
    page.locator(f'#earlier [data-open="{run.id}"]').click()
    expect(page.locator("#runs")).to_contain_text(f"{run.test.selected.accuracy:.2%}")
    page.on("dialog", lambda dialog: dialog.accept())
    button(page, f"Delete {run.id}").click()
    expect(page.locator("#state")).to_have_text("Ready")
    assert digitlab.runs() == []


def test_divergence_and_a_lost_server_are_said_plainly(page, server_process):
    page.goto(server_process.url + SHORT + "&lr=1e9")
    page.click("#run")
    expect(page.locator("#state")).to_have_text("Diverged")
    expect(page.get_by_label("Status")).to_contain_text("Try a lower learning rate")
    page.watch.check()
    server_process.kill()
    expect(page.locator("#alert")).to_contain_text("does not answer")
    page.goto("about:blank")
    page.watch.errors.clear()  # the browser logs each refused connection


@pytest.mark.quick
def test_it_works_by_keyboard_alone(page, server):
    page.goto(server.url + SHORT)
    page.locator("#run").press("Enter")
    expect(page.locator("#state")).to_have_text("Finished")
    page.get_by_role("navigation").get_by_text("Inspect").press("Enter")
    page.locator("#tiles [tabindex='0']").focus()
    for key in ("ArrowRight", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#chosen")).to_contain_text("Test image 11")


@pytest.mark.parametrize(("scheme", "width"), [("light", 1400), ("dark", 390)])
def test_it_is_accessible_and_fits_the_screen(page, server, scheme, width):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(server.url)
    expect(page.locator("#run")).to_be_visible()
    assert_accessible(page)
    run_to_the_end(page, server.url + SHORT)
    for view, last in (
        ("Train", "#weights"),
        ("Lessons", ".question"),
        ("Compare", ".js-plotly-plot"),
        ("Inspect", "#layers svg"),
        ("Draw", "#canvas"),
    ):
        go(page, view)
        expect(page.locator(last).first).to_be_visible()
        page.evaluate(
            "document.querySelectorAll('details').forEach((fold) => { fold.open = true })"
        )
        assert_accessible(page)
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_explanation_follows_the_image_the_unit_and_the_branches(page, server):
    run = quick(preset="small", epochs=4)
    page.goto(f"{server.url}id={run.id}&tab=inspect")
    page.locator("#tiles button").nth(3).click()
    expect(page.locator("#part")).to_contain_text(f"test image 3 as {run.answers()[3]}")
    page.get_by_label("Keep branch 2").uncheck()
    expect(page.locator(".flow .removed")).to_have_count(1)
    expect(page.get_by_label("Use branch 2")).not_to_be_checked()
    page.locator(".flow [role=button]").first.press("Enter")
    expect(page.locator("#unit")).to_contain_text("These excite it most")
    assert_accessible(page)
    button(page, "2. Arithmetic").click()
    page.locator("[data-grid]").nth(1).click(position={"x": 15, "y": 4})
    expect(page.locator("#unit")).to_contain_text("Branch 1, unit 1.")
    for part, text in (
        ("3.", "60 of 256"),
        ("4.", f"{run.evaluate([2]).correct} of 300"),
        ("5.", "was selected"),
    ):
        button(page, part).click()
        expect(page.locator("#part")).to_contain_text(text)
    assert b"test image 3 as" in exported(page, "Report on this run")


def test_a_filter_shows_its_map_its_patches_and_a_window_that_moves(page, server):
    run = quick(preset="conv")
    page.goto(f"{server.url}id={run.id}&tab=inspect")
    first = page.locator(".flow [role=button]").first
    box = first.bounding_box()
    assert box["width"] == pytest.approx(box["height"])
    first.click()
    expect(page.locator("#unit")).to_contain_text("These patches excite it most")
    button(page, "2. Arithmetic").click()
    page.locator(".maps").nth(1).get_by_role("button").nth(3).click()
    expect(page.locator("#window")).to_contain_text("convolution 2, filter 3")
    before = page.inner_text("#window-sum")
    page.locator("#window button:enabled").first.click()
    expect(page.locator("#window-sum")).not_to_have_text(before)
    assert_accessible(page)


@pytest.mark.quick
def test_draw_works_on_a_first_visit(page, server):
    page.goto(server.url)
    go(page, "Draw")
    draw(page, (0.15, 0.42), (0.3, 0.42))
    draw(page, (0.4, 0.2), (0.6, 0.2), (0.45, 0.65))
    expect(page.locator("#reading")).to_contain_text("Read as -7")
    assert digitlab.runs() == []


def test_a_digit_drawn_with_the_mouse_or_dropped_is_read(page, server, tmp_path):
    run = digitlab.train(epochs=2)
    page.goto(f"{server.url}id={run.id}&tab=draw")
    button(page, "Your network").click()
    draw(page, (0.3, 0.3), (0.5, 0.7))
    draw(page, (0.5, 0.3), (0.3, 0.7))
    expect(page.locator("#reading")).to_contain_text("This does not look like a digit")
    expect(page.locator("#forced")).to_contain_text("knows only 10 answers, and would have said")
    page.click("#clear")
    draw(page, (0.2, 0.2), (0.5, 0.2), (0.3, 0.6))
    expect(page.locator("#reading")).to_contain_text("Read as 7")
    button(page, "Explain this reading").click()
    expect(page.locator("#part")).to_contain_text("your picture as 7")
    button(page, "6. A step").click()
    truth = page.get_by_label("What does your picture show?")
    expect(truth).to_have_value("")
    expect(page.locator("#part")).not_to_contain_text("On its way back")
    truth.select_option("1")
    expect(page.locator("#part")).to_contain_text("That takes the probability of 1 from")
    page.go_back()
    prepared = page.get_by_alt_text("The image that the network gets").get_attribute("src")
    page.get_by_label("Prepare the picture").uncheck()
    expect(page.get_by_alt_text("The image that the network gets")).not_to_have_attribute(
        "src", prepared
    )
    page.get_by_label("Prepare the picture").check()
    draw(page, (0.8, 0.2), (0.8, 0.6))
    expect(page.locator("#reading")).to_contain_text("Read as 71")
    expect(page.locator(".boxes rect")).to_have_count(2)

    Image.fromarray(255 - run.test_part().images[1].reshape(28, 28)).resize((1500, 1500)).save(
        tmp_path / "two.jpg"
    )
    with page.expect_file_chooser() as chooser:
        button(page, "Open a picture").click()
    chooser.value.set_files(tmp_path / "two.jpg")
    expect(page.locator("#reading")).to_contain_text("Read as 2")
    page.go_forward()
    expect(truth).to_have_value("")  # What was said of the drawing does not hold for the photo.
    page.go_back()
    page.click("#clear")
    expect(page.locator("#reading")).to_contain_text("appears here")


def test_uploaded_data_is_trained_on_and_its_model_saved(page, server, tmp_path):
    def upload(control, path):
        with page.expect_file_chooser() as chooser:
            button(page, control).click()
        chooser.value.set_files(path)

    images, labels = digits(200)
    page.goto(server.url)
    page.get_by_text("Use your own data").click()
    upload("Choose a folder", write_folders(tmp_path, images[:30], labels[:30]))
    expect(page.locator("#data-reading")).to_contain_text("Read pictures: 30 images")
    page.get_by_label("Class names").fill("<i>even</i>, odd")
    upload("Choose files", write_csv(tmp_path, images[:, ::2, ::2], labels % 2))
    expect(page.locator("#data-reading")).to_contain_text(
        "200 images of 14 × 14 in 2 classes (<i>even</i>, odd)"
    )
    expect(page.get_by_label("Class names")).to_have_value("<i>even</i>, odd")
    page.click("#run")
    expect(page.locator("#state")).to_have_text("Finished")
    go(page, "Inspect")
    expect(page.locator("#chosen")).to_contain_text("<i>even</i>")
    assert ZipFile(BytesIO(exported(page, "ONNX"))).namelist() == [
        "model.onnx",
        "predict.py",
    ]
    assert b"class_names" in exported(page, "safetensors")
    page.watch.check()
    go(page, "Train")
    (tmp_path / "bad.csv").write_text("ImageId,Label\n1,2\n")
    upload("Choose files", tmp_path / "bad.csv")
    expect(page.locator("#alert")).to_contain_text("bad.csv: no column can be an input")
    expect(page.get_by_label("Class names")).to_have_value("")
    page.watch.errors.clear()  # the browser logs the refusal


def test_an_upload_is_read_again_with_other_options_and_deleted(page, server, tmp_path):
    images, labels = digits(40)
    page.goto(server.url)
    assert "token" not in page.url
    page.get_by_text("Use your own data").click()
    with page.expect_file_chooser() as chooser:
        button(page, "Choose files").click()
    chooser.value.set_files(write_csv(tmp_path, images.transpose(0, 2, 1), labels))
    expect(page.locator("#data-reading")).to_contain_text("Read data.csv: 40 images")
    page.get_by_label("Transpose the images").check()
    page.get_by_label("Name of the data").fill("upright")
    page.get_by_label("Name of the data").press("Enter")
    expect(page.locator("#data-reading")).to_contain_text("Read upright: 40 images")
    expect(page.locator("#data-reading")).to_contain_text("images transposed")
    assert_accessible(page)
    with page.expect_file_chooser() as chooser:
        button(page, "Choose files").click()
    chooser.value.set_files(write_csv(tmp_path, images[:30], labels[:30]))
    expect(page.locator("#data-reading")).to_contain_text("Read data.csv (2): 30 images")
    expect(page.locator("#data-reading")).not_to_contain_text("transposed")
    page.on("dialog", lambda dialog: dialog.accept())
    button(page, "Delete this data").click()
    expect(page.locator("#field-data option")).to_have_count(3)
    expect(page.locator("#field-data")).to_have_value("")
    assert digitlab.runs() == []


def test_a_table_s_label_is_offered_as_a_choice(page, server, tmp_path):
    rows = [f"{at / 7:.2f},{at % 2},{'abc'[at % 3]}" for at in range(90)]
    (tmp_path / "t.csv").write_text("\n".join(["size,sold,<i>shop</i>", *rows]))
    page.goto(server.url)
    page.get_by_text("Use your own data").click()
    with page.expect_file_chooser() as chooser:
        button(page, "Choose files").click()
    chooser.value.set_files(tmp_path / "t.csv")
    expect(page.locator("#label-choice button[value]")).to_contain_text(["sold", "<i>shop</i>"])
    expect(page.locator("#label-choice .hint")).to_have_text(re.compile(r"could be the label\.$"))
    assert_accessible(page)
    button(page, "sold").click()
    expect(page.locator("#data-reading")).to_contain_text("labels from column 2 (sold)")
    page.click("#run")
    expect(page.locator("#state")).to_have_text("Finished")
    go(page, "Inspect")
    expect(page.locator("#explain")).to_contain_text("Choose any test row below.")
    page.watch.errors.clear()  # the browser logs the refusal


def test_the_pad_gives_a_file_the_same_input_as_predict(page, server, tmp_path):
    run, path = quick(), tmp_path / "photo.tif"  # A browser cannot decode this itself.
    Image.fromarray(255 - run.test_part().images[0].reshape(28, 28)).resize((1280, 1280)).save(path)
    page.goto(f"{server.url}id={run.id}&tab=draw")
    with page.expect_file_chooser() as chooser:
        button(page, "Open a picture").click()
    chooser.value.set_files(path)
    expected = data_uri(input_for(decode(path).picture, run.data))
    expect(page.locator(".input-image img")).to_have_attribute("src", expected)


def test_the_form_keeps_its_ticks_shows_every_error_and_takes_an_earlier_runs_settings(
    page, server
):
    run = quick(preset="classic", dropout=0.1)
    page.goto(server.url + "preset=small&tab=compare")
    unfold(page, "Change the network", "Compare settings")
    page.get_by_label("Branch 2 is droppable").uncheck()
    page.get_by_label("Hidden widths").press_sequentially("64,48,32,16,16", delay=30)
    expect(page.locator("#command")).to_contain_text(
        "--widths 64,48,32,16,16 --drop-branches 1,3,4"
    )
    expect(page.get_by_label("Branch 2 is droppable")).not_to_be_checked()
    page.get_by_label("Vary a setting").select_option("drop_rate")
    page.get_by_label("Its values").fill("0.1,0.5")
    page.locator("#field-preset").select_option("classic")
    expect(page.locator("#error-drop_branches")).to_contain_text("needs a residual network")
    for branch in (1, 3, 4):
        box = page.get_by_label(f"Branch {branch} is droppable")
        box.click()
        expect(box).to_have_count(0)  # The others move up into its place.
    expect(page.get_by_text("no branch is droppable;")).to_be_visible()
    page.locator(f'#earlier [data-open="{run.id}"]').click()
    button(page, "Put its settings").click()
    expect(page.locator("#command")).to_contain_text("--preset classic --epochs 2 --dropout 0.1")
    page.go_back()
    page.go_back()
    expect(page.locator("#state")).to_have_text("Ready")


def test_a_stopped_study_is_named_resumed_saved_and_dropped_back_in(page, server, slow_training):
    page.goto(server.url + "preset=tiny&epochs=150&seeds=1&train_images=128&validation_images=64")
    page.click("#run")
    expect(page.locator(".gates").first).to_be_visible()
    page.get_by_label("Name", exact=True).fill("Ada's <i>first</i>")
    page.click("#stop")
    button(page, "Resume").click()
    slow_training.hurry()
    expect(page.locator("#state")).to_have_text("Finished")
    go(page, "Compare")
    expect(page.locator("#earlier li")).to_contain_text(["Ada's <i>first</i>"])
    study = digitlab.load("Ada's <i>first</i>")
    assert [run.status for run in digitlab.runs()] == ["completed"] * 2
    content = downloaded(page, button(page, "Save as a file"))
    digitlab.delete(study.id)
    expect(page.get_by_label("Status")).to_contain_text("has been deleted")
    drop(page, {"notes.txt": b"mine", "work.digitlab": content})
    expect(page.locator("#alert")).to_contain_text("notes.txt cannot be imported")
    expect(page.get_by_label("Status")).to_contain_text("Imported")
    expect(page.locator(".verdicts")).to_contain_text(study.verdicts[0].text.partition(": use")[0])
    assert len(page.watch.errors) == 1  # The browser logs the refusal.
    page.watch.errors.clear()


def test_a_run_that_trains_in_a_terminal_is_shown_so_and_can_be_resumed_here(page, server):
    with spawn("train", "--train-images=4000", "--epochs=30", "--name=long") as process:
        while not digitlab.runs():
            page.wait_for_timeout(20)
        process.send_signal(signal.SIGSTOP)
        page.goto(server.url + "id=long")
        expect(page.locator("#state")).to_have_text("Training elsewhere")
        process.kill()
    button(page, "Resume").click()
    expect(page.locator("#state")).to_have_text("Finished")
    assert [(run.name, run.status) for run in digitlab.runs()] == [("long", "completed")]
