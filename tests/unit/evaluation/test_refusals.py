"""Each kind of refusal has a next step, and the setting that it names lifts the refusal."""

import re
import shlex

import pytest

from histoline.common.wording import compared, counted, span
from histoline.evaluation.baseline import Baseline
from histoline.evaluation.verdict import judge
from histoline.settings.config import load_config
from made_runs import cohort, evaluate, served, wrong_in

INVENTORY = cohort(("benign", "in situ", "v1.2's"), patients=20)
SOME, OF_ONE = wrong_in(0.2), wrong_in(1, lambda image: image.label == "in situ")


def judged(results, baseline, settings, inventory=INVENTORY):
    return judge(inventory, results, baseline, load_config("default", settings).gate)


def offered(verdict):
    steps = " ".join(failure.next_step for failure in verdict.failures)
    quoted = re.findall(r"--set ((?:'[^']*'|\"'\"|gate\.\S+[^.\s])+)", steps)
    return [shlex.split(each)[0] for each in quoted]


@pytest.mark.parametrize(
    ("is_wrong", "settings", "baseline"),
    [
        (wrong_in(0.55), [], None),
        (SOME, ["gate.min_balanced_accuracy=0.9"], None),
        (SOME, ["gate.min_recall.IN SITU=0.99", "gate.min_recall.v1.2's=0.99"], None),
        (SOME, ["gate.slice_floors.Site=0.99"], None),
        (SOME, ["gate.slice_floors.site.NORTH=0.99"], None),
        (OF_ONE, [], None),
        (wrong_in(0.4), [], {}),
        (SOME, [], {"withdrawn": "8"}),
        (SOME, [], {"classes": ["a", "b"], "predicted": {}}),
    ],
)
def test_the_setting_that_a_refusal_offers_lifts_it(is_wrong, settings, baseline):
    results = evaluate(INVENTORY, is_wrong)
    rival = Baseline() if baseline is None else served(INVENTORY, SOME, **baseline)
    refused = judged(results, rival, settings)
    assert refused.failures
    assert all(each.cause and each.next_step not in each.cause for each in refused.failures)
    assert judged(results, rival, settings + offered(refused)).blessed


def test_the_floor_that_is_offered_suits_fast_too():
    results, settings = evaluate(INVENTORY, SOME), ["gate.min_balanced_accuracy=0.9"]
    results.fast = evaluate(INVENTORY, wrong_in(0.22))
    assert results.fast.overall.balanced_accuracy < results.overall.balanced_accuracy - 0.002
    assert judged(results, Baseline(), offered(judged(results, Baseline(), settings))).blessed


def test_a_refusal_of_fast_offers_only_to_defer():
    results = evaluate(INVENTORY, SOME)
    results.fast = evaluate(INVENTORY, OF_ONE)
    for failure in judged(results, Baseline(), []).failures:
        assert "--set model.fast_agreement=1" in failure.next_step
        assert "gate." not in failure.message


def test_no_lower_floor_is_offered_for_a_model_at_chance():
    (failure,) = judged(evaluate(INVENTORY, wrong_in(0.8)), Baseline(), []).failures
    assert "no better than chance" in failure.next_step
    assert "--set" not in failure.next_step


def test_what_cannot_be_tested_asks_for_test_images():
    kept = [i for i in INVENTORY.images if i.split != "test" or i.label == "benign"]
    inventory = INVENTORY.model_copy(update={"images": kept})
    results, settings = evaluate(inventory, wrong_in(0)), ["gate.min_recall.in situ=0.5"]
    floor, one_class = judged(results, Baseline(), settings, inventory).failures
    assert floor.next_step == "Add test images of class=in situ, or remove gate.min_recall.in situ."
    assert "Add patients of another class" in one_class.next_step


def test_a_figure_is_never_said_to_be_below_itself():
    results = evaluate(INVENTORY, SOME)
    floor = f"gate.min_balanced_accuracy={results.overall.balanced_accuracy + 1e-6}"
    (failure,) = judged(results, Baseline(), [floor]).failures
    figure, least = map(float, re.findall(r"([\d.]+)%", failure.message))
    assert figure < least


def test_figures_get_the_places_that_tell_them_apart():
    assert compared(0.7116, 0.712, 0.9) == ["71.16%", "71.20%", "90.00%"]
    assert compared(0.1 + 0.2, 0.3) == ["30.0%", "30.0%"]
    assert compared(-0.01, 0, style="f") == ["-0.01", "0.00"]
    assert (span((0.2, 0.94)), span((0.9996, 1))) == ("20% to 94%", "99.96% to 100.00%")
    assert [counted(n, "run") for n in (0, 1, 1200)] == ["0 runs", "1 run", "1,200 runs"]
