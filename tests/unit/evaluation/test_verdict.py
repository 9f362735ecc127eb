import numpy as np
import pytest

from histoline.common.errors import InputError
from histoline.datasets.inventory import Inventory
from histoline.evaluation.baseline import Baseline, unseen_test_images, why_unfit
from histoline.evaluation.floors import slice_floors
from histoline.evaluation.results import Evaluation
from histoline.evaluation.scores import score
from histoline.evaluation.slices import BUILT_IN, images_by_slice
from histoline.evaluation.uncertainty import intervals
from histoline.evaluation.verdict import judge
from histoline.settings.evaluation import GateSettings
from made_runs import model_info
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
    scanner=lambda _: None,
    trained_on=None,
    unfit=None,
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
            columns={"scanner": scanner(n)} if scanner(n) else {},
        )
        for n in range(count)
    ]

    slicings = [*BUILT_IN, ("column:scanner",), ("group",)]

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
            for name, images in images_by_slice(test, slicings).items()
        }
        return Evaluation(
            classes=list(classes),
            positive_class=None,
            slicings=slicings,
            slices=slices,
            probabilities=rows,
            intervals={
                "overall": intervals(test, {str(n): n not in set(wrong) for n in range(count)})
            },
        )

    evaluation = evaluate(wrong)
    evaluation.fast = None if fast_wrong is None else evaluate(fast_wrong)
    train = [
        record(f"train {label}", label, split="train", **trained_on or {}) for label in classes
    ]
    baseline = Baseline()
    if served_wrong is not None:
        predicted = {path: "ab"[answer] for path, answer in answers(set(served_wrong)).items()}
        comparable = predicted if classes == "ab" else {}
        baseline = Baseline(version="7", classes=["a", "b"], predicted=comparable, unfit=unfit)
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


def test_a_small_slice_may_dip_but_not_collapse():
    assert verdict(wrong=range(5), served_wrong=range(100, 130), at_400x=20).blessed
    assert verdict(wrong=range(2), served_wrong=range(100, 130), at_400x=2).blessed
    for size in 4, 10, 28:
        result = verdict(wrong=range(size), served_wrong=range(100, 130), at_400x=size)
        assert ("magnification=400", "balanced_accuracy") in failed(result)


def test_one_class_collapses_in_a_small_slice_that_has_hardly_any_of_the_other():
    result = verdict(
        wrong=range(0, 24, 2),
        served_wrong=range(100, 130),
        at_400x=0,
        scanner=lambda n: "B" if n == 1 or n in range(0, 24, 2) else "A",
    )
    assert failed(result) == [("scanner=B,class=a", "balanced_accuracy")]


def test_one_patients_drop_fails_no_slice_but_counts_overall():
    in_one = [n for n in range(2000) if n // 2 % 10 == 0]
    shape = {"served_wrong": [], "count": 2000, "at_400x": 0, "patients": 10}
    assert failed(verdict(in_one, **shape)) == [("overall", "balanced_accuracy")]
    assert ("class=a", "balanced_accuracy") in failed(verdict(range(len(in_one)), **shape))


def test_a_drop_that_a_few_patients_share_fails():
    result = verdict(wrong=range(40), served_wrong=[], at_400x=0, patients=2)
    assert ("overall", "balanced_accuracy") in failed(result)


@pytest.mark.slow
def test_equal_models_that_differ_from_patient_to_patient_hardly_ever_fail_a_slice():
    random, patients = np.random.default_rng(0), np.arange(800) // 2 % 20

    def mistakes():
        return np.flatnonzero(random.random(800) < random.beta(1, 6, 20)[patients])

    draws = (verdict(mistakes(), mistakes(), 800, at_400x=0, patients=20) for _ in range(60))
    assert sum({f.slice for f in each.failures} <= {"overall"} for each in draws) >= 58


def test_a_first_model_that_never_gives_a_tested_class_fails():
    labels = "abcd" * 10
    test = [record(str(n), label, split="test") for n, label in enumerate(labels)]
    train = [record(label, label, split="train") for label in "abcd"]
    rows = np.eye(4)[[0, 1, 2, 2] * 10]
    scores = score(np.arange(40) % 4, rows, list("abcd"), None)
    missed = score(np.full(10, 3), rows[3::4], list("abcd"), None)
    evaluation = Evaluation(
        classes=list("abcd"),
        positive_class=None,
        slicings=BUILT_IN,
        slices={
            "overall": scores,
            "class=d": missed,
        },
        probabilities={str(n): row for n, row in enumerate(rows)},
        intervals={"overall": intervals(test, {image.path: True for image in test})},
    )

    def judged(**gate):
        return judge(inventory_of(train + test), evaluation, Baseline(), GateSettings(**gate))

    assert failed(judged()) == [("class=d", "recall")]
    assert judged(min_recall={"D": 0}).blessed
    assert judged(min_balanced_accuracy=0).blessed


def test_a_drop_within_sampling_noise_passes():
    result = verdict(wrong=range(100, 132), served_wrong=range(200, 220))
    assert result.blessed
    assert "within sampling noise: overall (95.0% to 92.0%)" in result.notes[-1]


@pytest.mark.slow
def test_a_certain_drop_must_also_exceed_two_points():
    assert verdict(wrong=range(100, 250), served_wrong=[], count=10_000).blessed
    assert not verdict(wrong=range(100, 350), served_wrong=[], count=10_000).blessed


@pytest.mark.slow
def test_equally_good_models_nearly_always_pass():
    random = np.random.default_rng(0)
    draws = [[np.flatnonzero(random.random(400) < 0.15) for _ in range(2)] for _ in range(200)]
    assert sum(verdict(*draw).blessed for draw in draws) >= 196


def test_a_served_model_of_another_scale_is_not_replaced_unasked():
    tiles = inventory_of([]).model_copy(update={"microns_per_pixel": 0.5})
    near, far = (
        why_unfit(model_info("m", ["a", "b"]).model_copy(update={"microns_per_pixel": own}), tiles)
        for own in (0.495, 1)
    )
    assert verdict(served_wrong=[], unfit=near).blessed
    (failure,) = verdict(served_wrong=[], unfit=far).failures
    assert "takes tiles at 1 microns per pixel" in failure.message
    assert verdict(served_wrong=[], unfit=far, accept_new_classes=True).blessed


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


@pytest.mark.parametrize(
    ("scanner", "words"),
    [
        (lambda _: None, "400 of the 400 test images have no scanner"),
        (lambda n: "A" if n else None, "1 of the 400 test images"),
    ],
)
def test_a_floor_fails_where_test_images_lack_its_column(scanner, words):
    trained_on = {"columns": {"scanner": "A"}}
    result = verdict(scanner=scanner, trained_on=trained_on, slice_floors={"Scanner": 0.5})
    assert failed(result) == [("scanner=(not known)", "balanced_accuracy")]
    assert words in result.failures[0].message


def test_a_floor_on_a_column_fails_for_a_value_that_only_training_has():
    trained = [record("t1", "a", split="train", magnification=40)]
    trained += [record("t2", "a", split="train", magnification=100)]
    images = [*trained, record("t3", "a", split="test", magnification=40)]
    floors = slice_floors(GateSettings(slice_floors={"magnification": 0.5}), images)
    assert [floor.slice for floor in floors] == ["magnification=40", "magnification=100"]


def test_a_floor_on_patients_or_held_out_sites_is_for_the_tested_ones():
    trained_on = {"columns": {"scanner": "A"}, "group": "other"}
    floors = {"scanner": 0.5, "patient": 0.5}
    assert verdict(scanner=lambda _: "B", trained_on=trained_on, slice_floors=floors).blessed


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
