"""Runs' folders, written by the Reporter's own code from made-up answers, with no pipeline."""

import hashlib
import json
import shutil
import subprocess

import numpy as np
import pytest

from histoline.datasets.inventory import Inventory
from histoline.evaluation.baseline import Baseline
from histoline.evaluation.drift import Drift
from histoline.evaluation.gap import measure_gap
from histoline.evaluation.report.faithfulness import Faithfulness
from histoline.evaluation.report.gallery import Case, Gallery, choose_cases
from histoline.evaluation.report.page import render_page
from histoline.evaluation.report.run_record import RunRecord
from histoline.evaluation.report.summary import Origin, summarise
from histoline.evaluation.results import evaluate_predictions
from histoline.evaluation.slices import slicings_for
from histoline.evaluation.verdict import judge
from histoline.imaging.overlay import base64_jpeg
from histoline.model.export.info import ModelInfo, Size
from histoline.model.training_record import TrainingRecord, Trial
from histoline.settings.config import load_config
from support import noise, record

DATA = "/data/colon tiles"


def cohort(classes=("benign", "malignant"), patients=40, each=4, sites=("north", "south")):
    """Each split has these patients, and each patient has `each` images of every class."""
    images = [
        record(
            f"{split}/{patient}/{number}-{index}.png",
            label,
            split=split,
            group=f"{split}{patient}",
            columns={"site": sites[patient % len(sites)]},
        )
        for split in ("train", "validation", "test")
        for patient in range(patients)
        for number, label in enumerate(classes)
        for index in range(each)
    ]
    return Inventory(images=images, split_by="group", given_splits=[])


def held_out(inventory):
    """With the test split at a site of its own."""
    far = {"site": "far"}
    images = [i.changed(columns=far) if i.split == "test" else i for i in inventory.images]
    return inventory.model_copy(update={"images": images, "held": {"site": "far"}})


def wrong_in(share, where=lambda _: True):
    """Picks that share of the images `where`. A larger share holds a smaller one."""

    def is_wrong(image):
        return where(image) and hashlib.sha256(image.path.encode()).digest()[0] < 256 * share

    return is_wrong


def answers(images, classes, is_wrong):
    """A mistake is for the next class. The later a class, the less sure the model is of it."""
    random, rows = np.random.default_rng(0), {}
    for image in images:
        own, row = classes.index(image.label), random.random(len(classes))
        row[(own + is_wrong(image)) % len(classes)] += 1 + 4 * (len(classes) - own)
        rows[image.path] = (row / row.sum()).tolist()
    return rows


def evaluate(inventory, is_wrong):
    test, classes = inventory.split("test"), inventory.classes
    rows, slicings = answers(test, classes, is_wrong), slicings_for(["site"], test)
    return evaluate_predictions(test, rows, classes, None, slicings).with_uncertainty(test)


def served(inventory, is_wrong, **fields):
    results = evaluate(inventory, is_wrong)
    predicted = {image.path: results.predicted(image) for image in inventory.split("test")}
    return Baseline(**{"version": "7", "classes": results.classes, "predicted": predicted} | fields)


def model_info(model_id, classes):
    size = Size(height=64, width=64)
    return ModelInfo(
        model_id=model_id,
        classes=classes,
        members=["efficientnet_b0"],
        stages=["last"],
        input_size=size,
        image_size=size,
        member_sizes=[size],
        member_depths={"efficientnet_b0": 3},
        weights=["pretrained"],
        microns_per_pixel=None,
        synthetic=False,
        head="linear",
        stain="none",
        views=1,
        multiply_adds=0,
        fine_tuned=False,
        training_id=model_id,
        early_exit=None,
    )


def write_run(
    folder, inventory, is_wrong, *settings, baseline=None, drift=None, histories=None, model_id=None
):
    """Returns the content of metrics.json."""
    config, results = load_config("default", settings), evaluate(inventory, is_wrong)
    verdict = judge(inventory, results, baseline or Baseline(), config.gate)
    validation = inventory.split("validation")
    figure = 1 - np.mean(list(map(is_wrong, validation)))
    trials = [Trial(settings={"penalty": n}, loss=n, balanced_accuracy=figure) for n in (1, 2)]
    faithful = Faithfulness(count=1, insertion=0.8, deletion=0.5, score=0.3, standard_error=None)
    validated = answers(validation, results.classes, is_wrong)
    model, gap = (
        model_info(model_id or folder.name, results.classes),
        measure_gap(inventory, results, validated),
    )
    results.with_patients(inventory.split("test"), model)
    run = RunRecord(
        run_id=folder.name,
        inventory=inventory,
        evaluation=results,
        verdict=verdict,
        drift=drift or Drift(),
        faithfulness=faithful,
        model=model,
        training=TrainingRecord(
            trials=trials,
            chosen=trials[0],
            histories=histories or {},
            refitted=False,
            seconds=1,
            validation_probabilities=validated,
            validation_balanced_accuracy=figure,
        ),
        version=folder.name if verdict.blessed else None,
        pushed=verdict.blessed,
        timings={},
        summary=summarise(inventory, results, verdict, Origin(data=DATA), folder, gap),
    )
    picture = base64_jpeg(noise())
    cases = [
        Case(
            image=image,
            predicted=results.predicted(image),
            confidence=results.confidence(image),
            thumbnail=picture,
            overlay=picture,
            caption=f"Weak evidence for {results.predicted(image)}",
            notes=[],
        )
        for image in choose_cases(inventory.split("test"), results)
    ]
    folder.mkdir(parents=True)
    run.write(folder)
    (folder / "config.yaml").write_text(config.to_yaml(DATA))
    gallery = Gallery(cases=cases, faithfulness=faithful)
    (folder / "report.html").write_text(render_page(run, gallery))
    return json.loads((folder / "metrics.json").read_text())


def cut_off(page, selector):
    """The texts of the elements that reach past what their table's frame, or the page, shows."""
    return page.locator(selector).evaluate_all(
        """all => all.filter(each => {
            const frame = each.closest('.scroll') ?? document.documentElement;
            return each.getBoundingClientRect().right > frame.getBoundingClientRect().right + 1;
        }).map(each => each.innerText)"""
    )


def printed(page, file):
    """Prints to A4 as a browser does by default. Returns the text, having checked that all fits."""
    page.pdf(path=file, format="A4")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 700, "height": 1000})  # A4, within its margins.
    assert cut_off(page, "th, td, figure") == []
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext, of poppler-utils, is not on PATH")
    done = subprocess.run(["pdftotext", "-layout", file, "-"], capture_output=True, check=True)
    return done.stdout.decode()
