"""`histoline slide` on many slides: slides.csv, resuming, bad slides and embeddings."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image, ImageFilter

from histoline.cli.commands.slide import classify_slides
from histoline.cli.files.slide_list import list_slides
from histoline.cli.model_source import ModelSource
from histoline.common.display import Display
from histoline.common.errors import InputError
from histoline.datasets.side_tables import tables_in
from histoline.imaging.files import find_files
from histoline.imaging.synthetic import SIZE, Lesion
from histoline.model.aggregator import Aggregator
from histoline.serving.client import Client, MissingSignature, ServingError
from histoline.serving.slides.classifier import Classifier
from histoline.serving.slides.request import Request, Scale
from histoline.serving.slides.results import finished_slides
from made_scans import write_dicom, write_leica
from made_slides import GLASS, write_pixels
from support import HISTOLINE, encode, field, histoline, read_csv, wait_until

TILE_MM2 = SIZE[0] * SIZE[1] * 0.5**2 / 1e6
OUT = Path("out")


def pixels_of(plan):
    """A row of tiles after one of glass: `n` is normal, `L` a lesion, and `b` a blurred lesion."""
    image = Image.new("RGB", (SIZE[0] * (len(plan) + 1), SIZE[1]), GLASS)
    for column, letter in enumerate(plan, start=1):
        tile = field(None if letter == "n" else Lesion(140, 110, 50), column)
        blur = ImageFilter.GaussianBlur(6 * (letter == "b"))
        image.paste(tile.filter(blur), (column * SIZE[0], 0))
    return image


def slide_at(name, plan="n", **layout):
    return write_pixels(Path(name), pixels_of(plan), **layout)


@pytest.fixture(autouse=True)
def in_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Display, "log_to", lambda *_: None)


@pytest.fixture
def by_the_mean(monkeypatch):
    """The demo's patients all have lesions, so its model gives slides no class."""
    real = Client.identify

    def identify(self):
        info, version = real(self)
        return info.model_copy(update={"aggregator": Aggregator(positive_index=0)}), version

    monkeypatch.setattr(Client, "identify", identify)


@pytest.fixture
def classify(address, by_the_mean, monkeypatch):
    """Returns the names of the slides that went through the model."""
    done, real = [], Classifier.classify

    def noting(self, job, *others):
        done.append(job.source.name)
        return real(self, job, *others)

    def classify(*paths, out=OUT, slide_mpp=None, overrides=(), **options):
        done.clear()
        request = Request(Scale(slide_mpp, 0.5, None), **{"top": 0, "min_tissue": 0.1} | options)
        source = ModelSource(address, None, None)
        classify_slides(list(map(Path, paths)), source, request, out, Display(), overrides)
        return list(done)

    monkeypatch.setattr(Classifier, "classify", noting)
    return classify


def table(out=OUT):
    return {row["slide"]: row for row in read_csv(out / "slides.csv")}


def test_each_slide_gets_a_row_and_a_folder_of_its_own(classify):
    slide_at("in/a/s.tif", "LLnL"), slide_at("in/b/S.tif"), slide_at("in/=top.tif")
    Path("out/=top").mkdir(parents=True)
    Path("out/=top/notes.txt").write_text("mine")
    classify("in")
    rows = table()
    assert {name: row["folder"] for name, row in rows.items()} == {
        "in/=top.tif": "'=top-2",
        "in/a/s.tif": "s",
        "in/b/S.tif": "S-2",
    }
    row, tiles = rows["in/a/s.tif"], read_csv(OUT / "s/tiles.csv")
    assert [each["predicted"] for each in tiles] == ["lesion", "lesion", "normal", "lesion"]
    assert (row["predicted"], rows["in/b/S.tif"]["predicted"]) == ("lesion", "normal")
    expected = {
        "p_lesion": np.mean([float(each["p_lesion"]) for each in tiles]),
        "area_lesion": 3 * TILE_MM2,
        "area_normal": TILE_MM2,
        "largest_area_lesion": 2 * TILE_MM2,
        "largest_diameter_lesion": np.hypot(2 * SIZE[0], SIZE[1]) * 0.5 / 1000,
        "tiles": 4,
    }
    assert {name: float(row[name]) for name in expected} == pytest.approx(expected)
    assert len(json.loads((OUT / "s/regions.geojson").read_text())["features"]) == 3


def test_a_focus_that_the_call_averages_away_is_noted(classify):
    classify(slide_at("s.tif", "LLnnn"))
    row = table()["s.tif"]
    assert (row["predicted"], row["folder"]) == ("normal", ".")
    assert row["note"].startswith("Tiles called lesion span 0.31 mm")


def test_a_blurred_tile_is_listed_but_does_not_count(classify):
    slide_at("in/s.tif", "nb"), slide_at("in/t.tif", "b")
    classify("in")
    (sharp, blurred), rows = read_csv(OUT / "s/tiles.csv"), list(table().values())
    assert (sharp["left_out"], blurred["left_out"], rows[0]["blur"]) == ("", "blur", "1")
    assert float(rows[0]["p_lesion"]) == pytest.approx(float(sharp["p_lesion"]))
    assert float(rows[0]["area_lesion"]) + float(rows[0]["area_normal"]) == pytest.approx(TILE_MM2)
    assert (rows[1]["predicted"], "every tile is left out" in rows[1]["note"]) == ("", True)
    classify("in", overrides=["data.leave_out=none"])
    assert [(row["blur"], bool(row["predicted"])) for row in table().values()] == [("0", True)] * 2


def test_only_what_would_come_out_differently_is_done_again(classify):
    slide_at("in/a.tif", compression=None), slide_at("in/b.tif", "L")
    assert classify("in") == ["in/a.tif", "in/b.tif"]
    before = table()
    Path("in/a.tif").touch()
    assert (classify("in"), table()) == ([], before)
    (OUT / "b/tiles.csv").unlink()
    assert classify("in") == ["in/b.tif"]
    slide_at("in/a.tif", "L", compression=None)
    assert classify("in") == ["in/a.tif"]
    assert table()["in/a.tif"]["predicted"] == "lesion"
    os.rename("in", "moved")
    assert (classify("moved"), list(table())) == ([], ["moved/a.tif", "moved/b.tif"])
    assert classify("moved/b.tif", min_tissue=0.5) == ["moved/b.tif"]
    assert (len(table()), sorted(os.listdir(OUT))) == (2, ["a", "b", "slides.csv"])


def test_a_copy_of_slides_with_their_results_is_done_already(classify):
    classify(slide_at("one/in/a.tif").parent, out=Path("one/out"))
    shutil.copytree("one", "two")
    assert classify("two/in", "two/out", out=Path("two/out")) == []
    Path("two/in/a.tif").unlink()
    with pytest.raises(InputError, match="does not exist"):
        classify("two/in/a.tif", out=Path("two/out"))
    assert len(read_csv(Path("two/out/slides.csv"))) == 1


def test_attention_goes_to_the_tiles_that_count(classify, monkeypatch):
    """The demo's model is made to vote, with attention for what it finds like a lesion."""
    real_call, real_identify = Client._call, Client.identify

    def call(self, signature, inputs):
        outputs, version = real_call(self, signature, inputs)
        if (found := outputs.get("probabilities")) is not None:
            outputs["vote"] = np.stack([found, 3 * found[:, [0, 0]]], axis=1)
        return outputs, version

    def identify(self):
        info, version = real_identify(self)
        return info.model_copy(update={"aggregator": Aggregator(by_attention=True)}), version

    monkeypatch.setattr(Client, "_call", call)
    monkeypatch.setattr(Client, "identify", identify)
    classify(slide_at("s.tif", "bnLn"), top=1)
    tiles = read_csv(OUT / "tiles.csv")
    weights = np.exp([3 * float(each["p_lesion"]) for each in tiles]) * [0, 1, 1, 1]
    shares = [float(each["attention"]) for each in tiles]
    assert shares == pytest.approx(weights / weights.sum(), abs=1e-5)
    assert os.listdir(OUT / "top") == ["decided_1_x864_y0.gradcam.png"]
    assert (table()["s.tif"]["predicted"], (OUT / "attention_map.png").exists()) == ("lesion", True)


def test_an_older_model_classifies_but_gives_no_embeddings(classify, monkeypatch):
    def missing(*_):
        raise MissingSignature("pixels")

    monkeypatch.setattr(Client, "iter_embed", missing)
    with pytest.raises(InputError, match="--embeddings needs a model"):
        classify(slide_at("s.tif", "L"), embeddings=True)
    classify("s.tif")
    assert table()["s.tif"]["predicted"] == "lesion"


def test_the_table_never_holds_another_models_answer(classify, capfd):
    slide_at("in/a.tif"), slide_at("in/b.tif")
    classify("in", embeddings=True)
    for file in OUT.glob("*/slide.json"):
        file.write_text(json.dumps(json.loads(file.read_text()) | {"model_id": "other"}, indent=1))
    assert classify("in/a.tif") == list(table()) == ["in/a.tif"]
    assert "1 folder holds another model's results" in capfd.readouterr().err
    assert os.listdir(OUT / "h5_files") == ["b.h5"]


def test_a_bad_slide_costs_no_other_its_result(classify):
    whole = slide_at("in/good.tif").read_bytes()
    Path("in/cut.tif").write_bytes(whole[: len(whole) // 2])
    Path("in/empty.svs").touch()
    field().save("in/photo.tif")
    write_pixels(Path("in/glass.tif"), Image.new("RGB", (600, 600), GLASS))
    slide_at("in/unstated.tif", stated=None)
    with pytest.raises(InputError, match="5 of 6 slides had no answer"):
        classify("in", "lost.svs")
    causes = {"in/cut.tif": "cut short", "in/empty.svs": "empty", "in/glass.tif": "No tissue"}
    causes |= {"in/unstated.tif": "--slide-mpp", "lost.svs": "does not exist"}
    rows = table()
    assert rows.pop("in/good.tif")["predicted"] == "normal"
    assert all(causes[name] in row["error"] and not row["predicted"] for name, row in rows.items())
    assert sorted(os.listdir(OUT)) == ["good", "slides.csv"]
    # The others keep their own resolution.
    assert classify("in/good.tif", "in/unstated.tif", slide_mpp=0.49) == ["in/unstated.tif"]


def test_a_server_that_goes_down_stops_the_command(classify, monkeypatch):
    real, failures = Client._call, []

    def call(self, signature, inputs):
        if (OUT / "a/slide.json").exists() and signature != "model_info":
            failures.append(signature)
            raise ServingError("No server answers")
        return real(self, signature, inputs)

    slide_at("in/a.tif"), slide_at("in/b.tif"), slide_at("in/c.tif")
    with monkeypatch.context() as patch, pytest.raises(ServingError):
        patch.setattr(Client, "_call", call)
        classify("in")
    assert len(failures) == 1
    assert [row["error"][:7] for row in table().values()] == ["", "Not cla", "Not cla"]
    assert classify("in") == ["in/b.tif", "in/c.tif"]


def test_a_slide_is_not_finished_while_its_files_are_replaced(classify, monkeypatch):
    real, seen = Path.replace, []

    def replace(self, target):
        if target.parent == OUT / "a":
            seen.append(len(list(finished_slides(OUT))))
        return real(self, target)

    classify(slide_at("in/a.tif").parent)
    monkeypatch.setattr(Path, "replace", replace)
    classify("in", min_tissue=0.2)
    assert (seen, len(list(finished_slides(OUT)))) == ([0] * 5, 1)


def test_a_manifest_needs_no_labels_and_a_verdict_is_no_slide():
    slide_at("in/a.tif"), slide_at("in/b.tif")
    Path("in/m.csv").write_text(
        "Path,Label,Patient,Stain lot,mpp,annotations,x,y,width,height\n"
        "a.tif,lesion,P1,007,0.25,a.xml,,,,\nb.tif,,,,,,,,,\na.tif,normal,P1,,,,0,0,9,9\n"
    )
    a, b = list_slides([Path("in"), Path("in/m.csv")], {})
    assert (a.source.name, a.source.label, a.source.patient) == ("a.tif", "lesion", "P1")
    assert (a.microns, a.source.columns["Stain lot"]) == (0.25, "007")
    assert (a.source.annotations, b.source.label) == (os.path.abspath("in/a.xml"), None)
    Path("ids.csv").write_text("slide_id\na\nb\n")
    assert [each.file for each in list_slides([Path("ids.csv")], {})] == [a.file, b.file]


def test_a_slide_of_many_files_is_one_slide():
    files = write_dicom(Path("in/1.2.3"), pixels_of("n"))
    Path("in/m").mkdir()
    for name in "m.mrxs", "m/Data0000.dat", "m.xml":
        Path("in", name).write_bytes(encode(field(), "JPEG"))
    for paths in [Path("in")], sorted(Path("in").iterdir()), [*files, Path("in/m.mrxs")]:
        assert [each.file.name for each in list_slides(paths, {})] == [files[0].name, "m.mrxs"]


def test_embeddings_are_laid_out_for_clam_and_trident(classify, address):
    pixels = pixels_of("nL")
    write_dicom(Path("in/1.2.3"), pixels.resize((2 * pixels.width, 2 * pixels.height)), 0.25)
    write_leica(Path("in/leica.scn"), pixels, (512, 256))
    classify("in")
    assert (len(classify("in", embeddings=True)), classify("in")) == (2, [])
    assert len(classify("in", top=1)) == 2  # That leaves the embeddings, which still hold.
    with Client(address) as client, h5py.File(OUT / "h5_files/leica.h5") as content:
        tiles = [encode(pixels.crop((x, 0, x + SIZE[0], SIZE[1]))) for x in (288, 576)]
        expected = [each.embedding for each in client.iter_embed(tiles)]
        np.testing.assert_allclose(content["features"], expected, atol=1e-3)
        assert content["coords"][:].tolist() == [[800, 256], [1088, 256]]
        assert content["coords"].attrs["patch_level"] == 0
    with h5py.File(OUT / "h5_files/1.2.3.h5") as content:
        names = "patch_size", "patch_size_level0", "level0_magnification", "target_magnification"
        assert [content["coords"].attrs[name] for name in names] == [288, 576, 40, 20]


def test_no_table_or_embeddings_of_the_users_are_replaced(classify):
    slide_at("in/a.tif")
    (OUT / "h5_files").mkdir(parents=True)
    with h5py.File(OUT / "h5_files/a.h5", "w") as content:
        content["features"] = [1]
    with pytest.raises(InputError, match=r"a\.h5 exists"):
        classify("in", embeddings=True)
    classify("in")
    assert (OUT / "h5_files/a.h5").exists()
    (OUT / "slides.csv").write_text((OUT / "slides.csv").read_text().replace("error", "error,mine"))
    with pytest.raises(InputError, match="not an earlier table of slides"):
        classify("in")


def test_results_among_the_data_are_not_taken_for_data(classify):
    classify(slide := slide_at("in/regions.tif"), out=Path("in/results"), top=1)
    shutil.copytree("in/results", "in", dirs_exist_ok=True)
    found = find_files(Path("in"), lambda file: file.suffix != ".csv")
    assert (found, tables_in("in")) == ([slide], ["in/tiles.csv"])


@pytest.mark.slow
def test_a_killed_command_is_taken_up_and_a_second_at_once_is_refused(address):
    for number in range(12):
        shutil.copy(slide_at("in/00.tif", "nLnn"), f"in/{number + 1:02}.tif")
    words = ["slide", "in", "--server", address, "--model-mpp", "0.5", "--out", "out"]
    with subprocess.Popen([*HISTOLINE, *words], stdout=subprocess.DEVNULL) as first:
        wait_until((OUT / "01/partial-tiles.csv").exists)
        first.send_signal(signal.SIGSTOP)
        second = histoline(*words)
        first.kill()
    assert (second.returncode, "Another command" in second.stderr) == (2, True)
    assert all(each.is_whole for each in finished_slides(OUT))
    assert "Not classified yet" in table()["in/12.tif"]["error"]
    written = (OUT / "00/tiles.csv").stat().st_mtime_ns
    assert histoline(*words).returncode == 0
    assert len({(row["area_lesion"], row["error"]) for row in table().values()}) == 1
    assert ((OUT / "00/tiles.csv").stat().st_mtime_ns, list(OUT.rglob(".*"))) == (written, [])
