"""Whole slides and their outlines in buckets."""

import re

import numpy as np
import pytest
import tifffile
from slide_cohorts import inventory_of, settings_of, slide, tiled

from bucket_servers import copy_to
from dask_servers import Cluster
from histoline.common import bucket_cache, bucket_reader, buckets
from histoline.common.errors import BucketError, InputError
from histoline.common.spreading.on_dask import OnDask
from histoline.datasets.ingestion import content_digest, take_inventory
from histoline.datasets.inspection import inspect_all
from histoline.datasets.ledger import Ledger
from histoline.datasets.slides.rereading import read_again
from histoline.datasets.slides.tiling import cut_slides
from histoline.datasets.sources import survey_images
from histoline.imaging import bucket_slides
from histoline.imaging.bucket_slides import PREFIX
from histoline.imaging.slides import Slide
from histoline.settings.data import SplitSettings
from made_scans import write_dicom, write_mirax
from support import facts


@pytest.fixture
def folder(tmp_path):
    """Named .svs, so that no header need be read to know them for slides."""
    for name in "abcd":
        slide(tmp_path / "data" / f"{name} 1#.svs").outline()
    return tmp_path / "data"


@pytest.fixture
def url(folder, bucket, proxy):
    url = copy_to(folder, f"{bucket}/slides")
    proxy.requests.clear()
    return url


def cut(url, workspace, **given):
    """As in a new process."""
    bucket_cache._NOTES.clear()
    workspace.mkdir(exist_ok=True)
    settings = settings_of(**given)
    survey = survey_images(url, settings, cache=workspace / "downloads")
    key = content_digest(survey, "", workspace / "tiles")
    return key, cut_slides(survey, settings, workspace / "tiles")


def test_each_slide_is_fetched_once_and_gives_the_local_tiles(url, folder, proxy, tmp_path):
    out, most = tmp_path / "out", []
    proxy.decide = lambda *_: most.append(len(list(out.glob(f"downloads/{PREFIX}*/"))))
    key, survey = cut(url, out)
    remote = take_inventory(inspect_all(survey.images), Ledger(settings=SplitSettings()), survey)
    local, fields = inventory_of(folder, tmp_path / "local"), ["path", "label", "split", "digests"]
    assert facts(remote.images, *fields) == facts(local.images, *fields)
    assert [s.origin.fingerprint for s in remote.slides] == [
        s.origin.fingerprint for s in local.slides
    ]
    assert proxy.reads() == {f"slides/{file.name}": 1 for file in folder.iterdir()}
    assert max(most) == 1 and not list(out.glob(f"downloads/{PREFIX}*"))

    assert cut(url, out) == (key, survey)
    assert proxy.reads() == {}

    slide(folder / "a 1#.svs")
    buckets.upload(folder / "a 1#.svs", f"{url}/a 1#.svs")
    proxy.requests.clear()
    assert cut(url, out)[0] != key
    assert proxy.reads() == {"slides/a 1#.svs": 1}

    lost = [image.changed(location=str(out / "gone")) for image in remote.images[-3:]]
    assert list(map(read_again, lost)) == list(map(read_again, remote.images[-3:]))
    assert proxy.reads() == {"slides/d 1#.svs": 1 + len(lost)}  # Each asks for its version.


@pytest.mark.slow
def test_a_local_manifest_may_name_slides_and_outlines_by_url(url, folder, tmp_path):
    rows = f"{url}/a 1#.svs,a 1#.geojson", f"b 1#.svs,{url}/b 1#.geojson"
    (folder / "list.csv").write_text("\n".join(["path,annotations", *rows]))
    assert len(cut(str(folder / "list.csv"), tmp_path / "out")[1].images) == 8
    buckets.delete(f"{url}/a 1#.svs")
    with pytest.raises(BucketError, match=r"do not exist.*\n.*a 1#.svs \(row 2\)"):
        cut(str(folder / "list.csv"), tmp_path / "out", skip_unreadable=True)


@pytest.mark.slow
def test_a_tiff_is_known_for_a_slide_by_parts_of_it(bucket, proxy, tmp_path, monkeypatch):
    monkeypatch.setattr(bucket_reader, "WHOLE_UP_TO_BYTES", 0)
    monkeypatch.setattr(bucket_reader, "BLOCK_BYTES", 4096)
    slide(tmp_path / "data" / "a.tif").outline()
    url = copy_to(tmp_path / "data", bucket)
    proxy.requests.clear()
    proxy.faults.extend([None, None, 403])  # tifffile would pass over a page that it cannot read.
    with pytest.raises(BucketError, match="access was refused"):
        cut(url, tmp_path / "out")
    assert len(cut(url, tmp_path / "out")[1].images) == 4
    proxy.requests.clear()
    cut(url, tmp_path / "out")
    assert proxy.reads() == {}


@pytest.mark.slow
def test_damage_may_be_skipped_but_an_outage_may_not(url, proxy, tmp_path, impatient):
    buckets.write(f"{url}/a 1#.svs", b"II*\0")
    with pytest.raises(InputError, match=re.escape(f"{url}/a 1#.svs is damaged")):
        cut(url, tmp_path / "out")
    (left_out,) = cut(url, tmp_path / "out", skip_unreadable=True)[1].left_out
    assert left_out.path == "a 1#.svs"
    proxy.decide = lambda _, path: "cut" if "b 1#.svs" in path else None
    with pytest.raises(BucketError, match="the server is down"):
        cut(url, tmp_path / "other", skip_unreadable=True)
    assert not list(tmp_path.glob(f"*/downloads/{PREFIX}*"))


@pytest.mark.slow
def test_a_missing_resolution_is_found_at_the_first_slide(bucket, proxy, tmp_path):
    for name in "ab":
        slide(tmp_path / "data" / f"{name}.svs", stated=lambda step: 350 * step).outline()
    url = copy_to(tmp_path / "data", bucket)
    proxy.requests.clear()
    with pytest.raises(InputError, match=r"a\.svs: it does not say its resolution"):
        cut(url, tmp_path / "out")
    assert "b.svs" not in proxy.reads()


@pytest.mark.slow
def test_the_copy_of_a_killed_run_is_cleared(url, tmp_path):
    (left := tmp_path / "out" / "downloads" / f"{PREFIX}{'0' * 32}").mkdir(parents=True)
    cut(url, tmp_path / "out")
    assert not left.exists()


@pytest.mark.slow
def test_a_copy_that_is_taken_away_is_no_damaged_slide(url, tmp_path, monkeypatch):
    def without_its_file(file):
        file.unlink()
        return Slide(file)

    monkeypatch.setattr(bucket_slides, "Slide", without_its_file)
    with pytest.raises(BucketError, match="was removed while it was in use"):
        cut(url, tmp_path / "out", skip_unreadable=True)


@pytest.mark.slow
def test_dask_s_workers_fetch_each_slide_once(url, folder, proxy, tmp_path):
    with Cluster(tmp_path / "dask") as cluster:
        cluster.start_scheduler(), cluster.start_worker(), cluster.start_worker()
        survey = survey_images(url, settings_of(), cache=tmp_path / "downloads")
        spread = OnDask(cluster.address, tmp_path)
        assert len(cut_slides(survey, settings_of(), tmp_path / "tiles", spread).images) == 16
    assert proxy.reads() == {f"slides/{file.name}": 1 for file in folder.iterdir()}


@pytest.mark.slow
def test_mrxs_comes_with_its_folder_and_dicom_is_refused(bucket, tmp_path):
    made = slide(tmp_path / "a.tif")
    pixels = np.asarray(tifffile.imread(made.file))
    file = write_mirax(tmp_path / "data" / "a.mrxs", pixels)
    made.outline().rename(file.with_suffix(".geojson"))
    url = copy_to(file.parent, f"{bucket}/mrxs")
    remote, local = tiled(url, tmp_path / "out"), tiled(file.parent, tmp_path / "local")
    assert [(t.path, t.label, t.tile.digest) for t in remote.images] == [
        (t.path, t.label, t.tile.digest) for t in local.images
    ]
    assert len(remote.images) == 4

    write_dicom(tmp_path / "series" / "a", pixels)
    with pytest.raises(InputError, match="a DICOM slide cannot be read from a bucket"):
        tiled(copy_to(tmp_path / "series", f"{bucket}/dicom"), tmp_path / "out")
