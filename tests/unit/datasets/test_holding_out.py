import pytest

from histoline.common.errors import InputError
from histoline.datasets.columns import site_features
from histoline.datasets.ingestion import draw_folds, draw_split
from histoline.datasets.leaks import find_leaks
from histoline.datasets.ledger import Ledger, open_ledger
from histoline.datasets.sifting import Sifted
from histoline.evaluation.slices import slicings_for
from histoline.settings.config import load_config
from histoline.settings.data import SplitSettings
from support import record

SITES = "North", "South", "West"


def tile(site, patient, label, **fields):
    fields = {"group": f"{site}{patient}", "columns": {"site": site}} | fields
    return record(f"{site}/{patient}/{label}", label, **fields)


def cohort():
    return [tile(site, n, label) for site in SITES for n in range(8) for label in "ab"]


def drawn(images, ledger=None, **settings):
    settings = SplitSettings(**{"hold_out": {"Site": "south"}} | settings)
    return draw_split(Sifted(images, [], []), ledger or Ledger(settings=settings))


def paths(images):
    return {image.path for image in images}


def test_the_test_split_is_exactly_the_site():
    inventory = drawn(cohort())
    assert paths(inventory.split("test")) == {p for p in paths(cohort()) if "South" in p}
    assert [len(inventory.split(each)) for each in ("train", "validation")] == [24, 8]
    assert (inventory.protocol, inventory.held_out) == ("group", "site=South")
    assert "Tested on site=South alone" in inventory.describe_protocol()


@pytest.mark.parametrize("link", [{"group": "South0"}, {"identity": "pixels of South/0/a"}])
def test_a_held_out_patients_other_images_are_left_out(link):
    other = tile("North", 9, "b", group=link.get("group", "North9"))
    inventory = drawn([*cohort(), tile("North", 9, "a", **link), other])
    assert paths(inventory.left_out) == {"North/9/a", "North/9/b"}
    assert (len(inventory.split("test")), find_leaks(inventory)) == (16, [])


def test_a_tested_patient_whose_site_is_corrected_is_never_trained_on():
    ledger = Ledger(settings=SplitSettings(hold_out={"site": "South"}))
    ledger.record(drawn(cohort(), ledger))
    moved = [i.changed(columns={"site": "West"}) if i.group == "South0" else i for i in cohort()]
    assert paths(drawn(moved, ledger).left_out) == {"South/0/a", "South/0/b"}


def test_without_patients_it_promises_only_the_images():
    inventory = drawn([image.changed(group=None) for image in cohort()])
    assert inventory.protocol == "external"
    assert "could not be checked" in inventory.describe_protocol()


@pytest.mark.parametrize(
    ("extra", "hold_out", "message"),
    [
        ([], {"site": "East"}, "no image has that value. The values: North, South, West"),
        ([], {"hospital": "South"}, "further columns: site"),
        ([], {"site": "South", "patient": "North0"}, "no image has site=South and patient=North0"),
        ([], {"class": "a"}, "Every image of a has class=a"),
        ([tile("South", 9, "c")], {"site": "South"}, "data.label_map.c=null"),
        ([tile("West", 9, "a", columns={})], {"site": "South"}, "These have no site"),
        ([tile("West", 9, "a", split="test")], {"site": "South"}, "the data names another"),
    ],
)
def test_a_choice_that_cannot_be_tested_is_refused(extra, hold_out, message):
    with pytest.raises(InputError, match=message):
        drawn([*cohort(), *extra], hold_out=hold_out)


def test_a_pushed_models_held_out_site_is_fixed_but_not_its_spelling(tmp_path):
    def opened(*settings):
        return open_ledger(tmp_path / "a", load_config("default", settings).split, cohort(), True)

    Ledger(settings=SplitSettings(hold_out={"site": "South"}), groups={"p": "test"}).write(
        tmp_path / "a"
    )
    assert opened("split.hold_out.Site=SOUTH").groups
    for other in "split.hold_out.site=West", "split.hold_out.site=null", "split.hold_out=null":
        with pytest.raises(InputError, match=r"pushed a model with split\.hold_out\.site=south"):
            opened(other)


def test_folds_by_a_column_test_each_value_once():
    folds = draw_folds(Sifted(cohort(), [], []), Ledger(settings=SplitSettings()), "site")
    for site, fold in zip(SITES, folds, strict=True):
        assert {i.split == "test" for i in fold.images if i.columns["site"] == site} == {True}
        assert len(fold.split("test")) == 16
    with pytest.raises(InputError, match="site has 1"):
        draw_folds(Sifted(cohort()[:16], [], []), Ledger(settings=SplitSettings()), "site")


def test_sites_and_scanners_are_sliced_unasked():
    sites = "centre", "hospital_id", "scanner_model", "site", "source_center"
    image = record(
        "a",
        "a",
        columns=dict.fromkeys(
            [*sites, "centre_x", "x_center", "tumor_site", "label_2", "website"], "1"
        ),
    )
    assert site_features([image]) == [f"column:{name}" for name in sites]
    assert ("column:site",) in slicings_for([], [image])


def test_a_hospital_number_for_each_patient_is_no_site():
    images = [i.changed(columns=i.columns | {"hospital_number": i.group}) for i in cohort()]
    assert site_features(images) == ["column:site"]


def test_the_manifest_that_a_review_exports_gives_the_same_split():
    first = drawn(cohort())
    dropped = tile("West", 9, "a", columns={}, split="train")
    assert drawn([*first.images, dropped]).images == [*first.images, dropped]


def test_no_split_by_image_or_other_view_of_the_same_tissue_passes_for_a_new_site():
    with pytest.raises(InputError, match=r"Set split\.by=group"):
        drawn(cohort(), by="image")
    views = [i.changed(group=None, magnification=40 * (1 + n % 3)) for n, i in enumerate(cohort())]
    inventory = drawn(views, hold_out={"magnification": "40x"})
    assert inventory.protocol == "no_groups"
    assert "One patient may be on both sides" in inventory.describe_protocol()
