"""report.html, in real Chromium."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

from histoline.common.display import Display
from histoline.datasets.inventory import Inventory, LeftOut
from histoline.evaluation.drift import Drift, Shift
from histoline.evaluation.report.console import show_verdict
from histoline.evaluation.report.metrics import Metrics
from histoline.imaging.overlay import palette_colours
from histoline.model.training_record import Epoch, History
from made_runs import DATA, cohort, cut_off, held_out, printed, served, write_run, wrong_in
from support import open_page, run_pipeline

HOSTILE = "<img src=x onerror=alert(1)> $a^$"


def test_the_log_and_the_report_name_the_device(demo):
    assert "Computing on CPU" in (demo.folder / "run.log").read_text()
    assert "features on CPU; training on CPU" in (demo.folder / "report.html").read_text()


@pytest.mark.parametrize("width", [1200, 375])
def test_the_verdict_comes_first_and_the_page_fits(browser, demo, width):
    page = open_page(browser, demo.folder / "report.html", width)
    sections = [section.get_attribute("id") for section in page.locator("section").all()]
    assert sections == [
        "verdict",
        "data",
        "patients",
        "slices",
        "plots",
        "mistakes",
        "explanations",
        "fast",
        "training",
        "model",
    ]
    assert page.inner_text("h1") == "Blessed"
    assert str(demo.workspace / "data") in page.inner_text("#verdict")
    assert "of the typical strength" in page.inner_text("#mistakes")
    assert "Synthetic images" in page.inner_text("#verdict")
    assert "By magnification and class" in page.inner_text("#slices")
    faithfulness = demo.metrics["faithfulness"]
    assert faithfulness["score"] > 2 * faithfulness["standard_error"] > 0
    assert f"{faithfulness['score']:+.2f}" in page.inner_text("#explanations")
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_weakest_classs_surest_mistake_comes_first(browser, noisy_breakhis):
    run = noisy_breakhis
    page = open_page(browser, run.folder / "report.html")
    assert page.inner_text("h1") == "Not blessed"
    assert "below the floor of 99.0%" in page.inner_text("#verdict")
    weakest = run.metrics["summary"]["weakest_class"]["name"]
    wrong = [r for r in run.table("predictions.csv") if r["label"] == weakest != r["predicted"]]
    worst = max(wrong, key=lambda row: float(row[f"p_{row['predicted']}"]))
    first = page.locator("#mistakes figure").first
    assert worst["path"] in first.inner_text()
    assert first.locator("img").count() == 2


@pytest.mark.slow
def test_users_text_stays_text_through_a_whole_run(browser, small_data, tmp_path):
    data = tmp_path / "data"
    for number, file in enumerate(sorted(small_data.rglob("*.png"))):
        is_lesion = ("lesion" in file.name) ^ (number % 4 == 0)
        folder = data / (HOSTILE if is_lesion else "=normal")
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, folder / f"{number}.png")
    run = run_pipeline(data, tmp_path / "out", "gate.min_balanced_accuracy=1")
    page = open_page(browser, run.folder / "report.html")
    assert "No groups" in page.inner_text("#verdict")
    assert HOSTILE in page.inner_text("#data")
    assert {row["label"] for row in run.table("predictions.csv")} == {HOSTILE, "'=normal"}


CLASSES = sorted([HOSTILE, "adipose", "colorectal_adenocarcinoma_epithelium", "debris", "stroma"])


@pytest.fixture(scope="module")
def regressed(tmp_path_factory):
    """Worse than the served model on one site's stroma, with drift and curves."""
    folder, inventory = tmp_path_factory.mktemp("work") / "runs" / "1", cohort(CLASSES, each=2)
    usual = wrong_in(0.2)
    more = wrong_in(0.9, lambda i: (i.label, i.columns["site"]) == ("stroma", "south"))
    mix = ", ".join(f"{name} 20%" for name in CLASSES)
    shifts = [
        Shift(feature="class mix", served=mix, now=mix, distance=0.01, drifted=False),
        Shift(feature="hue", served="1.0 ± 0.2", now="1.4 ± 0.2", distance=0.10004, drifted=True),
    ]
    epochs = [
        Epoch(
            learning_rate=1e-4 / n,
            loss=1 / n,
            accuracy=1 - 0.4 / n,
            validation_loss=1 / n + n / 10,
            validation_accuracy=0.9 - 0.4 / n,
        )
        for n in range(1, 7)
    ]
    metrics = write_run(
        folder,
        inventory,
        lambda image: usual(image) or more(image),
        baseline=served(inventory, usual),
        drift=Drift(baseline_version="7", shifts=shifts),
        histories={"ensemble": History(epochs=epochs, devices="1 CPU")},
    )
    return folder / "report.html", metrics


def test_a_refusal_gives_its_cause_a_next_step_and_the_weak_spots(browser, regressed, capfd):
    file, metrics = regressed
    top = open_page(browser, file).inner_text("#verdict")
    show_verdict(Metrics(**metrics), Display())
    for text in top, capfd.readouterr().out:
        assert "Can it be shipped? No." in text
        assert re.search(r"site=south,class=stroma: .* is below .* served version 7 has", text)
        assert text.count("--set gate.max_drop=") == 1
        assert re.search(r"Weakest class:?\s+stroma, with recall", text)
        assert re.search(r"Weakest slice:?\s+site=south, with", text)
        assert f"histoline run '{DATA}' --out {file.parents[2]} --config" in text


def test_a_fall_at_another_site_comes_before_the_answer(browser, tmp_path, capfd):
    is_wrong = wrong_in(0.4, lambda image: (image.split, image.label) == ("test", "benign"))
    show_verdict(Metrics(**write_run(tmp_path / "1", held_out(cohort()), is_wrong)), Display())
    page = open_page(browser, tmp_path / "1" / "report.html", 360)
    order = r"From validation to site=far.*a drop beyond noise.*shipped\? Not yet.*fell from 100.0%"
    for text in page.inner_text("#verdict"), capfd.readouterr().out:
        assert re.search(order, text, re.DOTALL)
    assert page.get_attribute("#verdict", "class") == "doubtful"
    assert cut_off(page, "#gap td") == []


def test_each_class_has_its_mistakes_and_its_intervals(browser, regressed):
    file, metrics = regressed
    page = open_page(browser, file)
    labelled = page.locator(".class-mistakes figcaption b:nth-of-type(2)").all_inner_texts()
    assert (labelled[0], set(labelled)) == ("stroma", set(CLASSES))
    assert page.locator("img[src='x']").count() == 0
    for name, row in zip(CLASSES, page.locator("#classes tbody tr").all(), strict=True):
        spread = metrics["overall"]["intervals"]["per_class"][name]
        assert len(re.findall(r"\d%? to \d", row.inner_text())) == len(spread) == 4
        for figure, (low, high) in spread.items():
            assert low < metrics["overall"]["per_class"][name][figure] < high
    for title in "Sensitivity", "Specificity", "AUC":
        assert re.search(rf"{title}\s+[\d.%]+ to [\d.%]+", page.inner_text("#verdict"))


def test_a_phone_shows_recall_without_scrolling(browser, regressed):
    page = open_page(browser, regressed[0], 360)
    assert cut_off(page, "#drift td") == []
    assert page.locator("#slices th:has-text('Recall')").count() == 2
    assert cut_off(page, "#slices th:has-text('Recall'), #classes td:nth-child(3)") == []
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_print_keeps_the_columns_the_comparison_the_drift_and_the_legend(
    browser, regressed, tmp_path
):
    page = open_page(browser, regressed[0])
    assert page.locator("#training img").count() == 3
    text = printed(page, tmp_path / "report.pdf")
    for words in "Calibration", "regression", "0.10004", "Epoch 3 of 6", "stronger":
        assert words in text
    sheet = str(1 + text[: text.index("stronger")].count("\f"))
    only = ["-f", sheet, "-l", sheet, "-singlefile"]
    subprocess.run(["pdftoppm", *only, tmp_path / "report.pdf", tmp_path / "sheet"], check=True)
    lines = np.asarray(Image.open(tmp_path / "sheet.ppm"), np.int16)[::8]
    colours = palette_colours("rainbow")[8::24]
    near = [np.abs(lines - colour).max(axis=2) < 12 for colour in colours]
    assert np.any(near, axis=2).all(axis=0).any()  # One line of pixels has the whole palette.


def test_thirty_classes_all_show_their_mistakes_and_print_whole(browser, tmp_path):
    classes = [f"a_rather_long_name_of_a_subtype_{number:02}" for number in range(30)]
    write_run(tmp_path / "1", cohort(classes, 2, 2), lambda image: image.path.endswith("0.png"))
    page = open_page(browser, tmp_path / "1" / "report.html")
    assert page.locator(".class-mistakes figcaption b:nth-of-type(2)").all_inner_texts() == classes
    assert page.locator(".confusion thead span").all_inner_texts() == classes
    assert sum(map(int, page.locator(".confusion td").all_inner_texts())) == 120
    assert "in parts" in printed(page, tmp_path / "report.pdf")


def test_one_of_anything_is_singular(browser, tmp_path, capfd):
    images = cohort(patients=1, each=1).images[:-1]
    images[1] = images[1].changed(identity=images[0].identity)
    left_out = [LeftOut(path="x.png", reason="empty")]
    inventory = Inventory(images=images, split_by="group", given_splits=[], left_out=left_out)
    show_verdict(Metrics(**write_run(tmp_path / "1", inventory, wrong_in(1))), Display())
    text = open_page(browser, tmp_path / "1" / "report.html").inner_text("main")
    plural = r"(?<![\w.,])1 (?:\w+ ){0,2}(?:images|patients|stages|labels|are|have)\b"
    assert re.findall(plural, text + capfd.readouterr().out) == []


@pytest.mark.parametrize(
    ("patients", "is_wrong", "doubt"),
    [
        (40, wrong_in(0.1), None),
        (3, wrong_in(0.1), "too few patients"),
        (40, wrong_in(0.6, lambda image: image.label == "benign"), "misses most of benign"),
    ],
)
def test_a_blessed_model_may_not_be_ready_to_ship(tmp_path, patients, is_wrong, doubt):
    metrics = write_run(tmp_path / "1", cohort(patients=patients), is_wrong)
    summary = metrics["summary"]
    assert metrics["blessed"]
    assert summary["answer"].startswith("Not yet" if doubt else "Yes")
    assert [doubt in reason["causes"][0] for reason in summary["reasons"]] == [True] * bool(doubt)
