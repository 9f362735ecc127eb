"""The gap from validation to another site, confounding, and what the model card says of both."""

import re
from pathlib import Path

import numpy as np
import pytest

from histoline.datasets.inventory import Inventory
from histoline.evaluation.baseline import Baseline
from histoline.evaluation.confounding import find_confounding
from histoline.evaluation.gap import measure_gap
from histoline.evaluation.provenance import provenance
from histoline.evaluation.report.summary import Origin, summarise
from histoline.evaluation.results import evaluate_predictions
from histoline.evaluation.scores import score
from histoline.evaluation.slices import slicings_for
from histoline.evaluation.verdict import judge
from histoline.model.export.info import CARD_FILE
from histoline.pipeline.sweeps.board import Board, Cell, Row
from histoline.pipeline.sweeps.records import Result
from histoline.settings.evaluation import GateSettings
from made_runs import answers, cohort, held_out, model_info, wrong_in
from support import record


def judged(inventory, is_wrong, positive="malignant", slices=()):
    """The summary, and the model card."""
    classes, test = inventory.classes, inventory.split("test")
    rows, slicings = answers(inventory.images, classes, is_wrong), slicings_for(slices, test)
    results = evaluate_predictions(test, rows, classes, positive, slicings).with_uncertainty(test)
    verdict = judge(inventory, results, Baseline(), GateSettings(min_balanced_accuracy=0))
    summary = summarise(
        inventory,
        results,
        verdict,
        Origin(),
        Path("w/runs/1"),
        measure_gap(inventory, results, rows),
    )
    files = provenance(model_info("m", classes), inventory, results, verdict, summary.gap, "1", {})
    return summary, files[CARD_FILE].decode()


def falls(share, label="benign"):
    usual, more = wrong_in(0.1), wrong_in(share, lambda i: (i.split, i.label) == ("test", label))
    return lambda image: usual(image) or more(image)


def test_a_fall_in_specificity_stops_the_yes_and_is_in_the_card():
    inventory, is_wrong = held_out(cohort()), falls(0.4)
    summary, card = judged(inventory, is_wrong)
    balanced, sensitivity, specificity = summary.gap.changes
    for split in "validation", "test":
        right = [not is_wrong(i) for i in inventory.split(split) if i.label == "benign"]
        assert getattr(specificity, split) == pytest.approx(np.mean(right))
    assert balanced.change == pytest.approx((sensitivity.change + specificity.change) / 2)
    assert (sensitivity.beyond_noise, specificity.beyond_noise) == (False, True)
    assert summary.answer.startswith("Not yet")
    assert summary.reasons[0].causes[-1].startswith("On site=far, specificity fell from")
    assert str(specificity) in card
    assert "a held-out test, on site=far" in card
    assert "| site=far | 0 | 0 | 320 |" in card
    assert re.search(r"\| site=far \| 320 \|.* \| 0\.\d{3} \(0\.\d+ to", card)


def test_a_model_that_holds_gets_its_yes_and_a_drawn_test_has_no_gap():
    summary, _ = judged(held_out(cohort()), wrong_in(0.1))
    assert (summary.answer[:3], summary.gap.doubts()) == ("Yes", [])
    summary, card = judged(cohort(), falls(0.4))
    assert summary.gap is None
    assert "an internal test, on new patients" in card


def test_a_large_drop_among_few_patients_is_a_doubt_that_may_be_noise():
    summary, _ = judged(held_out(cohort(patients=3, each=40)), falls(0.5))
    assert not any(each.beyond_noise for each in summary.gap.changes)
    assert summary.answer.startswith("Not yet")
    assert re.search(r"specificity fell .* though that may be noise", summary.reasons[0].causes[1])


def test_a_separate_set_is_compared_on_the_classes_that_it_has():
    whole = cohort(classes=("a", "b", "c"))
    images = [i.changed(is_external=i.split == "test") for i in whole.images]
    images = [image for image in images if not (image.is_external and image.label == "c")]
    inventory = whole.model_copy(update={"images": images})
    summary, card = judged(inventory, lambda image: image.label == "c", positive=None)
    (only,) = summary.gap.changes
    assert (only.validation, only.test, summary.gap.untested_classes) == (1, 1, ["c"])
    assert "an external test" in card


@pytest.mark.slow
def test_patients_who_differ_are_seldom_taken_for_a_gap():
    inventory, random = held_out(cohort(patients=10, each=10)), np.random.default_rng(0)
    test, alarms = inventory.split("test"), []
    for _ in range(40):
        rates = {image.group: random.beta(0.5, 2) for image in inventory.images}
        wrong = {image.path: random.random() < rates[image.group] for image in inventory.images}
        rows = answers(inventory.images, inventory.classes, lambda i, own=wrong: own[i.path])
        results = evaluate_predictions(test, rows, inventory.classes, None, [()])
        alarms += [each.beyond_noise for each in measure_gap(inventory, results, rows).changes]
    assert np.mean(alarms) <= 0.05


def at_sites(patients_by_site):
    """Each letter is a patient of that class, with five images."""
    return [
        record(f"{site}{n}/{k}", label, group=f"{site}{n}", columns={"centre": site})
        for site, labels in patients_by_site.items()
        for n, label in enumerate(labels)
        for k in range(5)
    ]


@pytest.mark.parametrize(
    ("sites", "label"),
    [
        ({"A": "t" * 17 + "n" * 2, "B": "t" * 2 + "n" * 18}, "t"),
        ({"A": "abcdefg" * 10, "B": "h" * 8 + "abcdefg"}, "h"),
        ({"A": "t" * 110 + "n" * 90, "B": "t" * 90 + "n" * 110}, None),
        ({"A": "ttn", "B": "tnn"}, None),
        ({f"S{n}-": "tn"[n % 2] for n in range(30)}, None),
        ({"A": "tn" * 9}, None),
    ],
    ids=["two classes", "one of eight", "slight", "few patients", "a site each", "one site"],
)
def test_confounding_is_a_site_that_predicts_other_patients_labels(sites, label):
    assert [each.label for each in find_confounding(at_sites(sites))] == [label] * bool(label)


def test_confounding_stops_the_yes_and_says_how_to_check():
    whole = cohort()
    images = [i.changed(columns={"site": i.label[0]}) for i in whole.images]
    summary, card = judged(whole.model_copy(update={"images": images}), wrong_in(0.1))
    assert summary.answer.startswith("Not yet")
    assert "split.hold_out.site=" in summary.reasons[0].next_step
    assert "confounded" in card


@pytest.mark.parametrize("column", ["patient", "slide", "surname", "hospital_number"])
@pytest.mark.parametrize("knows_patients", [True, False])
def test_the_card_names_no_patient_whatever_is_sliced_or_held_out(column, knows_patients):
    images = [
        i.changed(
            group=f"Smith{i.group}" if knows_patients or column == "patient" else None,
            columns={column: f"Smith{i.group}", "scanner": "<XR>"},
        )
        for i in cohort(patients=3).images
    ]
    inventory = Inventory(
        images=images, split_by="group", given_splits=[], held={column: "Smithtest0"}
    )
    _, card = judged(inventory, wrong_in(0.1), slices=[column])
    assert "Smith" not in card
    assert r"| scanner=\<XR\> | 24 | 24 | 24 |" in card


def test_one_patient_is_not_the_weakest_slice():
    images = [
        i.changed(columns={"site": "annexe"}) if i.group == "test0" else i
        for i in cohort(patients=12, each=6).images
    ]
    inventory = Inventory(images=images, split_by="group", given_splits=[])
    summary, _ = judged(inventory, lambda image: image.group in ("test0", "test1"))
    assert [spot.name for spot in summary.weakest_slices] == ["site=south"]


def test_a_sweep_by_site_leads_with_the_held_out_figure():
    rows = [Row("plain", rank=1, test=0.7), Row("invariant", rank=2, test=0.8, behind=0.01)]
    said = Board("b", Path(), "site", {}, rows, []).verdict
    assert said.startswith("With each site held out, invariant does best, at 80.0%.")
    assert "cannot see that gap" in said
    assert Board("b", Path(), 5, {}, rows, []).verdict.startswith("plain leads")


def test_a_sweep_by_site_never_scores_above_all_of_its_sites():
    # Each site's model gives its commonest class to every image.
    labels, calls = np.array([0] * 9 + [1] + [1] * 9 + [0]), np.eye(2).repeat(10, axis=0)
    first, second, pooled = (
        score(labels[rows], calls[rows], ["a", "b"], None)
        for rows in (slice(10), slice(10, None), slice(None))
    )
    by_site = Result.model_construct(test=pooled, held_out={"A": first, "B": second})
    assert Cell("data", [by_site]).test().mean == 0.5
    assert Cell("data", [Result.model_construct(test=pooled)]).test().mean == pytest.approx(0.9)


def test_the_card_says_how_much_of_each_member_is_used():
    _, card = judged(held_out(cohort()), wrong_in(0.1))
    assert r"efficientnet\_b0 (pretrained weights, cut after stage 3, at 64x64)" in card
