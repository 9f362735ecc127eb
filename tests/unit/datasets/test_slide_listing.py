"""Folders and manifests of slides, as they are read before any tile is cut."""

import json
import shutil

import numpy as np
import psutil
import pytest
import tifffile
from slide_cohorts import labels, manifest, settings_of, slide, surveyed

from histoline.common.errors import InputError
from histoline.datasets.sources import survey_cohort
from histoline.imaging.slide_finding import files_of, find_slides
from histoline.pipeline.preflight import check_against_data, survey_for
from histoline.settings.config import load_config
from made_scans import write_dicom
from support import facts, noise, touch_all

BOTH = [("a.tif", "lesion"), ("a.tif", "normal"), ("b.tif", "lesion"), ("b.tif", "normal")]


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slides")
    slide(folder / "a.tif").outline("qupath")
    slide(folder / "b.tif").outline("asap")
    slide(folder / "c.tif", "nnnn")
    return folder


@pytest.fixture
def place(originals, tmp_path):
    """Copies slides and outlines, given as `from=to` or by one name, into a new folder."""

    def copy(*names):
        for source, _, target in (name.partition("=") for name in names):
            (file := tmp_path / (target or source)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(originals / source, file)
        return tmp_path

    return copy


@pytest.fixture
def outlined(place):
    return place("a.tif", "a.geojson", "b.tif", "b.xml")


def test_outlines_are_the_files_of_the_same_stem(outlined):
    survey = surveyed(outlined)
    assert facts(survey.images, "path", "label") == BOTH
    assert (survey.label_level, survey.microns_per_pixel) == ("image", 0.5)
    assert {image.group for image in survey.images} == {"a", "b"}
    assert "each slide is its own group" in survey.remarks[0]


def test_outlines_may_lie_in_another_folder_or_have_the_slides_whole_name(place):
    data = place("a.tif=wsi/a.tif", "a.geojson=rois/A.tif.geojson", "b.tif=wsi/b.tif", "b.xml")
    assert {path for path, _ in labels(surveyed(data))} == {"wsi/a.tif", "wsi/b.tif"}


def test_a_tiled_tiff_without_a_pyramid_is_a_slide_if_it_has_outlines(tmp_path):
    for name in "ab":
        slide(tmp_path / f"{name}.tif", steps=[1]).outline()
    assert facts(surveyed(tmp_path).images, "path", "label") == BOTH


def test_an_outlined_tiff_without_a_pyramid_may_lie_among_pyramids(tmp_path):
    slide(tmp_path / "a.tif", steps=[1]).outline()
    slide(tmp_path / "b.tif").outline()
    assert facts(surveyed(tmp_path).images, "path", "label") == BOTH


def test_two_files_of_outlines_for_a_slide_are_refused(place, outlined):
    with pytest.raises(InputError, match=r"a.tif: a.geojson, a.xml"):
        surveyed(place("b.xml=a.xml"))


def test_slides_of_one_name_keep_their_own_outlines_and_groups(place):
    data = place("a.tif=case_1/s.tif", "a.geojson=case_1/s.json", "b.tif=case_2/s.tif")
    survey = surveyed(data)
    assert set(facts(survey.images, "path", "group")) == {("case_1/s.tif", "case_1")}
    assert list(map(str, survey.left_out)) == ["case_2/s.tif: it has no outlines and no label"]


def test_folders_of_diagnoses(place):
    data = place("a.tif=tumour/1.tif", "b.tif=normal/1.tif", "c.tif=normal/TCGA-A1-A0SB-01Z.tif")
    survey = surveyed(data)
    assert survey.label_level == "group"
    assert facts(survey.images, "label", "group") == [
        ("normal", "normal/1"),
        ("normal", "TCGA-A1-A0SB"),
        ("tumour", "tumour/1"),
    ]
    assert "patients of 2 of the slides are not known" in survey.remarks[0]


def test_a_cohort_may_have_one_diagnosis(place):
    data = str(place("a.tif=Tumour/a.tif", "b.tif=Tumour/b.tif"))
    survey = survey_cohort(data, settings_of(), None, ["normal", "tumour"])
    assert facts(survey.images, "label") == [("tumour",)] * 2
    with pytest.raises(InputError, match="have no labels"):
        surveyed(data)


def test_a_file_beside_a_diagnosed_slide_need_not_be_outlines(place):
    data = place("a.tif=tumour/a.tif", "b.tif=normal/b.tif")
    (data / "tumour" / "a.xml").write_text("<Scan/>")
    (data / "normal" / "b.xml").write_text("<Scan/>")
    with pytest.raises(InputError, match=r"(?s)a.xml: it is not.*data.label_level=group"):
        surveyed(data)
    assert len(surveyed(data, label_level="group").images) == 2


def test_a_table_beside_the_slides_gives_diagnoses_by_bare_ids(place):
    data = place("a.tif", "b.tif", "c.tif")
    manifest(data, "case_id,slide_id,label,site", "P1,a,tumour,X", "P1,b,normal,Y")
    survey = surveyed(data)
    assert facts(survey.images, "path", "label", "group") == [
        ("a.tif", "tumour", "P1"),
        ("b.tif", "normal", "P1"),
    ]
    assert survey.images[1].columns["site"] == "Y"
    assert survey.remarks[1] == "1 slide is not in that table, and left out: c.tif."


@pytest.mark.parametrize("given", ["", "list.csv"])
def test_a_table_of_patients_goes_with_the_outlines_beside_the_slides(outlined, given):
    manifest(outlined, "slide,patient", "a.tif,7", "b.tif,007")
    images = surveyed(outlined / given).images
    assert facts(images, "path", "label") == BOTH
    assert {image.group_key for image in images} == {"7"}


def test_a_manifest_names_the_outlines(place):
    data = place("a.tif", "a.geojson=roi/two  spaces.json", "b.tif", "b.xml")
    file = manifest(data, "Path;Annotations", r"a.tif;roi\two  spaces.json", "b.tif;b.xml")
    images = surveyed(file).images
    assert facts(images, "path", "label") == BOTH
    assert not images[0].columns


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["a.tif,a.xml,,,,,"], r"a.xml: No such file"),
        (["a.tif,a.geojson,,,,,", "a.tif,b.xml,,,,,"], "row 3: row 2 gives a.tif other outlines"),
        (["a.tif,a.geojson,,,,,", "gone.tif,b.xml,,,,,"], r"gone.tif does not exist \(row 3\)"),
        (["a.tif,a.geojson,,,,,", "t.png,,normal,,,,"], "t.png is a plain image, among slides"),
        (["a.tif,a.geojson,,,,,", "a.tif,,normal,0,0,,"], "row 3: a rectangle needs"),
        (["a.tif,a.geojson,,,,,", "a.tif,,,0,0,9,9"], "row 3: its rectangle has no label"),
        (["a.tif,a.geojson,,,,,", "a.tif,,normal,999,0,9,9"], "row 3 lies outside"),
        (["a.tif,,normal,,,,", "b.tif,,,,,,"], r"have none:\n  b.tif \(row 3\)"),
        (["nope://bucket/a.svs,a.geojson,,,,,"], "a URL must begin with s3://"),
    ],
    ids=range(9),
)
def test_a_bad_row_is_named(outlined, lines, cause):
    with pytest.raises(InputError, match=cause):
        surveyed(manifest(outlined, "path,annotations,label,x,y,width,height", *lines))


def test_a_label_among_outlines_holds_for_all_tissue_only_if_the_user_says_so(place, outlined):
    rows = "a.tif,a.geojson,lesion", "b.tif,,lesion", "c.tif,,normal"
    file = manifest(place("c.tif"), "path,annotations,label", *rows)
    with pytest.raises(InputError, match=r"(?s)whole_slide_labels.*b.tif \(row 3\): lesion$"):
        surveyed(file, whole_slide_labels="normal")
    survey = surveyed(file, whole_slide_labels="Normal,lesion")
    assert facts(survey.images, "path", "label")[2:] == [("b.tif", "lesion"), ("c.tif", "normal")]
    diagnosed = surveyed(file, label_level="group")
    assert facts(diagnosed.images, "label") == [("lesion",), ("lesion",), ("normal",)]


def test_a_misnamed_file_of_outlines_does_not_make_its_slide_normal(place):
    data = place("a.tif", "a.geojson", "b.tif", "b.xml=b_final.xml")
    assert "No slide is named like b_final.xml." in surveyed(data).remarks
    with pytest.raises(InputError, match=r"(?s)as b.tif would be.*b_final.xml"):
        surveyed(data, unoutlined="normal")


def test_a_slides_own_pictures_are_passed_over_and_other_images_refused(outlined):
    noise().save(outlined / "a_thumbnail.png")
    assert facts(surveyed(outlined).images, "path", "label") == BOTH
    for number in range(3):  # However many.
        noise().save(outlined / f"tile{number}.png")
        with pytest.raises(InputError, match=r"also these images.*\n  tile0.png"):
            surveyed(outlined)


def test_the_files_of_a_dicom_series_are_one_slide(tmp_path):
    pixels = np.asarray(noise(size=(128, 128)))
    own = write_dicom(tmp_path / "tumour" / "1.2.840", pixels, tile=32)
    for name in "xy":  # Two series in one folder.
        for file in write_dicom(tmp_path / "made" / name, pixels, tile=32):
            (tmp_path / "normal").mkdir(exist_ok=True)
            file.rename(tmp_path / "normal" / file.name)
    expected = [("normal/x-1.dcm", "normal"), ("normal/y-1.dcm", "normal")]
    expected += [("tumour/1.2.840", "tumour")]
    assert facts(surveyed(tmp_path).images, "path", "label") == expected
    assert files_of(own[1]) == own
    rows = "normal/x-4.dcm,normal", "normal/y-1.dcm,normal", "tumour/1.2.840,tumour"
    assert (
        facts(surveyed(manifest(tmp_path, "path,label", *rows)).images, "path", "label") == expected
    )


def test_the_reads_of_a_dicom_folder_grow_only_with_its_files(tmp_path):
    def reads(count):
        (folder := tmp_path / str(count)).mkdir()
        for number in range(count):
            for file in write_dicom(tmp_path / f"series{number}", noise(size=(64, 64)), tile=32):
                file.rename(folder / file.name)
        before = psutil.Process().io_counters().read_count  # With those of OpenSlide's C code.
        assert len(find_slides(sorted(folder.iterdir())).slides) == count
        return psutil.Process().io_counters().read_count - before

    reads(1)  # Imports read files too.
    assert reads(16) < 6 * reads(4)


def test_a_dicom_file_that_is_cut_short_stays_with_its_series(tmp_path):
    files = write_dicom(tmp_path / "series", noise(size=(128, 128)), tile=32)
    files[0].write_bytes(files[0].read_bytes()[:1000])
    assert list(find_slides(files).slides) == [tmp_path / "series"]
    assert files_of(files[1]) == files


def test_the_parts_of_mrxs_and_vms_slides_are_no_tiles(tmp_path):
    parts = ["m/Data0000.jpg", "m/Slidedat.ini", *(f"v({n},0).jpg" for n in range(6))]
    touch_all(tmp_path, ["m.mrxs", "v.vms", *parts])
    found = find_slides(sorted(tmp_path.rglob("*.*[sg]")))
    assert (list(found.slides), found.others) == ([tmp_path / "m.mrxs", tmp_path / "v.vms"], [])
    assert [len(files_of(file)) for file in found.slides] == [3, 7]


def test_an_unreadable_slide_stops_the_run_or_is_left_out(outlined):
    (outlined / "cut.svs").write_bytes((outlined / "a.tif").read_bytes()[:3000])
    with pytest.raises(InputError, match=r"(?s)skip_unreadable.*cut.svs is damaged"):
        surveyed(outlined)
    assert [each.path for each in surveyed(outlined, skip_unreadable=True).left_out] == ["cut.svs"]


def test_a_slide_needs_a_resolution_that_is_fine_enough(outlined):
    with pytest.raises(InputError, match=r"a.tif: at 0.5 microns per pixel, it is too coarse"):
        surveyed(outlined, microns_per_pixel=0.2)
    slide(outlined / "b.tif", stated=None)
    with pytest.raises(InputError, match=r"b.tif: it does not say its resolution"):
        surveyed(outlined)
    assert surveyed(outlined, slide_microns_per_pixel=0.5).lacks_resolutions
    assert (
        surveyed(manifest(outlined, "path,mpp", "a.tif,", 'b.tif,"0,5"')).images[-1].microns == 0.5
    )


def test_slides_as_the_test_set_are_labelled_and_cut_like_the_data(place, tmp_path):
    place(
        "a.tif=test/a.tif", "a.geojson=test/a.json", "b.tif=x/lesion/b.tif", "c.tif=x/normal/c.tif"
    )
    for label in "lesion", "normal":
        (tmp_path / "tiles" / label).mkdir(parents=True)
        tifffile.imwrite(tmp_path / "tiles" / label / "1.tif", np.asarray(noise()))
    with pytest.raises(InputError, match=r"Set data.tile_size and data.microns_per_pixel"):
        surveyed(tmp_path / "tiles", test=str(tmp_path / "test"))
    survey = surveyed(tmp_path / "tiles", test=str(tmp_path / "test"), microns_per_pixel=1)
    assert [image.is_external for image in survey.images] == [True, True, False, False]
    with pytest.raises(InputError, match=r"data.test has a diagnosis for each slide"):
        surveyed(tmp_path / "test", test=str(tmp_path / "x"))


@pytest.mark.parametrize(
    ("data", "setting", "cause"),
    [
        ("tiles", "tile_size=96", "without whole slides"),
        ("tiles", "max_tiles=5", "without whole slides"),
        ("tiles", "leave_out=none", "without whole slides"),
        ("tiles", "label_level=group", "needs each image's patient"),
        ("diagnosed", "unoutlined=normal", "where labels are diagnoses"),
        ("diagnosed", "slide_microns_per_pixel=0.25", "every slide states its resolution"),
        ("outlined", "whole_slide_labels=normal", "no slide has that label alone"),
        ("outlined", "tile_size=8", "32 to 4096 pixels"),
    ],
)
def test_a_setting_that_cannot_act_is_refused(place, tmp_path, data, setting, cause):
    place("a.tif=diagnosed/x/a.tif", "b.tif=diagnosed/y/b.tif")
    place("a.tif=outlined/a.tif", "a.geojson=outlined/a.json")
    touch_all(tmp_path / "tiles", ["x/1.png", "y/2.png"])
    with pytest.raises(InputError, match=cause):
        survey_for(str(tmp_path / data), load_config(overrides=[f"data.{setting}"]), None)


def test_misnamed_outlines_are_not_taken_for_a_normal_slide_beside_a_table(place):
    data = place("a.tif", "a.geojson=a final.geojson", "b.tif", "b.xml")
    with pytest.raises(InputError, match=r"a final.geojson"):
        surveyed(manifest(data, "path,patient", "a.tif,1", "b.tif,2"), unoutlined="normal")


def test_a_slide_does_not_take_the_outlines_of_an_unlisted_namesake(place):
    data = place("c.tif=A/s.tif", "a.tif=B/s.tif", "a.geojson=B/s.geojson", "b.tif", "b.xml")
    survey = surveyed(manifest(data, "path,patient", "A/s.tif,1", "b.tif,2"))
    assert {path for path, _ in labels(survey)} == {"b.tif"}


def test_a_file_without_regions_does_not_overrule_a_slides_label(place):
    data = place("a.tif", "a.geojson", "c.tif")
    (data / "c.geojson").write_text('{"type": "FeatureCollection", "features": []}')
    rows = "path,annotations,label", "a.tif,a.geojson,"
    with pytest.raises(InputError, match=r"c.tif \(row 3\): lesion"):
        surveyed(manifest(data, *rows, "c.tif,c.geojson,lesion"), unoutlined="normal")
    normal = manifest(data, *rows, "c.tif,c.geojson,normal")
    assert ("c.tif", "normal") in labels(surveyed(normal, whole_slide_labels="normal"))


def test_a_few_folders_of_outlined_slides_are_patients_if_they_look_so(place):
    stems = [f"P0{patient}/P0{patient}_{part}" for patient in range(3) for part in "AB"]
    data = place(*(f"a{end}={stem}{end}" for stem in stems for end in (".tif", ".geojson")))
    assert {image.group for image in surveyed(data).images} == {"P00", "P01", "P02"}


def test_a_slides_own_width_and_height_make_no_verdict(place):
    header = "path,label,x,y,width,height"
    table = manifest(place("a.tif", "c.tif"), header, "a.tif,lesion,,,9,9", "c.tif,normal,,,9,9")
    assert not any(image.verdicts for image in surveyed(table).images)


def test_a_scanners_side_files_do_not_stop_diagnoses(place):
    data = place("a.tif=lesion/a.tif", "c.tif=normal/c.tif")
    touch_all(data, ["lesion/a.json", "lesion/a.xml"])
    assert len(surveyed(data, label_level="group").images) == 2


def test_the_outlined_class_is_the_positive_one_where_the_rest_is_named(outlined):
    config = load_config(overrides=["data.unoutlined=normal", "data.tile_size=48"])
    images = survey_for(str(outlined), config, None).images
    assert check_against_data(config, images).data.positive_class == "lesion"


def test_open_lines_are_counted_and_named(outlined):
    line = {"type": "LineString", "coordinates": [[0, 0], [50, 0], [50, 50]]}
    point = {"type": "Point", "coordinates": [5, 5]}
    drawn = json.loads((outlined / "a.geojson").read_text())
    for geometry in point, line:
        properties = {"classification": {"name": "lesion"}}
        drawn["features"].append({"geometry": geometry, "properties": properties})
    (outlined / "a.geojson").write_text(json.dumps(drawn))
    named = f"object {len(drawn['features'])} (lesion) of a.geojson."
    assert f"1 open line covers no tiles: {named}" in " ".join(surveyed(outlined).remarks)
