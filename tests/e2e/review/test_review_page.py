"""The review page keeps every verdict, in real Chromium, with a slow model and an absent one."""

import re
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from histoline.imaging.decode import Picture
from histoline.review.cases import Answer, Case, ReviewedRun
from review_page import drop, enter, give_name, press, settle
from support import ROOT, encode, noise

LABELS = "benign", "malignant"


def case(number, split, label="benign"):
    image, name = noise(number), f"{split}{number}.png"
    row = {"path": f"/{name}", "label": label, "patient": f"P{number % 2}{split}", "split": split}
    digest, site = Picture(image).digest(), "Zürich" if number % 3 else "Leeds"
    return Case(digest, digest, name, lambda: encode(image), row | {"site": site})


# The tiny model calls everything malignant.
TESTED = [(case(n, "test"), Answer("1", "malignant", 0.9 - n / 10)) for n in range(3)]
SUSPECTS = [
    (case(n, "train", "malignant"), Answer("1, out of fold", "benign", odds, 1 - odds))
    for n, odds in [(5, 0.8), (3, 0.9), (4, 0.6)]
]
RUN = ReviewedRun("Run", [c for c, _ in TESTED + SUSPECTS], tested=TESTED, suspects=SUSPECTS)
NO_RUN = ReviewedRun()
TILES = {f"tile{n}.png": encode(noise(20 + n)) for n in range(3)}


@pytest.fixture
def page(tabs, desk):
    """Ann's, on the run's first mistake."""
    page = enter(tabs.new_page(), desk.start(RUN))
    settle(page)
    return page


def labels(desk):
    return desk.table("verdicts", "reviewer", "name", "label")


def test_each_tab_keeps_its_reviewer_and_their_dispute_is_settled(tabs, page, desk):
    other = enter(tabs.new_page(), desk.url, "Bob")
    press(other, "1")
    press(page, "2")
    page.reload()
    expect(page.locator("#reviewer-name")).to_have_text("Ann")
    assert labels(desk) == [("Bob", "test0.png", "benign"), ("Ann", "test0.png", "malignant")]
    assert desk.table("reviewed", "label")[0] == ("benign",)

    page.select_option("#queue", "disputes")
    expect(page.locator("#positions li")).to_have_text(["Ann says malignant", "Bob says benign"])
    page.select_option("#settlement", "malignant")
    expect(page.locator("#position")).to_have_text("1 of 1 · 1 settled")
    assert desk.table("reviewed", "label", "label_before_review")[0] == LABELS[::-1]


def test_the_name_comes_first_and_its_spelling_makes_no_new_person(tabs, desk):
    page = tabs.new_page()
    page.goto(desk.start(RUN))
    page.fill("#reviewer", "  ")
    for key in "Enter", "Escape", "Escape", "y":
        page.keyboard.press(key)
    expect(page.locator("#naming")).to_be_visible()
    give_name(page, "Zoë Lee")
    press(page, "2")
    page.click("#rename")
    give_name(page, " ZOË   lee ")
    expect(page.locator("#label")).to_have_value("malignant")
    press(page, "1")
    assert labels(desk) == [("Zoë Lee", "test0.png", "benign")]


def test_an_arrow_steps_though_a_menu_has_the_focus(page, desk):
    page.select_option("#label", "benign")
    for control, name in ("#label", "test1.png"), ("#method", "test2.png"):
        page.focus(control)
        page.keyboard.press("ArrowRight")
        expect(page.locator("#name")).to_have_text(name)
    page.focus("#label")
    press(page, "b")
    expect(page.locator("#position")).to_contain_text("1 reviewed")
    assert labels(desk) == [("Ann", "test0.png", "benign")]
    assert page.input_value("#method") == "gradcam"


def test_keys_while_a_case_loads_are_applied_to_it_or_refused(page, desk):
    press(page, "m")
    desk.line.flowing.clear()
    page.keyboard.press("ArrowRight")
    shown = [page.inner_text(each) for each in ("#saved", "#size", "#notes", "#probabilities")]
    assert shown == ["", "", "Waiting for the model…", ""]
    assert page.get_attribute("#overlay", "src") is None
    press(page, "x")
    expect(page.locator("#problems")).to_contain_text("Not recorded for test1.png")
    press(page, "yj1cblur")
    desk.line.flowing.set()
    settle(page)
    press(page, "ry")
    assert desk.table("verdicts", "name", "label", "map_agrees", "comment") == [
        ("test0.png", "", "yes", ""),
        ("test1.png", "malignant", "", ""),
        ("test2.png", "benign", "", "blurry"),
    ]


def test_verdicts_need_no_model_and_the_page_recovers(page, desk):
    desk.line.stop()
    press(page, "j1cnot ")
    expect(page.locator("#problems")).to_contain_text("The model server does not answer. Labels")
    press(page, "my 2")
    page.reload()
    expect(page.locator("#name")).to_have_text("test0.png")
    press(page, "y")
    assert desk.table("verdicts", "name", "label", "comment") == [
        ("test1.png", "benign", "not my 2"),
        ("test0.png", "malignant", ""),
    ]
    page.set_viewport_size({"width": 375, "height": 600})
    page.locator("#comment").scroll_into_view_if_needed()
    expect(page.locator("#problems p")).to_be_in_viewport(ratio=1)
    desk.line.start()
    settle(page)
    expect(page.locator("#problems")).to_be_empty()


@pytest.mark.slow
def test_a_verdict_waits_for_the_pages_own_server(page, desk):
    desk.stop()
    press(page, "2")
    expect(page.locator("#saved")).to_have_text("Not saved")
    drop(page, TILES)
    desk.start(RUN)
    expect(page.locator("#position")).to_contain_text("1 of 3")
    expect(page.locator("#queue")).to_contain_text("Added images (3)")
    expect(page.locator("#problems")).to_be_empty()
    assert labels(desk) == [("Ann", "test0.png", "malignant")]


def test_dropped_images_outlast_the_model_and_a_restart(tabs, desk):
    page = enter(tabs.new_page(), desk.start(NO_RUN))
    first, *others = TILES.items()
    drop(page, dict([first]))
    settle(page)
    desk.line.stop()
    for count, other in enumerate(others, start=2):
        drop(page, dict([other]))
        expect(page.locator("#cases li")).to_have_count(count)
    page.goto(desk.start(NO_RUN))
    expect(page.locator("#position")).to_contain_text("1 of 3")
    page.click("#remove")
    expect(page.locator("#name")).to_have_text("tile1.png")
    press(page, "y1")
    page.click("#remove")
    expect(page.locator("#problems")).to_contain_text("has a verdict, so it is kept")
    assert desk.table("reviewed", "original_name", "label") == [("tile1.png", "benign")]
    assert len(list(desk.folder.glob("uploads/*"))) == 2
    desk.line.start()
    expect(page.locator("#cases b")).to_have_text(["malignant"] * 2)


def test_many_images_go_together_and_keep_their_order(tabs, desk):
    page, sent = enter(tabs.new_page(), desk.start(NO_RUN)), []
    page.on("request", lambda request: "uploads?" in request.url and sent.append(request.url))
    files = {f"{'é' * 30}{n}.png": encode(noise(n, (16, 16))) for n in range(40)}
    first = next(iter(files.values()))
    drop(page, {"empty.png": b"", "first.png": first, **files, "junk.png": b"junk"})
    expect(page.locator("#add")).to_have_attribute("aria-busy", "false")
    expect(page.locator("#cases .soft")).to_have_text(["first.png", *list(files)[1:]])
    expect(page.locator("#cases b")).to_have_text(["malignant"] * 40)
    expect(page.locator("#problems")).to_contain_text(re.compile(r"empty.png: .*\sjunk.png: "))
    assert len(sent) == 2
    assert len(list(desk.folder.glob("uploads/*"))) == 40


def test_no_image_leaves_the_export_unannounced(tabs, desk):
    page = enter(tabs.new_page(), desk.start(NO_RUN))
    drop(page, TILES)
    expect(page.locator("#cases li")).to_have_count(3)
    settle(page)
    press(page, "1j2")
    page.fill("#patient", "P1")
    page.keyboard.press("Enter")
    expect(page.locator("#problems")).to_contain_text("Left out of the export: 1 labelled image.")
    page.select_option("#queue", "unplaced")
    page.fill("#patient", "P2")
    expect(page.locator("#problems")).to_be_empty()
    exported = sorted(desk.table("reviewed", "original_name", "patient"))
    assert exported == [("tile0.png", "P2"), ("tile1.png", "P1")]


def test_each_map_has_its_own_judgement(page, desk):
    press(page, "m")
    for control, value, key in ("#method", "classic", "x"), ("#map-class", "benign", "m"):
        page.select_option(control, value)
        settle(page)
        assert page.locator("#verdict [aria-pressed=true]").count() == 0
        press(page, key)
    assert desk.table("verdicts", "map_class", "method", "map_agrees") == [
        ("malignant", "gradcam", "yes"),
        ("malignant", "classic", "no"),
        ("benign", "classic", "yes"),
    ]
    page.select_option("#map-class", "")
    expect(page.locator("#map-no")).to_have_attribute("aria-pressed", "true")


def test_a_label_is_taken_back_under_any_model(page, desk):
    press(page, "11")
    assert labels(desk) == []
    press(page, "2")
    page.goto(desk.start(RUN, version=2))
    expect(page.locator("#title")).to_contain_text("model 2")
    page.click("#cases [title='test0.png']")
    expect(page.locator("#label")).to_have_value("malignant")
    press(page, "2")
    expect(page.locator("#label")).to_have_value("")
    assert (labels(desk), desk.table("reviewed", "label")[0]) == ([], ("benign",))


def test_suspect_labels_are_searched_filtered_and_corrected(page, desk):
    page.select_option("#queue", "suspects")
    names = page.locator("#cases button").evaluate_all("rows => rows.map(row => row.title)")
    assert names == ["train5.png", "train3.png", "train4.png"]
    settle(page)
    assert " ".join(page.inner_text("#answer").split()) == (
        "A model that never saw this patient says benign 80.0% "
        "Labelled malignant, which it gives 20.0%"
    )
    assert page.input_value("#map-class") == "benign"
    expect(page.locator("#facts li")).to_have_text(
        ["patient P1train", "split train", "site Zürich"]
    )
    press(page, "y")
    press(page, "/ZÜR")
    expect(page.locator("#position")).to_contain_text("2 of 2")
    page.click("#filters-title")
    page.select_option("#filter-patient", "P1train")
    page.reload()
    expect(page.locator("#position")).to_have_text("1 of 1 · 1 reviewed")
    assert ("/train5.png", "benign") in desk.table("reviewed", "path", "label")
    page.fill("#search", "nowhere")
    expect(page.locator("#empty")).to_contain_text("hide this list's 3 cases")
    page.click("#clear")
    page.click("#open-summary")
    expect(page.locator("#manifest")).to_contain_text("Labels changed: 1, of which in the test")
    assert page.inner_text("#summary").count("Labels changed") == 1


def test_a_failed_case_shows_nothing_of_the_last_and_an_old_run_says_what_to_do(tabs, desk):
    (first, answer), (second, _) = TESTED[:2]
    tested = [(first, answer), (replace(second, read=lambda: encode(noise(99))), answer)]
    run = ReviewedRun(cases=[each for each, _ in tested], tested=tested)
    page = enter(tabs.new_page(), desk.start(run))
    settle(page)
    page.keyboard.press("j")
    expect(page.locator("#notes")).to_have_text("test1.png has changed since the run")
    assert [page.inner_text(each) for each in ("#size", "#probabilities", "#doubt")] == [""] * 3
    page.select_option("#queue", "suspects")
    expect(page.locator("#empty")).to_contain_text("Run it again")


def test_no_menu_is_cut_off(page):
    cut_off = """menus => menus.filter(menu => {
        const free = menu.cloneNode(true);
        Object.assign(free.style, {position: "fixed", maxWidth: "none"});
        document.body.append(free);
        const isCut = menu.offsetWidth > 0 && menu.offsetWidth < free.offsetWidth - 1;
        free.remove();
        return isCut;
    }).map(menu => menu.id)"""
    for width in 1400, 1160, 800, 375, 320:
        page.set_viewport_size({"width": width, "height": 800})
        assert page.locator("select").evaluate_all(cut_off) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_verdicts_that_were_given_without_a_name_can_be_claimed(tabs, desk):
    shutil.copytree(ROOT / "tests/data/reviews_1", desk.folder, dirs_exist_ok=True)
    page = tabs.new_page()
    page.goto(desk.start(NO_RUN))
    page.get_by_label("1 verdict given without a name").check()
    give_name(page, "ANN LEE")
    page.click("#cases [title='tile0.png']")
    expect(page.locator("#comment")).to_have_value("given without a name")
    assert {name.casefold() for name, *_ in labels(desk)} == {"ann lee", "bob"}
