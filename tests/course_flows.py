"""What a student and a teacher do in the page. The lab's tests and the site's both run these."""

import csv

from browsing import assert_accessible, button, downloaded, drop, go
from playwright.sync_api import expect

import digitlab

SMALL = "train_images=1000&validation_images=500&test_images=1000&epochs=3"


def saved_run(page, tmp_path):
    """Take the open run into the test's own store, to compute what the page should show."""
    (file := tmp_path / "run.digitlab").write_bytes(
        downloaded(page, button(page, "Save as a file"))
    )
    return digitlab.import_file(file)


def tinker(page, tmp_path):
    """Reshape the network in its diagram between two tries, and return the second."""
    expect(page.locator("#untrained")).to_contain_text("before any training", timeout=90_000)
    page.click("#run")
    expect(page.locator("#tries tbody tr")).to_have_count(1)
    first = saved_run(page, tmp_path)
    page.get_by_label("Add a layer after hidden layer 1").press("Enter")
    page.locator("#width-2").fill("20")
    page.locator("#width-2").press("Enter")
    expect(page.locator("#network")).to_contain_text("25,990 parameters")
    page.get_by_label("More units in hidden layer 1").dblclick()
    page.get_by_label("Add a layer after the pixels").click()
    expect(page.locator("#width-3")).to_have_value("20")
    page.get_by_label("Remove hidden layer 2").click()
    expect(page.locator("#add-1")).to_be_focused()
    page.click("#run")
    expect(page.locator("#tries tbody tr")).to_have_count(2)
    second = saved_run(page, tmp_path)
    before, after = (run.record.selected.validation_accuracy for run in (first, second))
    gain = f"{100 * (after - before):+.2f}".replace("-", "−")
    row = ["784-64-20-10", "Hidden widths: 32 → 64,20", "51,750", f"{after:.2%}", gain]
    expect(page.locator("#tries tbody tr").first.locator("td")).to_have_text(row)
    for panel in ("#frame", "#tries"):
        expect(page.locator(f"{panel} .keys").first).to_contain_text("the try before")
    assert_accessible(page)

    go(page, "Compare")
    for run in (first, second):
        page.locator(f'[data-tick="{run.id}"]').check()
    expect(page.locator("#together tbody tr")).to_contain_text(["784-32-10", "784-64-20-10"])
    expect(page.locator("#together .js-plotly-plot")).to_have_count(2)
    assert downloaded(page, button(page, "Save as CSV")).count(b"\n") == 3
    page.get_by_label("Search the earlier runs").fill("64-20")
    expect(page.locator("#earlier li")).to_contain_text([f"{second.test.selected.accuracy:.2%}"])
    expect(page.locator("#earlier li")).to_have_count(1)
    page.get_by_label("Search the earlier runs").fill("")
    return second


def break_it(page, run):
    """The run is open, and has 1,000 test images."""
    go(page, "Inspect")
    for name, amount in (
        ("shift", 3),
        ("turn", 40),
        ("noise", 0.5),
        ("attack", 0.1),
        ("prune", 0.9),
    ):
        page.locator(f"#slider-{name}").fill(str(amount))
        accuracy = run.evaluate(under={name: amount}).accuracy
        expect(page.locator("#borne")).to_contain_text(f"{accuracy:.1%} of 1,000")
    expect(page.locator("#slider-turn")).to_have_value("0")
    expect(page.locator("#breaking [data-unfinished]")).to_have_count(0)
    assert page.locator("#breaking .line").first.get_attribute("d").count("L") > 15

    unit = page.locator(".flow [role=button]").first
    number = unit.get_attribute("aria-label").split()[-1]
    unit.click()
    page.click("#switch-off")
    after = run.evaluate(under=f"remove-units=1:{number}")
    shares = [f"{each:.1%}" for each in (after.accuracy, *after.per_class_accuracy.values())]
    expect(page.locator("#switched tbody tr").last.locator("td")).to_have_text(shares)
    assert_accessible(page)


def hand_in(page):
    """Take a lesson, and return the file that hands it in."""
    go(page, "Lessons")
    page.get_by_role("button", name="Why start from random").click()
    expect(page.locator("#find-out")).to_be_disabled()
    button(page, "No, it ends as well").click()
    expect(page.locator("#find-out")).to_be_enabled()
    page.locator("#find-out").press("Enter")
    expect(page.locator("#answer")).to_contain_text(
        "Not this time. The answer is “It never learns”."
    )
    expect(page.locator("#lesson")).to_be_focused()
    expect(page.locator("#frame")).to_contain_text("Every weight is zero")
    expect(page.locator("#lessons .done")).to_contain_text("Why start from random")
    page.get_by_label("Your name").fill("Zoë 李明 7")
    page.get_by_label("A written answer").fill("No error\ngets back.")
    with page.expect_download() as download:
        button(page, "Hand in").click()
    assert download.value.suggested_filename == "Zoë-李明-7.digitlab"
    assert_accessible(page)
    return download.value.path().read_bytes()


def collect(page, own, handed_in):
    files, rows = handed_in
    drop(page, files | {"own.digitlab": own})
    expect(page.locator("#alert")).to_contain_text("Imported 31 files")
    expect(page.locator("#marks .mark")).to_have_count(1 + len(rows))
    expect(page.locator("#marks bdi", has_text="<b>Ada</b>")).to_have_count(1)
    expect(page.locator("#marks tbody", has_text="=1+1").locator(".mark")).to_have_count(2)
    table = downloaded(page, page.locator("#marks").get_by_text("Save as CSV")).decode("utf-8-sig")
    found = {(row["student"], row["result"]): row for row in csv.DictReader(table.splitlines(True))}
    assert found["Zoë 李明 7", "wrong"]["written_answer"].split() == [
        "No",
        "error",
        "gets",
        "back.",
    ]
    assert ("'=1+1", "wrong") in found
    assert_accessible(page)
