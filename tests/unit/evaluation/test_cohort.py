"""Which images of a cohort are scored."""

import shutil
from pathlib import Path

import pytest

from histoline.common.display import Display
from histoline.common.errors import InputError
from histoline.datasets.inventory import Inventory
from histoline.model.export.info import SEEN_FILE
from histoline.pipeline.cohort import read_cohort
from histoline.pipeline.model_history import History, history_of
from histoline.settings.config import load_config
from made_runs import model_info
from support import ROOT, noise, record

RELEASED = ROOT / "tests/data"
(RUN,) = (RELEASED / "workspace_1/runs").iterdir()


def manifest(folder, *rows, header="path,label,patient"):
    """Each image is noise, seeded by its number."""
    for row in rows:
        name = row.partition(",")[0]
        noise(int(name.partition(".")[0]), (64, 64)).save(folder / name, quality=98, subsampling=0)
    (file := folder / "cohort.csv").write_text("\n".join([header, *rows]))
    return str(file)


def read(data, *settings, history=None):
    history = history or History(model_info("m", ["lesion", "normal"]))
    return read_cohort(
        data, load_config(overrides=settings), history, Display(), tiles=Path(data).parent
    )


def scored(cohort):
    return [image.path for image in cohort.inventory.images]


@pytest.fixture
def version(tmp_path):
    """In a workspace of the first release. It has seen that run's images, and image 1."""
    workspace = shutil.copytree(RELEASED / "workspace_1", tmp_path / "w")
    folder = shutil.copytree(RELEASED / "model_1", workspace / "serving/histoline/1")
    (one,) = read(manifest(tmp_path, "1.png,normal,x")).inventory.images
    learnt = [i.digest for i in Inventory.read(RUN).images if i.split != "test"]
    (folder / SEEN_FILE).write_text("\n".join([one.digest, *learnt]))
    return folder


@pytest.fixture
def mixed(tmp_path):
    trained, tested = (Inventory.read(RUN).split(name)[0].group for name in ("train", "test"))
    rows = ["1.png,normal,A", "1.jpg,normal,B", "2.png,lesion,A", f"3.png,lesion,{trained}"]
    return manifest(tmp_path, *rows, f"4.png,lesion,{tested}", "5.png,normal,C"), trained


@pytest.mark.parametrize("has_run", [True, False])
def test_seen_images_go_with_their_copies_and_patients(version, mixed, has_run):
    data, trained = mixed
    if not has_run:  # The ledger is left.
        shutil.rmtree(version.parents[2] / "runs")
    cohort = read(data, history=history_of(version, version, by_ids=True))
    assert {each.path: each.reason for each in cohort.inventory.left_out} == {
        "1.png": "the model has seen it",
        "1.jpg": "a copy of 1.png, which the model has seen",
        "2.png": "the model has seen its patient or slide, A",
        "3.png": f"the model has seen its patient or slide, {trained}",
    }
    assert (scored(cohort), cohort.overlap.tested_before) == (["4.png", "5.png"], 1)
    assert cohort.overlap.patients == ["A", "B", trained]
    assert "Not checked" not in cohort.overlap.describe()


def test_without_ids_only_pixels_give_a_patient_away(version, mixed, tmp_path):
    alone = shutil.copytree(version, tmp_path / "elsewhere/models/1")
    for folder, by_ids in (version, False), (alone, True):
        cohort = read(mixed[0], history=history_of(folder, folder, by_ids=by_ids))
        assert scored(cohort) == ["3.png", "4.png", "5.png"]
        assert "Not checked" in cohort.overlap.describe()


def test_a_patient_on_both_sides_of_a_split_by_image_has_been_seen(version, tmp_path):
    (digest, *_) = (version / SEEN_FILE).read_text().split()
    images = [record("a", "normal", digest, group="P", split="train")]
    images += [record("b", "normal", group="P", split="test")]
    run = version.parents[2] / "runs" / RUN.name
    Inventory(images=images, split_by="image", given_splits=[]).write(run)
    data = manifest(tmp_path, "2.png,normal,P", "3.png,normal,Q")
    assert scored(read(data, history=history_of(version, version, by_ids=True))) == ["3.png"]


def test_a_cohort_that_was_all_seen_is_an_error(version, tmp_path):
    data = manifest(tmp_path, "1.png,normal,A")
    with pytest.raises(InputError, match=r"No image is left to score. Left out:\n  1.png"):
        read(data, history=history_of(version, version, by_ids=True))


def test_every_row_is_scored_under_the_models_spelling(tmp_path):
    data = manifest(tmp_path, "1.png,LESION,1", "2.png,Lesion,2", header="path,label,fold")
    cohort = read(data, "data.positive_class=Normal")
    assert [(i.label, i.split) for i in cohort.inventory.images] == [("lesion", "test")] * 2
    assert (cohort.positive, cohort.overlap.images_checked) == ("normal", False)


def test_a_class_that_the_model_lacks_is_mapped_or_dropped(tmp_path):
    data = manifest(tmp_path, "1.png,tumour,A", "2.png,fat,B")
    with pytest.raises(InputError, match="classes that the model lacks: fat, tumour"):
        read(data)
    cohort = read(data, "data.label_map.tumour=lesion", "data.label_map.fat=null")
    assert [image.label for image in cohort.inventory.images] == ["lesion"]
    with pytest.raises(InputError, match="leaves out every image"):
        read(data, "data.label_map.tumour=null", "data.label_map.fat=null")


def test_an_unreadable_image_stops_it_or_is_named(tmp_path):
    data = manifest(tmp_path, "1.png,normal,A", "2.png,lesion,B")
    (tmp_path / "2.png").write_text("not an image")
    with pytest.raises(InputError, match=r"cannot be read.*\n  2\.png"):
        read(data)
    cohort = read(data, "data.skip_unreadable=true")
    assert (scored(cohort), cohort.inventory.left_out[0].path) == (["1.png"], "2.png")
