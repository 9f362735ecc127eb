"""What is a class and what is an image, in the layouts that labs keep."""

import re
import shlex

import numpy as np
import pytest
from PIL import Image, ImageOps

from histoline.common.errors import InputError
from histoline.datasets.ingestion import take_inventory
from histoline.datasets.inspection import inspect_image
from histoline.datasets.ledger import Ledger
from histoline.datasets.sources import survey_images
from histoline.imaging.masks import is_mask
from histoline.pipeline.preflight import check_against_data
from histoline.settings.config import load_config
from histoline.settings.data import SourceSettings, SplitSettings
from support import facts, listed, noise, touch_all


def write(root, pictures):
    for path, picture in pictures.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        picture.save(root / path)
    return root


def cohort(pattern="{c}/p{p}/{n}.png"):
    paths = [pattern.format(c="ab"[p % 2], p=p, n=n) for p in range(8) for n in range(3)]
    return {path: noise(seed) for seed, path in enumerate(paths)}


def stock(data, by="group", **settings):
    survey = survey_images(str(data), SourceSettings(**settings))
    ledger = Ledger(settings=SplitSettings(by=by))
    return take_inventory(list(map(inspect_image, survey.images)), ledger, survey)


def advised(error):
    """The data and the settings of each way forward that a message offers."""
    for line in str(error.value).splitlines():
        if found := re.search(r"(/\S+\.csv)?( ?--set .*)?$", line)[0].removesuffix("."):
            words = shlex.split(found)
            settings = [word for word in words if word.startswith("data.")]
            yield words[0], load_config(overrides=settings).data.model_dump(exclude_defaults=True)


@pytest.mark.parametrize(
    "pattern",
    [
        "{c}/p{p}/{n}.png",
        "{c}/images/Case {p}/{n}.png",
        "{c}/S19-1234{p}/40X/{n}.png",
        "{c}/A{p}/{n}.png",
        "{c}/patient_{p}/slide_{n}/1.png",
        "{c}/patient_{p}/roi{n}/1.png",
        "patient{p}/{c}/{n}.png",
        "900{p}/{c}/{n}.png",
        "case_{p}/slide_{n}/{c}/1.png",
        "Training set/{c}/p{p}/{n}.png",
        "{c}/patient_{p}/tumor_00{n}_40x.png",
        "{c}/TMA_100{n}/patient_{p}/1.png",
        "{c}/patient{p}_slide{n}/1.png",
        "{c}/Subject-{p}_tile{n}.png",
        "{c}/2019010{p}/{n}.png",
    ],
)
def test_patients_folders_at_any_level(tmp_path, pattern):
    images = listed(touch_all(tmp_path, cohort(pattern)))
    assert {image.label for image in images} == {"a", "b"}
    assert len({image.group for image in images}) == len(set(facts(images, "label", "group"))) == 8


def test_a_class_of_two_patients_does_not_cost_the_others_theirs(tmp_path):
    paths = [*cohort(), "rare/p8/1.png", "rare/p9/1.png"]
    assert len({image.group for image in listed(touch_all(tmp_path, paths))}) == 10


@pytest.mark.parametrize("names", ["012345678", ["01_TUMOR", "02_STROMA"], ["S1", "S2", "S3"]])
def test_numbered_classes_stay_classes(tmp_path, names):
    images = listed(touch_all(tmp_path, [f"{name}/1.png" for name in names]))
    assert facts(images, "label") == [(name,) for name in names]


@pytest.mark.parametrize(
    ("folders", "counts"),
    [
        (["colon/aca", "colon/ok", "lung/adeno", "lung/fine", "lung/scc"], {2, 5}),
        ([f"{organ}/{organ}_{kind}" for organ in "ab" for kind in "xyz"], {2, 6}),
        ([f"{site}/patient_{site}{p}/{c}" for site in "xyz" for p in "12" for c in "ab"], {2, 3}),
        (
            [f"{c}/{c}_{kind}/case_{c}{kind}{p}" for c in "ab" for kind in "12" for p in "123"],
            {2, 4},
        ),
        ([f"week{week}/{c}" for week in range(9) for c in "ab"], {2, 9}),
    ],
    ids=range(5),
)
def test_two_readings_stop_the_run_and_each_setting_works(tmp_path, folders, counts):
    with pytest.raises(InputError, match="more than one way") as error:
        listed(touch_all(tmp_path, [f"{folder}/1.png" for folder in folders]))
    readings = [listed(tmp_path, **settings) for _, settings in advised(error)]
    assert {len({image.label for image in images}) for images in readings} == counts


def test_named_patients_above_their_slides_are_offered(tmp_path):
    paths = [f"{'ab'[p % 2]}/{'ghijklmn'[p]}/slide_{p}{n}/1.png" for p in range(8) for n in "12"]
    with pytest.raises(InputError, match="more than one way") as error:
        listed(touch_all(tmp_path, paths))
    groups = [{i.group for i in listed(tmp_path, **settings)} for _, settings in advised(error)]
    assert set("ghijklmn") in groups


@pytest.mark.parametrize("pattern", ["CRC_{s}_{c}/{n}.png", "CRC_DX_{s}/{c}/{n}.png"])
def test_a_split_within_the_folders_names(tmp_path, pattern):
    paths = [pattern.format(s=s, c=c, n=1) for s in ("TEST", "TRAIN") for c in "ab"]
    images = listed(touch_all(tmp_path, paths))
    assert [(i.split, i.label[-1]) for i in images] == [
        (s, c) for s in ("test", "train") for c in "ab"
    ]
    assert len({image.label for image in images}) == 2


@pytest.mark.parametrize("stray", ["a/example.png", "a/old/1.png"])
def test_a_stray_file_leaves_the_patients_whole(tmp_path, stray):
    inventory = stock(write(tmp_path, cohort() | {stray: noise(99)}))
    assert inventory.protocol == "group"
    assert stray not in [image.path for image in inventory.images]
    assert list(map(str, inventory.left_out)) == [f"{stray}: its patient is not known"]
    assert len(stock(tmp_path, by="image").images) == 25


def test_a_class_without_patients_is_kept_and_the_figures_are_labelled(tmp_path):
    inventory = stock(write(tmp_path, cohort() | {f"c/{n}.png": noise(99 + n) for n in range(3)}))
    assert (inventory.protocol, inventory.classes) == ("no_groups", ["a", "b", "c"])


def masks():
    down, across = np.indices((40, 48))
    disc = np.hypot(down - 20, across - 20) < 12
    return {
        "binary": Image.fromarray(np.uint8(255 * disc)),
        "indices": Image.fromarray(np.uint8(1 + disc)),
        "painted": Image.fromarray(np.uint8(np.where(disc[..., None], (255, 0, 0), (0, 128, 0)))),
        "viridis": Image.fromarray(
            np.uint8(np.where(disc[..., None], (253, 231, 36), (68, 1, 84)))
        ),
        "soft": noise().convert("L"),
        "numbered": Image.fromarray(np.uint8(down // 5 * 6 + across // 10)),
    }


@pytest.mark.parametrize(
    ("image", "mask", "kind"),
    [
        ("{c}/image/{p}_{n}.png", "{c}/label/{p}_{n}.png", "binary"),
        ("images/{c}/{p}_{n}.png", "Masks/{c}/{p}_{n}.png", "indices"),
        ("{c}/{p}_{n}.png", "{c}/{p}_{n}_mask.jpg", "binary"),
        ("{c}/{p}_{n}.bmp", "{c}/{p}_{n}_anno.bmp", "numbered"),
        ("{c}/{p}_{n}.png", "{c}/{p}_{n}_gt.png", "soft"),
        ("{c}/{p}_{n}.png", "labels/{p}_{n}.png", "viridis"),
        ("{c}/{p}_{n}.png", "GT/{p}_{n}.png", "painted"),
        ("{c}/{p}_{n}.png", "{c}/{p}_{n}b.png", "painted"),
        ("{c}/{p}_{n}.png", "{c}/{p}_{n}b.jpg", "binary"),
    ],
)
def test_masks_are_left_out_and_counted(tmp_path, image, mask, kind):
    pictures = dict.fromkeys(cohort(mask), masks()[kind])
    pictures[min(pictures)] = Image.new("L", (48, 40))
    glass = {min(cohort(image)): Image.new("RGB", (48, 40), (240, 238, 241))}
    inventory = stock(write(tmp_path, cohort(image) | glass | pictures))
    assert facts(inventory.images, "path") == [(path,) for path in sorted(cohort(image))]
    assert inventory.classes == ["a", "b"]
    assert inventory.describe_left_out(3) == [f"masks (24), such as {min(pictures)}"]


@pytest.mark.parametrize("name", ["seg", "label_1", "GT", "tumour_annotation", "tumour_mask"])
def test_tissue_is_no_mask_for_its_folders_name(tmp_path, name):
    pictures = cohort("{c}/{n}.png")
    write(tmp_path, {path.replace("a/", f"{name}/"): each for path, each in pictures.items()})
    assert {image.label for image in listed(tmp_path)} == {name, "b"}


@pytest.mark.slow
def test_no_real_tile_is_a_mask(shared):
    files = [*sorted(shared.glob("kather2016/0[678]*/*.jpg")), *shared.glob("crc-val/*/*.png")]
    files += shared.glob("pcam-train/normal/*.jpg")
    tiles = [Image.open(file).convert(mode) for file in files for mode in ("RGB", "L")]
    tiles += [tile.point(lambda level: level // 8) for tile in tiles[1:600:2]]  # Underexposed.
    tiles += [ImageOps.expand(tile, 30) for tile in tiles[601:1200:10]]
    assert len(tiles) > 1800
    assert not any(is_mask(tile.convert("RGB")) for tile in tiles)


def test_slivers_are_left_out_unless_most_images_are_small(tmp_path):
    slivers = {"a/p0/edge.png": noise(size=(17, 50)), "b/p1/edge.png": noise(size=(50, 1))}
    inventory = stock(write(tmp_path, cohort() | slivers))
    assert facts(inventory.left_out, "path") == [(path,) for path in slivers]
    with pytest.raises(InputError, match=r"(?s)too small to train on.*28x28"):
        stock(write(tmp_path, dict.fromkeys(cohort(), noise(size=(28, 28)))))


def table(file, header, row):
    lines = [row.format(c="ab"[p % 2], p=p, n=n, q=p // 2) for p in range(8) for n in range(3)]
    file.write_text("\n".join([header, *lines]))
    return file


@pytest.mark.parametrize(
    ("layout", "header", "row"),
    [
        (
            "patches/patient_00{p}_node_1/patient_00{p}_node_1_x_{n}.png",
            "patient,node,x_coord,tumor",
            "00{p},1,{n},{c}",
        ),
        ("tiles/slide_{p}/{n}.png", "slide_id,label", "slide_{p},{c}"),
        ("tiles/slide_{p}/{n}.png", "slide_id,label", "slide_{p}.svs,{c}"),
        ("all/9a{p}77f01/{n}.png", "image_id,provider,isup_grade", "9a{p}77f01,{q},{c}"),
        ("S21-0470{p}/{n}.png", "Case,Grade", "S21-0470{p},{c}"),
    ],
    ids=range(5),
)
def test_folders_of_slides_stop_with_the_command_that_reads_their_table(
    tmp_path, layout, header, row
):
    table(touch_all(tmp_path, cohort(layout)) / "metadata.csv", header, row)
    with pytest.raises(InputError, match=r"(?s)look like slides.*in metadata\.csv") as error:
        listed(tmp_path)
    data, settings = next(advised(error))
    images = listed(data, **settings)
    assert facts(images, "path", "label") == [
        (path, "ab"[number // 3 % 2]) for number, path in enumerate(cohort(layout))
    ]
    assert len({image.group for image in images}) == 8
    assert len({image.label for image in listed(tmp_path, folders="label")}) == 8


@pytest.mark.parametrize(
    ("layout", "header", "row"),
    [
        ("train/{p}{n}ab.tif", "id,label", "{p}{n}ab,{c}"),
        ("images/{p}.{n}.png", "image_id,label", "{p}.{n},{c}"),
        ("images/all/{p}{n}.png", "File name,Class", "{p}{n}.png,{c}"),
        ("images/{p}{n}.jpg", "path,label", "images/{p}{n},{c}"),
    ],
    ids=range(4),
)
def test_ids_find_their_files(tmp_path, layout, header, row):
    manifest = table(touch_all(tmp_path, cohort(layout)) / "train_labels.csv", header, row)
    expected = [(path, "ab"[number // 3 % 2]) for number, path in enumerate(cohort(layout))]
    for data in manifest, tmp_path:
        assert facts(listed(data), "path", "label") == expected


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("id,slide,label", [f"{p},{p},{'ab'[p % 2]}" for p in range(8)]),
        ("file,slide,label", [f"{n}.png,{p},{'ab'[p % 2]}" for p in range(8) for n in range(3)]),
        ("path,label", [f"tiles/{p},{'ab'[p % 2]}" for p in range(8)]),
    ],
)
def test_rows_find_the_tiles_in_their_slides_folder(tmp_path, header, rows):
    touch_all(tmp_path, cohort("tiles/{p}/{n}.png"))
    (tmp_path / "list.csv").write_text("\n".join([header, *rows]))
    images = listed(tmp_path / "list.csv")
    assert [i.label for i in images] == ["ab"[p % 2] for p in range(8) for _ in range(3)]
    assert len({image.group for image in images}) == 8


def test_a_folder_that_stands_for_its_manifest_takes_its_settings(tmp_path):
    table(touch_all(tmp_path, cohort("all/{p}{n}.png")) / "a.csv", "id,label,who", "{p}{n},{c},{p}")
    assert len({image.group for image in listed(tmp_path, columns={"patient": "who"})}) == 8


def test_an_id_with_two_files_is_not_guessed(tmp_path):
    touch_all(tmp_path, [*cohort("train/{p}{n}.png"), "test/00.png"])
    by_split = listed(table(tmp_path / "train.csv", "id,label", "{p}{n},{c}"))
    assert by_split[0].path == "train/00.png"
    with pytest.raises(InputError, match=r"row 2: 00 could be test/00.png or train/00.png"):
        listed(table(tmp_path / "labels.csv", "id,label", "{p}{n},{c}"))
    with pytest.raises(InputError, match=r"no image or folder beside it is called x00.*\{id\}"):
        listed(table(tmp_path / "labels.csv", "id,label", "x{p}{n},{c}"))


def test_a_missing_file_is_not_replaced_by_its_namesake(tmp_path):
    touch_all(tmp_path, ["old/00.png", *list(cohort("{p}{n}.png"))[1:]])
    assert listed(table(tmp_path / "a.csv", "path,label", "{p}{n}.png,{c}"))[0].path == "00.png"


@pytest.mark.parametrize(
    ("name", "header", "row", "gives"),
    [
        ("info.csv", "file,partition", "{p}{n}.png,test", "a split"),
        ("info.csv", "path,patient", "{c}/p{p}/{p}{n}.png,{q}", "patients"),
        ("slides.tsv", "slide,case_id", "p{p},{q}", "patients"),
        ("info.csv", "id,label", "{p}{n},{n}", "classes"),
        ("info.csv", "slide,case_id,diagnosis", "p{p},{p},{n}", None),
        ("meta/slides.csv", "slide,case_id", "p{p}.svs,{q}", "patients"),
        ("clinical.csv", "patient,age", "{p}{n},{q}", None),
        ("notes.txt", "Dear reader,", "thank you", None),
    ],
)
def test_a_table_that_knows_more_than_the_folders(tmp_path, name, header, row, gives):
    table(touch_all(tmp_path, [*cohort("{c}/p{p}/{p}{n}.png"), name]) / name, header, row)
    if gives:
        with pytest.raises(
            InputError, match=f"{name} gives {gives} that the folders do not.*=label/patient"
        ):
            listed(tmp_path)
    images = listed(tmp_path, folders="label/patient" if gives else ())
    assert len({image.group for image in images}) == 8


@pytest.mark.parametrize("names", [["test.txt", "train.txt"], ["splits_0.csv"]])
def test_lists_of_training_and_test_images_are_not_ignored(tmp_path, names):
    touch_all(tmp_path, cohort())
    for name in names:
        (tmp_path / name).write_text("epoch,loss\n1,0.5")
    assert len(listed(tmp_path)) == 24
    for name in names:
        (tmp_path / name).write_text("a/p0/1.png 0")
    with pytest.raises(InputError, match=f"seems to be a split in {' and '.join(names)}"):
        listed(tmp_path)


def test_split_folders_in_a_manifests_paths_are_honoured(tmp_path):
    rows = [f"{split}/{c}.png,{c}" for split in ("test", "train") for c in "ab"]
    (file := tmp_path / "list.csv").write_text("\n".join(["path,label", *rows]))
    assert [image.split for image in listed(file)] == ["test", "test", "train", "train"]
    assert {image.split for image in listed(file, columns={"split": None})} == {None}


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ("comment", ["test", "valid", "", "", ""]),
        ("valid", "111"),
        ("dataset", ["testis", "intestine", "lung"]),
    ],
)
def test_a_column_that_only_resembles_a_split(tmp_path, header, values):
    assert set(splits_of(tmp_path, header, values)) == {None}


def splits_of(tmp_path, header, values, **settings):
    lines = [f"{n}.png,{'ab'[n % 2]},{value}" for n, value in enumerate(values)]
    (tmp_path / "list.csv").write_text("\n".join([f"path,label,{header}", *lines]))
    return [image.split for image in listed(tmp_path / "list.csv", **settings)]


@pytest.mark.parametrize(
    ("header", "train", "test"),
    [
        *((h, "train", "test") for h in ["Partition", "phase", "Data Set", "fold", "group", "x"]),
        ("usage", "Training set", "TEST_SET"),
        ("is_train", "TRUE", "FALSE"),
        ("is_test", "0", "1"),
        ("train,test", "1,0", "0,1"),
        ("set,split", "2019,train", "2020,test"),
        ("subset,cohort", "colon,train", "lung,test"),
        ("split,fold", "train,0", "test,1"),
    ],
)
def test_the_datas_own_split_under_any_heading(tmp_path, header, train, test):
    assert splits_of(tmp_path, header, [train, train, test]) == ["train", "train", "test"]
    assert {image.group for image in listed(tmp_path / "list.csv")} == {None}


@pytest.mark.parametrize(
    ("header", "values", "message"),
    [
        ("fold", "012", "'fold' seems to be a split, but 0, 1, 2"),
        ("Partition", "ABA", "'partition' seems to be a split"),
        ("valid", "011", "'valid' seems to be a split"),
        ("Train/Test", "110", "'train/test' seems to be a split"),
        ("mode", ["train", "train", "holdout"], "row 4: the split 'holdout'"),
        ("is_valid", "001", "'is_valid' seems to be a split"),
        ("phase", ["train", "spare", "test"], "row 3: the split 'spare'"),
        ("a,b", ["train,test", "train,train", "test,train"], "a and b are both splits"),
    ],
)
def test_a_split_that_cannot_be_honoured_stops_the_run(tmp_path, header, values, message):
    with pytest.raises(InputError, match=message):
        splits_of(tmp_path, header, values)
    assert splits_of(tmp_path, header, values, columns={"split": None}) == [None] * 3


def test_a_class_named_na_needs_an_apostrophe_or_to_be_known(tmp_path):
    (file := tmp_path / "list.csv").write_text("path,label,patient\n1.png,'NA,'NA\n2.png,b,7")
    assert facts(listed(file), "label", "group") == [("NA", "NA"), ("b", "7")]
    file.write_text("path,label\n1.png,NA\n2.png,b")
    with pytest.raises(InputError, match=r"row 2: it has no label\. If NA is a class, write 'NA"):
        listed(file)
    assert survey_images(str(file), SourceSettings(), None, ["NA"]).images[0].label == "NA"


@pytest.mark.parametrize(
    ("data", "setting"),
    [
        ("a", "data.columns.label=grade"),
        ("a", "data.test_has_own_ids=true"),
        ("list.csv", "data.folders=label/patient"),
        ("list.csv", "split.seed=1"),
        ("list.csv", "split.fractions=80/10/10"),
    ],
)
def test_a_setting_that_the_data_has_no_use_for_is_refused(tmp_path, data, setting):
    touch_all(tmp_path / "a", cohort("{c}/{p}_{n}.png"))
    splits_of(tmp_path, "split", ["train", "train", "val", "test"])
    config = load_config(overrides=[setting])
    images = survey_images(str(tmp_path / data), config.data).images
    with pytest.raises(InputError, match=rf"{setting[:10]}\w* does nothing"):
        check_against_data(config, images)
    (tmp_path / "config.yaml").write_text(config.to_yaml(data))
    assert check_against_data(load_config(str(tmp_path / "config.yaml")), images) == config
