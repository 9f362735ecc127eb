"""`histoline review`, in real Chromium."""

import http.client
import shlex
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from histoline.imaging.synthetic import Lesion
from review_page import drop, enter, press, settle, watched
from support import Run, encode, field, histoline, noise, read_csv, reviewing

HOSTILE = "=<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def url(address, tmp_path_factory):
    with reviewing("--server", address, "--store", tmp_path_factory.mktemp("store")) as url:
        yield url


@pytest.fixture
def page(browser):
    with watched(browser) as tabs:
        yield tabs.new_page()


def download(page, link):
    with page.expect_download() as started:
        page.get_by_role("link", name=link).click()
    return started.value.path()


def test_dropped_images_are_classified_explained_and_judged(page, url, demo_model):
    enter(page, url)
    expect(page.locator("#empty")).to_contain_text("Drop images here")
    lesion = encode(field(Lesion(90, 90, 45)), "TIFF")
    drop(page, {"junk.png": b"junk", HOSTILE: lesion, "noise.webp": encode(noise(), "WEBP")})
    expect(page.locator("#problems")).to_contain_text("junk.png: not a readable")
    overlays, captions = {settle(page)}, []
    assert (page.inner_text("#name"), page.inner_text("#predicted")) == (HOSTILE, "lesion")
    assert page.locator("#members img").count() == 3
    choices = [("#method", each) for each in ("structure", "guided", "classic")]
    for control, value in [*choices, ("#palette", "viridis"), ("#map-class", "normal")]:
        page.select_option(control, value)
        overlays.add(settle(page))
        captions.append(page.inner_text("#notes"))
        assert page.locator("#members img").count() == 0  # They add up to the default map only.
    assert len(overlays) == 6
    (answer,) = demo_model.explain([lesion], guided=True)
    assert captions[:3] == [answer.caption(method) for _, method in choices]
    assert page.locator("#notes").bounding_box()["y"] >= sum(
        page.locator("#panes").bounding_box()[each] for each in ("y", "height")
    )

    width = page.locator("#overlay").bounding_box()["width"]
    page.keyboard.press("+")
    assert page.locator("#overlay").bounding_box()["width"] == pytest.approx(1.5 * width, abs=1)
    page.locator("#opacity").fill("0.3")
    expect(page.locator("#overlay")).to_have_css("opacity", "0.3")
    page.keyboard.press("Escape")

    page.keyboard.type(f"yxc{HOSTILE}")
    page.keyboard.press("Escape")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#flags")).to_contain_text("Unlike the training images")
    page.set_viewport_size({"width": 375, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    page.click("#open-summary")
    file = download(page, "Download the verdicts")
    (row,) = read_csv(file)
    said = [row[k] for k in ("name", "comment", "label", "class_agrees", "map_agrees", "map_class")]
    assert said == [f"'{HOSTILE}", f"'{HOSTILE}", "lesion", "yes", "no", "normal"]
    assert row["version"] in page.inner_text("#title")


def ask(url, method, path, headers=(), body=None):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)
    connection.request(method, path, body, dict(headers))
    return connection.getresponse()


OWN = {"X-Histoline": "1"}


@pytest.mark.parametrize(
    ("method", "path", "headers", "status"),
    [
        ("GET", "/api/session", {"Host": "localhost:1234"}, 200),
        ("GET", "/api/session", {"Host": "rebound.example"}, 421),
        ("GET", "/", {"Host": "127.0.0.1.example"}, 421),
        ("GET", "/api/session", {"Sec-Fetch-Site": "cross-site"}, 403),
        ("POST", "/api/uploads?name=a", {}, 403),
        ("POST", "/api/uploads?name=a", OWN | {"Origin": "http://other.example"}, 403),
        ("POST", "/api/uploads?name=a", OWN | {"Origin": "null"}, 403),
        ("POST", "/api/uploads?name=a", OWN | {"Content-Length": "100000001"}, 413),
        ("POST", "/api/uploads?name=a", OWN | {"Transfer-Encoding": "chunked"}, 411),
        ("POST", "/api/uploads?name=a", OWN, 422),
        ("POST", "/api/uploads?name=a&size=1", OWN, 422),
        ("POST", "/api/uploads?name=a&name=b&size=0", OWN, 422),
        ("POST", "/api/cases/x/verdict", OWN | {"Content-Length": "100001"}, 413),
        ("GET", "/api/cases/..%2Freviews.sqlite/image", {}, 404),
        ("GET", "/../app.py", {}, 404),
        ("GET", "/docs", {}, 404),
    ],
)
def test_the_guards(url, method, path, headers, status):
    response = ask(url, method, path, headers)
    assert response.status == status
    assert "default-src 'self'" in response.headers["Content-Security-Policy"]


@pytest.mark.slow
def test_a_runs_mistakes_are_corrected_by_keyboard_and_trained_on(page, noisy_breakhis, tmp_path):
    run, words = noisy_breakhis, [noisy_breakhis.workspace, "--store", tmp_path]
    rows = run.table("predictions.csv")
    confidence = {r["path"]: max(float(r["p_benign"]), float(r["p_malignant"])) for r in rows}
    wrong = [row["path"] for row in rows if row["label"] != row["predicted"]]
    wrong.sort(key=confidence.get, reverse=True)
    with reviewing(*words) as url:
        enter(page, url)
        for path, keys in zip(wrong, ["y", "y", "n"], strict=False):
            settle(page)
            assert page.inner_text("#name") == path
            press(page, keys)
            expect(page.locator("#saved")).to_have_text("Saved")
            page.keyboard.press("ArrowRight")
        page.reload()
        expect(page.locator("#position")).to_contain_text("3 reviewed")
        page.select_option("#queue", "uncertain")
        unjudged = set(confidence) - set(wrong[:3])
        expect(page.locator("#name")).to_have_text(min(unjudged, key=confidence.get))
        page.select_option("#queue", "suspects")
        suspect = run.table("out_of_fold.csv")[0]
        shown = [page.inner_text(each) for each in ("#name", "#predicted", "#facts b >> nth=0")]
        assert shown == [suspect[each] for each in ("path", "predicted", "group")]
        page.click("#open-summary")
        expect(page.locator("#tallies tfoot")).to_contain_text("2 of 3")
        downloaded = read_csv(download(page, "Download the manifest"))

    exported = histoline("review", *words, "--export", tmp_path / "reviewed.csv")
    assert read_csv(tmp_path / "reviewed.csv") == downloaded
    command = shlex.split(exported.stdout.split("To train on it: histoline")[1])
    command[command.index("--out") + 1] = tmp_path / "again"
    again = Run(tmp_path / "again", histoline(*command))
    before, after = (
        [(r["group"], r["split"]) for r in e.table("splits.csv")] for e in (run, again)
    )
    assert before == after
    assert again.metrics["test_labels_changed_in_review"] == 2
    accuracy = run.metrics["overall"]["accuracy"]
    assert again.metrics["overall"]["accuracy"] == pytest.approx(accuracy + 2 / len(rows))
    assert f"as they were, accuracy is {accuracy:.1%}" in (again.folder / "report.html").read_text()
