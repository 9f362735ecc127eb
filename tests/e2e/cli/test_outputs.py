"""No command replaces a file that is not its own, or an earlier result with a part of a new one."""

import os
import shutil
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from histoline.cli.commands.demo import run_demo
from histoline.cli.commands.predict import predict_files
from histoline.cli.commands.review import open_review
from histoline.cli.commands.runs import show_runs
from histoline.cli.commands.slide import classify_slides
from histoline.cli.files.bach import SUBMISSION
from histoline.cli.files.embeddings import EMBEDDINGS
from histoline.cli.files.overlays import Overlays
from histoline.cli.files.results import ResultsTable
from histoline.cli.files.slide_folder import slide_folder
from histoline.cli.files.slide_kinds import BY_NAME
from histoline.cli.model_source import ModelSource
from histoline.common.display import Display
from histoline.common.errors import InputError
from histoline.pipeline.outputs import Output, claim, write_together
from histoline.review.store import DATABASE, Store
from histoline.serving.client import Client, ServingError
from histoline.serving.slides import classifier
from histoline.serving.slides.embeddings import vector_file
from histoline.serving.slides.request import Request, Scale
from support import HISTOLINE, field, noise, read_csv

RESULTS = ResultsTable.of([]).kind
EARLIER = b"path,predicted,p_a,p_b,uncertainty,flags,version\r\nx.png,a,1,0,0,,1\r\n"
MANIFEST = b"path,label,patient,split\r\n/x.png,a,1,train\r\n"


@pytest.fixture
def display(tmp_path, monkeypatch):
    """One that leaves pytest's own streams alone, in a new working folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Display, "log_to", lambda *_: None)
    return Display()


@pytest.fixture
def source(address):
    return ModelSource(address, None, None)


def holding(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content)
    return Path(name)


def image_at(name, seed=0):
    noise(seed).save(holding(name, b""))
    return Path(name)


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("kind", "content"),
    [
        (RESULTS, MANIFEST),
        (RESULTS, EARLIER.replace(b"version", b"version,my notes")),
        (RESULTS, b"path,predicted\n"),
        (RESULTS, bytes(range(256)) * 9000),
        (SUBMISSION, EARLIER),
        (SUBMISSION, b"case,class\n1,Benign\n"),
    ],
    ids=["manifest", "annotated", "no probabilities", "binary", "other kind", "ground truth"],
)
def test_a_file_of_another_kind_is_refused_even_through_a_link(display, kind, content):
    Path("link.csv").symlink_to(file := holding("mine.csv", content))
    for name in "mine.csv", "link.csv":
        with pytest.raises(InputError, match=f"{name} exists, and is not an earlier"):
            claim("--csv", Path(name), kind, display)
    assert file.read_bytes() == content


@pytest.mark.parametrize(
    "content", [b"", EARLIER, b"\xef\xbb\xbfpath,predicted,p_a,p_b,uncertainty,flags,version\n"]
)
def test_an_earlier_output_is_replaced_and_keeps_its_link_and_mode(display, content):
    (file := holding("kept/out.csv", content)).chmod(0o600)
    Path("link.csv").symlink_to(file)
    output = claim("--csv", Path("link.csv"), RESULTS, display)
    assert file.read_bytes() == content
    output.write(b"new")
    assert Path("link.csv").is_symlink()
    assert (contents("kept"), stat.S_IMODE(file.stat().st_mode)) == ({file: b"new"}, 0o600)


def test_a_file_that_appears_meanwhile_stops_every_replacement(display):
    first, second = (claim("--csv", holding(n, EARLIER), RESULTS, display) for n in "ab")
    for spoilt in first, second:
        before = contents() | {holding(spoilt.path, MANIFEST): MANIFEST}
        with pytest.raises(InputError, match="is not an earlier"):
            write_together({first: b"new", second: b"new"})
        assert contents() == before
        holding(spoilt.path, EARLIER)


def test_of_two_writers_at_once_one_wins_whole(display):
    output = claim("--csv", Path("out.csv"), RESULTS, display)
    tables = [EARLIER + bytes([letter]) * 10**6 for letter in b"abcd"]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(output.write, tables))
    assert list(contents().values()) in ([table] for table in tables)


@pytest.mark.parametrize("name", ["out.xlsx", "OUT.XLS", "out.ods"])
def test_text_is_not_written_under_a_workbooks_name(display, name):
    with pytest.raises(InputError, match="workbook's name"):
        claim("--export", Path(name), RESULTS, display)


def test_a_named_pipe_is_written_and_stays_a_pipe(display):
    os.mkfifo("pipe")
    output = claim("--csv", Path("pipe"), RESULTS, display)
    with ThreadPoolExecutor() as threads:
        reading = threads.submit(Path("pipe").read_bytes)
        output.write(EARLIER)
    assert (reading.result(), Path("pipe").is_fifo()) == (EARLIER, True)


def test_standard_output_gets_the_table_alone_and_is_appended_to(display, address):
    words = ["predict", image_at("a.png"), "--server", address, "--csv", "/dev/stdout"]
    with holding("log", b"before\n").open("ab") as log:
        subprocess.run([*HISTOLINE, *words], stdout=log, check=True)
    lines = Path("log").read_text().splitlines()
    assert [line.split(",")[0] for line in lines] == ["before", "path", "a.png"]


def test_predict_refuses_the_manifest_and_one_name_for_two_tables(display, source):
    files, mine = [image_at("test1.png")], holding("mine.csv", MANIFEST)
    with pytest.raises(InputError, match="not an earlier table of predictions"):
        predict_files(files, source, mine, None, None, display)
    with pytest.raises(InputError, match="would both write"):
        predict_files(files, source, Path("a.csv"), None, Path("a.csv").absolute(), display)
    assert mine.read_bytes() == MANIFEST


def test_a_server_that_goes_away_leaves_the_earlier_table(display, source, monkeypatch):
    answer = Client.iter_predict

    def answer_one(client, files, **options):
        yield from answer(client, [next(iter(files))], **options)
        raise ServingError("No server answers")

    monkeypatch.setattr(Client, "iter_predict", answer_one)
    files, table = [image_at("a.png"), image_at("b.png")], holding("out.csv", EARLIER)
    with pytest.raises(ServingError):
        predict_files(files, source, table, None, None, display)
    assert table.read_bytes() == EARLIER
    assert [row["path"] for row in read_csv(Path("partial-out.csv"))] == ["a.png"]


def test_an_overlay_is_replaced_only_by_its_own_images(display, source):
    def explain(*files):
        overlays = Overlays(Path("maps"), "gradcam", "rainbow", None)
        predict_files(files, source, None, overlays, None, display)

    one, other, overlay = (
        image_at("a/t.png"),
        image_at("b/t.png", 1),
        Path("maps/t.png.gradcam.png"),
    )
    image_at(overlay)  # As an unmarked one.
    explain(one)
    explain(one)
    before = overlay.read_bytes()
    with pytest.raises(InputError, match=r"not an earlier overlay of b/t\.png"):
        explain(other)
    with pytest.raises(InputError, match="is an input"):
        explain(image_at("maps/t.png"), overlay)
    assert overlay.read_bytes() == before
    Image.new("RGB", (9, 9)).save(overlay)
    with pytest.raises(InputError, match="not an earlier overlay"):
        explain(one)


def test_an_export_replaces_only_an_export(display, demo):
    Store(Path())
    review = open_review(demo.workspace, "latest", Path())
    for file in Path(DATABASE), holding("mine.csv", MANIFEST):
        before = file.read_bytes()
        with pytest.raises(InputError, match="not an earlier export"):
            review.export(file, display)
        assert file.read_bytes() == before
    review.export(file := Path("reviewed.csv"), display)
    review.export(file, display)
    whole = file.read_bytes()
    unmarked = b"".join(line.rpartition(b",")[0] + b"\r\n" for line in whole.splitlines())
    review.export(holding(file, unmarked), display)
    assert file.read_bytes() == whole
    with pytest.raises(InputError, match="not an earlier export"):
        review.export(holding(file, unmarked.replace(b",normal,", b",lesion,", 1)), display)


def test_a_leaderboard_replaces_only_one_of_its_own_form(display, demo):
    table, page = Path("board.csv"), Path("board.html")
    for _ in range(2):
        show_runs(demo.workspace, None, table, page, display)
    report, before = Path(shutil.copy(demo.folder / "report.html", ".")), contents()
    for files in (page, None), (None, table), (table, report):
        with pytest.raises(InputError, match="not an earlier leaderboard"):
            show_runs(demo.workspace, None, *files, display)
    assert contents() == before


def test_the_demo_does_not_take_a_users_file_for_its_marker(display):
    mine = holding("synthetic.txt", b"my notes")
    with pytest.raises(InputError, match="holds other files"):
        run_demo(Path(), display)
    assert contents() == {mine: b"my notes"}


def slide_at(name, seed):
    pixels = Image.new("RGB", (1200, 900), "white")
    pixels.paste(field(seed=seed), (288 * seed, 224))
    tifffile.imwrite(holding(name, b""), np.asarray(pixels), tile=(256, 256))
    return Path(name)


@pytest.fixture
def classify(display, source):
    return lambda file, out=None: classify_slides(
        [file], source, Request(Scale(0.5, 0.5, None), 1, 0.1), out, display
    )


def test_two_slides_with_one_stem_keep_their_own_results(classify):
    one, other = slide_at("a/s.tif", 1), slide_at("b/s.tif", 2)
    classify(one)
    first = contents("s-histoline")
    for file in other, one, other:
        classify(file)
    with pytest.raises(InputError, match="another slide's results"):
        classify(other, Path("s-histoline"))
    assert contents("s-histoline") == first
    places = {f.parent.name: read_csv(f)[0]["x"] for f in Path().glob("*/tiles.csv")}
    assert places == {"s-histoline": "288", "s-histoline-2": "576"}


def test_a_slide_that_fails_late_leaves_the_earlier_results(classify, monkeypatch):
    def fail(*_):
        raise ServingError("No server answers")

    classify(file := slide_at("s.tif", 1))
    table, mine = Path("s-histoline/tiles.csv"), image_at("s-histoline/top/mine.gradcam.png")
    holding(table, table.read_bytes().splitlines()[0])
    before = contents()
    with monkeypatch.context() as patch, pytest.raises(ServingError):
        patch.setattr(classifier, "write_heatmaps", fail)
        classify(file)
    assert before.items() < contents().items()
    classify(file)
    assert (contents().keys(), len(read_csv(table)), mine.exists()) == (before.keys(), 1, True)


@pytest.mark.parametrize("name", [*BY_NAME, "top"])
def test_a_slides_results_replace_no_file_of_the_users(display, name):
    slide, mine = holding("s.tif", b"slide"), holding(f"out/{name}", MANIFEST)
    with pytest.raises(InputError, match=name), slide_folder(slide, Path("out")):
        pass
    assert contents("out") == {mine: MANIFEST}


def test_two_slides_at_once_get_two_folders(display):
    one, other = holding("s.svs", b"one"), holding("s.ndpi", b"other")
    with slide_folder(one, None) as first, slide_folder(other, None) as second:
        assert (first.name, second.name) == ("s-histoline", "s-histoline-2")
    assert sorted(os.listdir()) == ["s.ndpi", "s.svs"]


def test_a_draft_is_not_blamed_for_another_files_fault(tmp_path):
    output = Output("--bach", tmp_path / "out.csv", SUBMISSION)
    with pytest.raises(FileNotFoundError, match="input"), output.draft() as draft:
        draft.write_bytes((tmp_path / "input").read_bytes())
    assert list(tmp_path.iterdir()) == []


def test_a_full_disk_under_a_draft_is_the_users_to_mend(tmp_path):
    output = Output("--embeddings", tmp_path / "out.h5", EMBEDDINGS)
    with pytest.raises(InputError, match=r"out\.h5: No space left"), output.draft() as draft:
        draft.symlink_to("/dev/full")
        with vector_file(draft, "model", 1) as vectors:
            vectors.add(np.ones(100_000, "f"))
