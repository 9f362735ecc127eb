import itertools
import tracemalloc
from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from histoline.common.errors import InputError
from histoline.datasets import covering
from histoline.datasets.ingestion import draw_folds, take_inventory
from histoline.datasets.inspection import Inspected
from histoline.datasets.leaks import find_leaks
from histoline.datasets.ledger import Ledger, open_ledger
from histoline.datasets.sifting import sift
from histoline.datasets.splitting import assign_splits
from histoline.settings.data import SplitSettings
from support import listed, record, touch_all


def split_images(images, settings=None, ledger=None):
    """One run's split. A `ledger` carries it over to the next."""
    ledger = ledger or Ledger(settings=settings)
    inventory = take_inventory([Inspected(image=i, thumbnail=bytes(1024)) for i in images], ledger)
    ledger.record(inventory)
    return inventory


def images_of(groups):
    """`groups` holds, for each group, its count of images in each class."""
    return [
        record(f"{group}/{label}/{number}", label, group=str(group))
        for group, counts in enumerate(groups)
        for label, count in counts.items()
        for number in range(count)
    ]


def splits_by(field, inventory):
    splits = defaultdict(set)
    for image in inventory.images:
        splits[getattr(image, field)].add(image.split)
    return splits


def can_cover(groups):
    """By brute force: can every class be in train, and in test where it has two groups?"""
    group_counts = Counter(label for counts in groups for label in counts)
    wanted = {(label, "train") for label in group_counts}
    wanted |= {(label, "test") for label, count in group_counts.items() if count > 1}
    return len(group_counts) > 1 and any(
        len(set(places)) == 3
        and wanted <= {(label, p) for p, each in zip(places, groups, strict=True) for label in each}
        for places in itertools.product(["train", "validation", "test"], repeat=len(groups))
    )


GROUPS = st.lists(
    st.dictionaries(st.sampled_from("abcd"), st.integers(1, 30), min_size=1), min_size=3, max_size=7
)


@given(GROUPS.filter(can_cover), st.integers(0, 99))
def test_groups_stay_whole_and_classes_are_covered_whenever_that_is_possible(groups, seed):
    inventory = split_images(images_of(groups), SplitSettings(seed=seed))
    assert all(len(splits) == 1 for splits in splits_by("group", inventory).values())
    for label, splits in splits_by("label", inventory).items():
        assert "train" in splits
        assert "test" in splits or sum(label in counts for counts in groups) == 1


def test_by_image_the_shares_are_exact_in_every_class():
    inventory = split_images(images_of([{"a": 100, "b": 20}]), SplitSettings(by="image"))
    counts = Counter((image.label, image.split) for image in inventory.images)
    assert [counts["a", split] for split in ("train", "validation", "test")] == [60, 20, 20]
    assert [counts["b", split] for split in ("train", "validation", "test")] == [12, 4, 4]
    assert inventory.protocol == "image"


def test_the_seed_decides_the_split():
    images = images_of([{"ab"[n % 2]: 5} for n in range(20)])
    first, again, other = (split_images(images, SplitSettings(seed=seed)) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_all_of_breakhis_is_split_close_to_the_fractions(tmp_path, shared, seed):
    paths = (shared / "breakhis-all-paths.txt").read_text().split()
    images = [record(**dict(image)) for image in listed(touch_all(tmp_path, paths))]
    inventory = split_images(images, SplitSettings(seed=seed))
    assert all(len(splits) == 1 for splits in splits_by("group", inventory).values())
    for label in inventory.classes:
        splits = [image.split for image in inventory.images if image.label == label]
        assert splits.count("test") / len(splits) == pytest.approx(0.2, abs=0.08)
        assert splits.count("train") / len(splits) == pytest.approx(0.6, abs=0.08)


@pytest.mark.parametrize("seed", range(5))
def test_of_a_class_with_two_slides_the_large_one_trains_and_the_small_one_tests(seed):
    groups = [{"empty": 284, "a": 20}, {"empty": 16, "a": 20}, *[{"a": 20, "b": 20}] * 8]
    splits = splits_by("group", split_images(images_of(groups), SplitSettings(seed=seed)))
    assert (splits["0"], splits["1"]) == ({"train"}, {"test"})


@pytest.mark.parametrize("seed", range(10))
def test_an_image_filed_under_two_patients_keeps_them_together(seed):
    twins = [record(f"twin{group}", "a", group=group, digest="same") for group in "03"]
    images = images_of([{"a": 3, "b": 3}] * 6) + twins
    splits = splits_by("group", split_images(images, SplitSettings(seed=seed)))
    assert splits["0"] == splits["3"]


def test_blank_tiles_do_not_chain_patients():
    blanks = [record(f"w{n}", "a", group=str(n), digest="white", identity=None) for n in range(5)]
    inventory = split_images(images_of([{"a": 3, "b": 3}] * 5) + blanks, SplitSettings())
    assert len(splits_by("digest", inventory)["white"]) == 3
    assert find_leaks(inventory) == []


def test_given_splits_are_kept_and_a_missing_one_comes_out_of_train():
    images = [
        image.model_copy(update={"split": "test" if image.group == "0" else "train"})
        for image in images_of([{"a": 2, "b": 2}] * 9)
    ]
    groups = splits_by("group", split_images(images, SplitSettings()))
    assert groups.pop("0") == {"test"}
    assert Counter(split for (split,) in groups.values()) == {"train": 6, "validation": 2}


def test_leaks_in_given_splits_are_named():
    images = [
        record("train/1", "a", split="train", group="p1"),
        record("test/2", "a", split="test", group="p1"),
        record("train/3", "b", split="train", digest="same"),
        record("val/4", "b", split="validation", digest="same"),
    ]
    assert find_leaks(split_images(images, SplitSettings())) == [
        "patient or slide p1 is in test (test/2) and train (train/1)",
        "the same image is in train (train/3) and validation (val/4)",
    ]
    assert find_leaks(split_images(images, SplitSettings(by="image"))) == []


def test_data_without_groups_is_labelled_so():
    images = [record(str(n), "ab"[n % 2]) for n in range(20)]
    assert split_images(images, SplitSettings()).protocol == "no_groups"


def test_too_few_groups():
    with pytest.raises(InputError, match=r"Too few patients or slides.*split\.by=image"):
        split_images(images_of([{"a": 9, "b": 9}] * 2), SplitSettings())


@given(GROUPS.filter(can_cover), GROUPS, st.integers(0, 99), st.sampled_from(["group", "image"]))
def test_added_data_moves_nothing(before, added, seed, by):
    ledger, old = Ledger(settings=SplitSettings(seed=seed, by=by)), images_of(before)
    first = split_images(old, ledger=ledger)
    # Some of the new images are of known patients, and some of new ones.
    new = [
        record(f"new/{image.path}", image.label, group=str(int(image.group) + 2))
        for image in images_of(added)
    ]
    second = split_images(old + new, ledger=ledger)
    assert splits_by("path", first).items() <= splits_by("path", second).items()
    assert by == "image" or all(len(each) == 1 for each in splits_by("group", second).values())


@pytest.mark.slow
def test_weekly_additions_keep_the_shares():
    ledger, groups = Ledger(settings=SplitSettings()), [{"ab"[n % 2]: 10} for n in range(100)]
    for count in range(10, 101, 5):
        inventory = split_images(images_of(groups[:count]), ledger=ledger)
    assert len(inventory.split("test")) == pytest.approx(200, abs=20)


def test_a_patient_who_is_removed_renamed_or_relabelled_keeps_their_side():
    ledger, images = Ledger(settings=SplitSettings()), images_of([{"a": 2, "b": 2}] * 10)
    sides = splits_by("digest", split_images(images, ledger=ledger))
    split_images([image for image in images if image.group not in "03"], ledger=ledger)
    changed = [
        image.changed(path=f"moved/{image.path}", group=f"P{image.group}", label=label)
        for image in images
        for label in ["b" if image.label == "a" else "a"]
    ]
    assert splits_by("digest", split_images(changed, ledger=ledger)) == sides


def test_a_new_copy_between_two_settled_patients_is_left_out_of_the_test():
    ledger, images = Ledger(settings=SplitSettings()), images_of([{"a": 2, "b": 2}] * 5)
    first = split_images(images, ledger=ledger)
    trained, tested = first.split("train")[0], first.split("test")[0]
    copy = record("copy", trained.label, trained.digest, group=tested.group)
    second = split_images([*images, copy], ledger=ledger)
    assert second.images == first.images
    assert list(map(str, second.left_out)) == [f"copy: a copy of {trained.path}, which is in train"]


@pytest.mark.parametrize("seed", range(5))
def test_copies_with_conflicting_labels_are_left_out_but_still_join_their_patients(seed):
    twins = [record("x", "a", "same", group="0"), record("y", "b", "same", group="3")]
    inventory = split_images(images_of([{"a": 3, "b": 3}] * 6) + twins, SplitSettings(seed=seed))
    assert list(map(str, inventory.left_out)) == [
        "x: labelled a, but its copy y is b",
        "y: labelled b, but its copy x is a",
    ]
    assert len(inventory.images) == 36
    assert splits_by("group", inventory)["0"] == splits_by("group", inventory)["3"]


@pytest.mark.parametrize("seed", range(5))
def test_patient_007_stays_007_and_on_the_side_of_patient_7(seed):
    images = [*images_of([{"a": 1, "b": 1}] * 9), record("x", "a", group="007")]
    splits = splits_by("group", split_images(images, SplitSettings(seed=seed)))
    assert splits["007"] == splits["7"]


def test_a_row_with_no_split_follows_its_patient():
    named = {"0": "train", "1": "validation", "2": "test"}
    images = [i.changed(split=named.get(i.group)) for i in images_of([{"a": 1, "b": 1}] * 6)]
    inventory = split_images([*images, record("new", "a", group="2")], SplitSettings())
    assert splits_by("path", inventory)["new"] == {"test"}
    assert find_leaks(inventory) == []


def test_with_an_external_test_set_the_data_only_trains_and_validates():
    own = [record(str(n), "ab"[n % 2]) for n in range(40)]
    other = [record(f"x{n}", "ab"[n], split="test", is_external=True) for n in range(2)]
    inventory = split_images(own + other, SplitSettings())
    assert Counter(i.split for i in inventory.images) == {"train": 30, "validation": 10, "test": 2}
    assert inventory.protocol == "external"


@pytest.mark.parametrize(
    ("seed", "image", "before"),
    [
        (1, record("1", "a", group="p"), "split.seed=0"),
        (0, record("1", "a"), "patients known"),
        (0, record("1", "a", group="p", is_external=True), "no data.test"),
    ],
)
def test_the_basis_of_the_split_is_fixed_once_a_model_is_pushed(tmp_path, seed, image, before):
    file = tmp_path / "ledger.json"
    Ledger(settings=SplitSettings(), groups={"p": "test"}).write(file)
    changed = SplitSettings(seed=seed), [image]
    assert open_ledger(file, *changed, has_pushed=False).groups == {}
    assert open_ledger(file, SplitSettings(), [record("1", "a", group="p")], has_pushed=True).groups
    with pytest.raises(InputError, match=f"pushed a model with .*{before}.*serving.name=NEW"):
        open_ledger(file, *changed, has_pushed=True)


@pytest.mark.parametrize("respelt", ["7", "7.0"])
def test_a_leak_is_found_though_a_spreadsheet_respelt_the_patient(respelt):
    images = [
        record(f"{split}/{label}", label, split=split, group=group)
        for split, group in [("train", "007"), ("validation", "70"), ("test", respelt)]
        for label in "ab"
    ]
    assert len(find_leaks(split_images(images, SplitSettings()))) == 1


def test_missing_splits_come_from_rows_with_none_before_rows_marked_train():
    images = images_of([{"a": 1, "b": 1}] * 10)
    images = [image.changed(split="train" if image.group < "5" else None) for image in images]
    splits = splits_by("group", split_images(images, SplitSettings()))
    assert all(splits[group] == {"train"} for group in "01234")


def test_a_tested_patient_stays_so_when_the_data_starts_to_name_test_rows():
    ledger, images = Ledger(settings=SplitSettings()), images_of([{"a": 1, "b": 1}] * 10)
    first = split_images(images, ledger=ledger)
    second = split_images([*images, record("z", "a", group="new", split="test")], ledger=ledger)
    assert second.images[:-1] == first.images


def folds_of(images, count, seed=0):
    inspected = [Inspected(image=i, thumbnail=bytes(1024)) for i in images]
    return draw_folds(sift(inspected, "group"), Ledger(settings=SplitSettings(seed=seed)), count)


@pytest.mark.parametrize("seed", range(5))
def test_folds_test_each_patient_once_and_train_on_a_class_of_two_patients(seed):
    rare = [{"a": 3, "rare": 40}, {"b": 3, "rare": 2}]
    images = images_of([*rare, *({"a": 2 + n, "b": 9 - n} for n in range(8))])
    folds = folds_of(images, 5, seed)
    tested = [image.path for fold in folds for image in fold.split("test")]
    assert (len(folds), sorted(tested)) == (5, sorted(image.path for image in images))
    for fold in folds:
        assert all(len(splits) == 1 for splits in splits_by("group", fold).values())
        assert fold.classes == ["a", "b", "rare"]
        assert fold.split("validation")


def test_folds_validate_on_each_patient_once_too():
    images = images_of([{"a": 2 + n, "b": 12 - n} for n in range(10)])
    validated = [image.path for fold in folds_of(images, 5) for image in fold.split("validation")]
    assert sorted(validated) == sorted(image.path for image in images)
    assert all(fold.split("validation") and fold.split("train") for fold in folds_of(images, 2))


def test_folds_are_refused_for_too_few_patients_and_for_given_splits():
    images = images_of([{"a": 2, "b": 2}] * 4)
    with pytest.raises(InputError, match="5 folds need more patients"):
        folds_of(images, 5)
    with pytest.raises(InputError, match="names its own splits"):
        folds_of([images[0].changed(split="test"), *images[1:]], 3)


def many_classes(patients, each, classes):
    random = np.random.default_rng(0)
    labels = random.permutation(patients * each).reshape(patients, each) % classes
    return images_of([Counter(f"c{label}" for label in own) for own in labels])


@pytest.mark.slow
@pytest.mark.parametrize(("patients", "each", "validated"), [(500, 10, 200), (300, 3, 190)])
def test_200_classes_are_covered_without_the_exact_solver(monkeypatch, patients, each, validated):
    monkeypatch.delattr(covering, "milp")
    images = many_classes(patients, each, 200)
    inventory = split_images(images, SplitSettings())
    assert all(len(splits) == 1 for splits in splits_by("group", inventory).values())
    covered = splits_by("label", inventory).values()
    assert all({"train", "test"} <= splits for splits in covered)
    assert sum("validation" in splits for splits in covered) >= validated
    assert len(inventory.split("train")) / len(images) == pytest.approx(0.6, abs=0.15)
    assert split_images(images, SplitSettings()) == inventory


@pytest.mark.slow
def test_the_splits_memory_does_not_grow_with_the_square_of_the_patients():
    peaks = []
    for patients in 250, 1000:
        images = many_classes(patients, 5, 200)
        tracemalloc.start()
        assign_splits(images, Ledger(settings=SplitSettings()))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 5 * peaks[0]
