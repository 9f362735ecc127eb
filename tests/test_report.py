"""report.html, in real Chromium."""

import shutil

import pytest

from support import open_page, run_pipeline

HOSTILE = "<img src=x onerror=alert(1)> $a^$"


@pytest.mark.parametrize("width", [1200, 375])
def test_the_verdict_comes_first_and_the_page_fits(browser, demo, width):
    page = open_page(browser, demo.folder / "report.html", width)
    sections = [section.get_attribute("id") for section in page.locator("section").all()]
    assert sections == [
        "verdict",
        "data",
        "slices",
        "plots",
        "mistakes",
        "explanations",
        "fast",
        "training",
        "model",
    ]
    assert page.inner_text("h1") == "Blessed"
    assert "Synthetic images" in page.inner_text("#verdict")
    assert "By magnification and class" in page.inner_text("#slices")
    faithfulness = demo.metrics["faithfulness"]
    assert faithfulness["score"] > 2 * faithfulness["standard_error"] > 0
    assert f"{faithfulness['score']:+.2f}" in page.inner_text("#explanations")
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_mistakes_are_shown_and_users_text_stays_text(browser, small_data, tmp_path):
    data = tmp_path / "data"
    for number, file in enumerate(sorted(small_data.rglob("*.png"))):
        is_lesion = ("lesion" in file.name) ^ (number % 4 == 0)
        folder = data / (HOSTILE if is_lesion else "=normal")
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, folder / f"{number}.png")
    run = run_pipeline(data, tmp_path / "out", "gate.min_balanced_accuracy=1")
    page = open_page(browser, run.folder / "report.html")
    assert page.inner_text("h1") == "Not blessed"
    assert "below the floor of 100.0%" in page.inner_text("#verdict")
    assert "No groups" in page.inner_text("#verdict")
    assert HOSTILE in page.inner_text("#data")

    rows = run.table("predictions.csv")
    assert {row["label"] for row in rows} == {HOSTILE, "'=normal"}
    wrong = [row for row in rows if row["label"] != row["predicted"]]
    worst = max(wrong, key=lambda row: max(float(row[k]) for k in row if k.startswith("p_")))
    first = page.locator("#mistakes figure").first
    assert worst["path"].lstrip("'") in first.inner_text()
    assert first.locator("img").count() == 2
