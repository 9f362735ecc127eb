"""The slide viewer, in real Chromium."""

import io
import shutil

import numpy as np
import pytest
from made_results import write_results
from PIL import Image
from playwright.sync_api import expect

from histoline.imaging.class_map import class_colours
from histoline.model.export.info import ModelInfo
from histoline.review.cases import ReviewedRun
from made_slides import plan_of, write_slide
from review_page import enter, press, settle
from support import noise

CLASSES = ["benign", "malignant"]
# Far from any tissue's colours, so that a screenshot shows where the slide's tiles are.
PAINTS = {"benign": (0, 160, 0), "malignant": (0, 0, 160)}
PLAN = plan_of(
    "............",
    ".bbbbb..bbb.",
    ".bMMbb..bbb.",
    ".bMMbbbbbbM.",
    ".bbbbb..bbb.",
    b="benign",
    M="malignant",
)
SIDE, NO_RUN = 150, ReviewedRun()


@pytest.fixture
def classify(tmp_path, two_versions):
    def write(name, plan=PLAN, **fields):
        file = tmp_path / "slides" / f"{name}.tif"
        made = write_slide(file, plan, lambda c: Image.new("RGB", (SIDE, SIDE), PAINTS[c]))
        with file.open("a") as end:  # Or two slides of one plan would be one slide.
            end.write(name)
        fields = {"model_id": ModelInfo.read(two_versions / "1").model_id} | fields
        write_results(tmp_path / "results", made, CLASSES, **fields)
        return file

    return write


@pytest.fixture
def page(tabs, desk, classify, tmp_path):
    """Ann's, on the first of two slides."""
    classify("a", has_attention=True, flagged=[(1, 1)])
    classify("b", plan_of("...", ".bb", b="benign"))
    return loaded(enter(tabs.new_page(), desk.start(NO_RUN, slides=tmp_path / "results")))


def loaded(page):
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    page.wait_for_selector("#stage[aria-busy=false]")
    page.wait_for_selector("#layer-key i")
    return page


def where(page, colour):
    """The box of the pixels of this colour, on the screen."""
    shot = Image.open(
        io.BytesIO(loaded(page).screenshot(clip=page.locator("#stage").bounding_box()))
    )
    rows, columns = np.nonzero(abs(np.asarray(shot, int)[..., :3] - colour).max(axis=2) < 40)
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])


def click_tile(page, column, row):
    """While the whole slide is on show."""
    stage, (width, height) = page.locator("#stage").bounding_box(), (12, 6)
    side = stage["width"] / width
    down = stage["height"] / 2 + (row + 0.5 - height / 2) * side
    page.mouse.click(stage["x"] + (column + 0.5) * side, stage["y"] + down)


def verdicts(desk):
    return desk.table("verdicts", "name", "label", "comment")


def test_a_slide_and_its_tiles_are_viewed_explained_and_judged(page, desk):
    expect(page.locator("#cases button")).to_have_text(["a.tif90.0%malignant", "b.tif90.0%benign"])
    assert page.input_value("#layer") == "Attention"
    click_tile(page, 1, 1)
    settle(page)
    expect(page.locator("#flags")).to_have_text("Out of focus")
    # The tiny model calls everything malignant. The page shows what the results say.
    expect(page.locator("#probabilities button")).to_have_text(["benign90.0%", "malignant10.0%"])
    press(page, "2.")
    expect(page.locator("#region")).to_contain_text("1 of 2: malignant, 0.022 mm², 75.6% of")
    press(page, "y.t")
    expect(page.locator("#name")).to_have_text("Tile at 1500, 450")
    press(page, "1cfolded")
    page.keyboard.press("Escape")
    page.keyboard.press("Escape")
    expect(page.locator("#verdict-title")).to_have_text("Your verdict on the slide")
    expect(page.locator("#cases .done").first).to_have_text("✓ malignant")
    press(page, "jn")
    assert verdicts(desk) == [
        ("a.tif at 150, 150", "malignant", ""),
        ("a.tif", "malignant", ""),
        ("a.tif at 1500, 450", "benign", "folded"),
        ("b.tif", "", ""),
    ]
    assert desk.table("reviewed", "label", "x", "y", "width") == [
        ("malignant", "", "", ""),
        ("malignant", "150", "150", "150"),
        ("benign", "1500", "450", "150"),
    ]
    page.click("#open-summary")
    expect(page.locator("#tallies h2")).to_contain_text(["1, on whole slides", "1, reviewed"])
    expect(page.locator("#problems")).to_be_empty()


def test_the_overlay_and_the_scale_bar_fit_the_slide_at_every_zoom(page):
    page.select_option("#layer", "Classes")
    page.locator("#layer-opacity").fill("1")
    page.keyboard.press("Escape")
    for keys in "", ".", "-":
        page.keyboard.type(keys)
        painted = where(page, class_colours(["benign", "malignant"])[1])
        page.keyboard.press("o")
        tissue = where(page, PAINTS["malignant"])
        page.keyboard.press("o")
        assert abs(painted - tissue).max() <= 2  # Its edges are blurred, and partly framed.
        length = page.locator("#scale-bar").bounding_box()["width"]
        microns = float(page.inner_text("#scale-bar").removesuffix(" µm"))
        assert (tissue[3] - tissue[1]) * microns / length == pytest.approx(SIDE, rel=0.04)


@pytest.mark.slow
def test_slides_appear_as_they_finish_and_the_open_one_stays(tabs, desk, classify, tmp_path):
    (tmp_path / "results").mkdir()
    page = enter(tabs.new_page(), desk.start(NO_RUN, slides=tmp_path / "results"))
    expect(page.locator("#empty")).to_contain_text("No slide has finished yet")
    classify("m")
    click_tile(loaded(page), 2, 2)
    press(page, "cstill ")
    classify("a")
    (tmp_path / "results" / "slides.csv").write_text("slide,error\na.tif,\nz.svs,It is damaged\n")
    expect(page.locator("#position")).to_contain_text("2 of 2")
    expect(page.locator("#missing")).to_have_text("1 slide without resultsz.svs: It is damaged")
    press(page, "typing")
    shutil.rmtree(tmp_path / "results" / "m")
    expect(page.locator("#queue")).to_contain_text("Slides (1)")
    press(page, " here")
    assert verdicts(desk) == [("m.tif at 300, 300", "", "still typing here")]


@pytest.mark.slow
def test_a_slow_or_absent_model_stops_neither_viewing_nor_verdicts(page, desk):
    desk.line.flowing.clear()
    click_tile(page, 2, 2)
    expect(page.locator("#predicted")).to_have_text("malignant")
    press(page, "ym")
    expect(page.locator("#problems")).to_contain_text("its map is not on show")
    desk.line.stop()
    expect(page.locator("#notes")).to_have_text("No map until the model answers again")
    press(page, "j")
    press(loaded(page), "yt")
    assert verdicts(desk) == [("a.tif at 300, 300", "malignant", ""), ("b.tif", "benign", "")]
    desk.line.start()
    settle(page)
    expect(page.locator("#problems")).to_be_empty()


@pytest.mark.slow
def test_the_view_and_its_verdicts_wait_for_the_pages_own_server(page, desk, tmp_path):
    desk.stop()
    press(page, ".t1")
    expect(page.locator("#saved")).to_have_text("Not saved")
    expect(page.locator("#stage")).to_have_attribute("aria-busy", "true")
    desk.start(NO_RUN, slides=tmp_path / "results")
    expect(loaded(page).locator("#saved")).to_have_text("Saved")
    assert verdicts(desk) == [("a.tif at 300, 300", "benign", "")]


@pytest.mark.slow
def test_a_dispute_over_a_tile_opens_on_it_and_is_settled(tabs, page, desk):
    other = loaded(enter(tabs.new_page(), desk.url, "Bob"))
    for tab, key in (other, "1"), (page, "2"):
        click_tile(tab, 10, 3)
        press(tab, key)
    press(page, "j")
    page.select_option("#queue", "disputes")
    expect(page.locator("#positions li")).to_have_text(["Ann says malignant", "Bob says benign"])
    expect(loaded(page).locator("#name")).to_have_text("Tile at 1500, 450")
    page.select_option("#settlement", "benign")
    expect(page.locator("#position")).to_have_text("1 of 1 · 1 settled")
    assert desk.table("reviewed", "label", "x")[1:] == [("benign", "1500")]


@pytest.mark.slow
def test_a_moved_or_changed_slide_and_another_model_are_named(page, classify, tmp_path):
    file = tmp_path / "slides" / "b.tif"
    file.rename(tmp_path / "away.tif")
    page.keyboard.press("j")
    expect(page.locator("#slide-problem")).to_contain_text(f"no longer at {file}")
    write_slide(file, PLAN, lambda _: noise(size=(SIDE, SIDE)))
    page.click("#cases [title='b.tif']")
    expect(page.locator("#slide-problem")).to_contain_text("has changed since it was classified")
    classify("a", model_id="another")
    expect(page.locator("#cases li")).to_have_count(2)
    page.keyboard.press("k")
    expect(loaded(page).locator("#layer")).to_have_value("Classes")
    page.keyboard.press("t")
    expect(page.locator("#problems")).to_contain_text("results are from model 1 (another)")


@pytest.mark.slow
def test_the_viewer_fits_any_window(page):
    click_tile(page, 2, 2)
    for width in 1920, 1160, 800, 375, 320:
        page.set_viewport_size({"width": width, "height": 800})
        page.wait_for_timeout(300)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        page.evaluate(
            "scrollTo(0, document.getElementById('stage').getBoundingClientRect().top + scrollY)"
        )
        page.keyboard.press("o")
        left, _, right, _ = where(page, PAINTS["benign"])
        page.keyboard.press("o")
        room = page.locator("#stage").bounding_box()["width"]
        assert (left + right) / 2 == pytest.approx(room / 2, abs=3) and right - left > 0.6 * room
