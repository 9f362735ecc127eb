import numpy as np
import pytest

from histoline.components.data.inventory import Inventory
from histoline.components.evaluation.baseline import Baseline, unseen_test_images
from histoline.components.evaluation.results import Evaluation
from histoline.components.evaluation.scores import score
from histoline.components.evaluation.slices import BUILT_IN, images_by_slice
from histoline.components.evaluation.uncertainty import intervals
from histoline.components.evaluation.verdict import judge
from histoline.components.settings import GateSettings
from histoline.imaging.errors import InputError
from support import record


def inventory_of(images):
    return Inventory(images=images, split_by="group", given_splits=[])


def verdict(
    wrong=(),
    served_wrong=None,
    count=400,
    classes="ab",
    at_400x=40,
    patients=40,
    fast_wrong=None,
    **settings,
):
    """Test images alternate between `a` and `b`. The first `at_400x` are a slice of their own."""
    test = [
        record(
            str(n),
            "ab"[n % 2],
            split="test",
            group=str(n // 2 % patients),
            magnification=400 if n < at_400x else 40,
        )
        for n in range(count)
    ]

    def answers(mistakes):
        return {str(n): (n + (n in mistakes)) % 2 for n in range(count)}

    def evaluate(wrong):
        rows = {path: np.eye(len(classes))[answer] for path, answer in answers(set(wrong)).items()}
        slices = {
            name: score(
                np.array([classes.index(image.label) for image in images]),
                np.array([rows[image.path] for image in images]),
                list(classes),
                None,
            )
            for name, images in images_by_slice(test).items()
        }
        return Evaluation(
            classes=list(classes),
            positive_class=None,
            slicings=BUILT_IN,
            slices=slices,
            probabilities=rows,
            intervals={
                "overall": intervals(test, {str(n): n not in set(wrong) for n in range(count)})
            },
        )

    evaluation = evaluate(wrong)
    evaluation.fast = None if fast_wrong is None else evaluate(fast_wrong)
    train = [record(f"train {label}", label, split="train") for label in classes]
    baseline = Baseline()
    if served_wrong is not None:
        predicted = {path: "ab"[answer] for path, answer in answers(set(served_wrong)).items()}
        comparable = predicted if classes == "ab" else {}
        baseline = Baseline(version="7", classes=["a", "b"], predicted=comparable)
    return judge(inventory_of(train + test), evaluation, baseline, GateSettings(**settings))


def failed(result):
    return [(failure.slice, failure.metric) for failure in result.failures]


def test_the_default_floor_is_three_tenths_of_the_way_from_chance():
    assert verdict(wrong=range(140)).blessed
    (failure,) = verdict(wrong=range(144)).failures
    assert failure.message == "overall: balanced accuracy 64.0% is below the floor of 65.0%"


def test_a_recall_floor():
    result = verdict(wrong=range(1, 80, 2), min_recall={"A": 0.9, "b": 0.9})
    assert [(f.slice, f.value, f.threshold) for f in result.failures] == [("class=b", 0.8, 0.9)]


def test_an_untested_class_is_named_and_does_not_lower_the_floor():
    result = verdict(classes="abc")
    assert (result.blessed, result.untested_classes) == (True, ["c"])
    assert result.floor == pytest.approx(0.65)
    assert failed(verdict(classes="abc", min_recall={"c": 0.1})) == [("class=c", "recall")]


def test_one_tested_class_proves_nothing():
    assert failed(verdict(count=1)) == [("overall", "tested_classes")]


def test_a_regression_in_one_slice_fails_though_the_whole_improves():
    result = verdict(wrong=range(20), served_wrong=range(100, 130))
    assert failed(result) == [("magnification=400", "balanced_accuracy")]
    assert "50.0% is below the threshold" in result.failures[0].message


def test_a_slice_of_under_thirty_images_is_not_gated():
    assert verdict(wrong=range(20), served_wrong=range(100, 130), at_400x=29).blessed


def test_a_drop_within_sampling_noise_passes():
    result = verdict(wrong=range(100, 132), served_wrong=range(200, 220))
    assert result.blessed
    assert "within sampling noise: overall (95.0% to 92.0%)" in result.notes[-1]


def test_a_certain_drop_must_also_exceed_two_points():
    assert verdict(wrong=range(100, 250), served_wrong=[], count=10_000).blessed
    assert not verdict(wrong=range(100, 350), served_wrong=[], count=10_000).blessed


def test_equally_good_models_nearly_always_pass():
    random = np.random.default_rng(0)
    draws = [[np.flatnonzero(random.random(400) < 0.15) for _ in range(2)] for _ in range(200)]
    assert sum(verdict(*draw).blessed for draw in draws) >= 196


def test_models_with_other_classes_are_never_compared():
    (failure,) = verdict(classes="abc", served_wrong=[]).failures
    assert "serving.name" in failure.message
    accepted = verdict(classes="abc", served_wrong=[], accept_new_classes=True)
    assert accepted.blessed
    assert "Not compared with served version 7, which has other classes." in accepted.notes


@pytest.mark.parametrize(
    ("floors", "expected"),
    [
        ({"magnification": 0.9}, ["magnification=400"]),
        ({"magnification.400X": 0.9, "magnification.40": 0.9}, ["magnification=400"]),
        ({"magnification": {"40": 0.9}}, []),
    ],
)
def test_a_floor_on_a_column_or_on_one_of_its_values(floors, expected):
    result = verdict(wrong=range(10), at_400x=20, slice_floors=floors)
    assert [failure.slice for failure in result.failures] == expected


@pytest.mark.parametrize("key", ["scanner", "magnification.100"])
def test_a_floor_on_nothing_is_an_error(key):
    with pytest.raises(InputError, match="no image has"):
        verdict(slice_floors={key: 0.5})


def test_a_test_set_of_few_patients_is_called_too_small():
    assert not verdict(patients=20).test_too_small
    assert "too small to conclude" in verdict(patients=9).notes[0]


def test_the_served_model_is_not_scored_on_patients_that_it_has_seen():
    images = [
        record("old", "a", group="1", split="test", digest="seen"),
        record("new, same patient", "a", group="1", split="test"),
        record("new patient", "a", group="2", split="test"),
    ]
    assert unseen_test_images(inventory_of(images), {"seen"}) == images[2:]


def test_fast_faces_the_floors_the_served_model_and_its_own_ensemble():
    assert verdict(fast_wrong=range(100, 104)).blessed
    floored = verdict(fast_wrong=range(100, 104), min_balanced_accuracy=0.995)
    assert failed(floored) == [("overall", "fast_balanced_accuracy")]
    assert (
        "the whole ensemble has 100.0%" in verdict(fast_wrong=range(100, 140)).failures[0].message
    )
    # Each step down is within the limit, and the two together are not.
    creeping = verdict(wrong=range(100, 107), fast_wrong=range(100, 114), served_wrong=())
    assert "In `fast`" in creeping.failures[0].message
    assert "served version 7" in creeping.failures[0].message
