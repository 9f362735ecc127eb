"""Images, manifests and side tables in buckets, on SeaweedFS and on the GCS emulator."""

import os
import pickle
import shutil
import time
from collections import Counter

import pytest

from bucket_servers import copy_to
from histoline.common import buckets
from histoline.common.errors import BucketError, InputError
from histoline.common.parallel import map_in_threads
from histoline.datasets import pinning
from histoline.datasets.ingestion import content_digest, take_inventory
from histoline.datasets.inspection import encoded_for_model, inspect_all, inspect_image
from histoline.datasets.ledger import Ledger
from histoline.datasets.slides.rereading import read_again
from histoline.datasets.sources import survey_images
from histoline.settings.data import SourceSettings, SplitSettings
from support import encode, facts, listed, noise

NAMES = ["1 [x]*.png", "2 50%25.tif", "3 no#1?.png", "4 é+{0}.png"]
PATHS = [f"{label}/{name}" for label in "ab" for name in NAMES]


@pytest.fixture
def folder(tmp_path):
    for seed, path in enumerate([*PATHS, "b/._2.tif", "__MACOSX/b/2.png"]):
        (tmp_path / "data" / path).parent.mkdir(parents=True, exist_ok=True)
        noise(seed).save(tmp_path / "data" / path)
    return tmp_path / "data"


@pytest.fixture
def url(folder, bucket, proxy):
    url = copy_to(folder, f"{bucket}/my data")
    proxy.requests.clear()
    return url


def put_table(url, *lines):
    buckets.write(url, "\n".join(lines).encode())
    return url


def ingest(data, cache=None):
    """What a run does with its data. Returns its key in TFX's cache, the images and their bytes."""
    for _ in range(3):
        survey = survey_images(str(data), SourceSettings(), cache=cache)
    results = inspect_all(pickle.loads(pickle.dumps(survey.images)))
    images = take_inventory(results, Ledger(settings=SplitSettings()), survey).images
    return content_digest(survey, "", cache), images, list(map(encoded_for_model, images))


def test_a_folder_reads_as_the_local_one_with_one_request_for_an_image(
    url, folder, proxy, tmp_path
):
    key, images, contents = ingest(f"{url}/", tmp_path / "cache")
    _, local, local_contents = ingest(folder)
    fields = "path", "label", "split", "digest"
    assert (facts(images, *fields), contents) == (facts(local, *fields), local_contents)
    # A TIFF's header is read too, to tell it from a slide.
    assert proxy.reads() == {f"my data/{path}": 1 + path.endswith(".tif") for path in PATHS}

    assert ingest(url, tmp_path / "cache")[0] == key
    assert list(map(read_again, images)) == [(folder / each.path).read_bytes() for each in images]
    assert proxy.reads() == {}

    for path in "a/new.png", PATHS[0]:
        buckets.write(f"{url}/{path}", encode(noise(len(path) + 100)))
    proxy.requests.clear()
    assert ingest(url, tmp_path / "cache")[0] != key
    assert proxy.reads() == {"my data/a/new.png": 1, f"my data/{PATHS[0]}": 1}
    assert len(list((tmp_path / "cache").glob("??/*"))) == len(PATHS) + 1


def test_a_manifest_needs_no_request_to_know_its_images(url, proxy, tmp_path):
    rows = [f"../{path},{path[0]}" for path in PATHS[1:]] + [f"{url}/{PATHS[0]},a"]
    manifest = put_table(f"{url}/lists/all.csv", "path,label", *rows)
    key, images, _ = ingest(manifest, tmp_path / "cache")
    assert {each.location for each in images} == {f"{url}/{path}" for path in PATHS}
    proxy.requests.clear()
    assert ingest(manifest, tmp_path / "cache")[0] == key
    assert len(proxy.requests) == 6
    assert proxy.reads() == {"my data/lists/all.csv": 3}


def test_a_row_s_path_is_read_as_in_a_folder(url, folder):
    rows = f"{url}/a//{NAMES[0]},a", f"{folder}/b/{NAMES[0]},b", f"../../my data/{PATHS[2]},a"
    images = listed(put_table(f"{url}/list.csv", "path,label", *rows))
    assert [each.image.width for each in inspect_all(images)] == [48] * 3


@pytest.mark.slow
@pytest.mark.parametrize("name", ["{}.png", "{}"])
def test_rows_may_give_bare_names(url, name):
    for number in range(2):
        buckets.write(f"{url}/b/n{number}.png", encode(noise(number)))
    rows = name.format("n0") + ",a", name.format("n1") + ",b"
    found = listed(put_table(f"{url}/list.csv", "path,label", *rows))
    assert [each.location for each in found] == [f"{url}/b/n0.png", f"{url}/b/n1.png"]


@pytest.mark.slow
def test_a_few_rows_do_not_list_a_full_bucket(bucket, proxy, tmp_path):
    keys = [
        f"{'ab'[number % 2]}{'-x' * (number % 3 == 0)}/{number:04}.png" for number in range(2100)
    ]
    list(map_in_threads(lambda key: buckets.write(f"{bucket}/{key}", b"x"), keys, 4))
    for wanted, most in ([min(keys), max(keys)], 2), (keys, 7):
        rows = [f"{bucket}/{key},{key[0]}" for key in wanted]
        (tmp_path / "list.csv").write_text("\n".join(["path,label", *rows]))
        proxy.requests.clear()
        assert len(listed(tmp_path / "list.csv")) == len(wanted)
        assert len(proxy.requests) <= most
        assert proxy.reads() == {}
    assert len(listed(bucket, folders="label")) == len(keys)


@pytest.mark.slow
def test_a_manifest_works_without_the_right_to_list(url, proxy):
    manifest = put_table(f"{url}/list.csv", "path,label", f"{PATHS[0]},a", f"{PATHS[4]},b")
    proxy.decide = lambda _, path: 403 if "prefix=" in path else None
    assert [each.image.width for each in inspect_all(listed(manifest))] == [48, 48]


@pytest.mark.slow
def test_the_markers_of_folders_are_no_files(url, bucket):
    for marker in "a/", "empty/":
        buckets.write(f"{url}/{marker}", b"")
    if bucket.startswith("gs"):
        buckets.write(f"{url}/b", b"")
        buckets.write(f"{url}/a//5.png", b"")
        with pytest.raises(InputError, match=r"two slashes together.*\n.*a//5.png"):
            listed(url)
        buckets.delete(f"{url}/a//5.png")
    assert [each.path for each in listed(url)] == PATHS


def test_what_is_missing_is_never_skipped(url, bucket):
    manifest = put_table(f"{url}/list.csv", "path,label", f"{PATHS[0]},a", "b/gone.png,b")
    with pytest.raises(BucketError, match=rf"do not exist.*\n  {url}/b/gone.png \(row 3\)$"):
        listed(manifest, skip_unreadable=True)
    for data, cause in {
        f"{url}/gone": "gone does not exist",
        f"{url}/gone.csv": "gone.csv: there is no such object",
        f"{url}/{PATHS[0]}": "is not a folder",
        f"{bucket}-gone/data": "there is no bucket named",
    }.items():
        with pytest.raises(InputError, match=cause):
            listed(data)


def test_a_change_after_the_listing_is_not_taken_for_damage(url):
    first, second, *_ = listed(url)
    buckets.write(first.location, b"not an image")
    buckets.delete(second.location)
    for each in first, second:
        with pytest.raises(BucketError, match="was changed or removed"):
            inspect_image(each)
    assert "not a readable" in inspect_image(listed(url)[0]).reason


@pytest.mark.parametrize("refused", [r"notes/patients.csv", ".tif", "masks/"])
def test_a_refusal_is_not_taken_for_a_file_of_no_interest(url, proxy, refused):
    for path in "notes/patients.csv", "masks/x.png":
        buckets.write(f"{url}/{path}", encode(noise()))
    proxy.decide = lambda _, path: 403 if refused in path else None
    with pytest.raises(BucketError, match="access was refused"):
        listed(url, skip_unreadable=True)


@pytest.mark.slow
def test_a_side_table_is_heeded(url):
    rows = [f"{path},p{number % 3}" for number, path in enumerate(PATHS)]
    put_table(f"{url}/notes/patients.csv", "path,patient", *rows)
    with pytest.raises(InputError, match=r"notes/patients\.csv gives patients"):
        listed(url)


@pytest.mark.slow
def test_a_server_that_stops_half_way_ends_the_work_soon(url, proxy, impatient):
    images = listed(url) * 100
    proxy.decide = lambda *_: proxy.stop() if len(proxy.requests) > 50 else None
    start = time.monotonic()
    with pytest.raises(BucketError, match="the server is down"):
        inspect_all(images)
    assert time.monotonic() - start < 15


@pytest.mark.slow
def test_latency_is_hidden(url, proxy):
    images, proxy.latency = listed(url) * 4, 2
    start = time.monotonic()
    inspect_all(images)
    assert time.monotonic() - start < 4 * proxy.latency


@pytest.mark.slow
def test_the_cache_keeps_to_its_share_of_the_disk_and_mends_itself(
    url, proxy, tmp_path, monkeypatch
):
    share = 20_000 / shutil.disk_usage(tmp_path).free
    with monkeypatch.context() as patch:
        patch.setattr(pinning, "SHARE_OF_FREE_DISK", share)
        contents = ingest(url, tmp_path / "cache")[2]
    copies = list((tmp_path / "cache").glob("??/*"))
    assert len(copies) == 3
    proxy.requests.clear()
    os.truncate(copies[0], 1000)
    assert ingest(url, tmp_path / "cache")[2] == contents
    assert Counter(proxy.reads().values()) == {1: len(PATHS) - 2}


def test_a_bad_url_is_refused_without_its_secrets(bucket):
    for data in "nope://b/a.csv?signature=secret", bucket.replace("//", "//key:secret/x@"):
        with pytest.raises(InputError, match=r"a URL (must begin with|takes a bucket)") as raised:
            listed(data)
        assert "secret" not in str(raised.value)
