"""Data behind a URL, through a Beam file system that this test registers, as Beam does gs://."""

import pytest
from apache_beam.io.localfilesystem import LocalFileSystem

from histoline.common.errors import InputError
from histoline.datasets.inspection import encoded_for_model, inspect_image
from histoline.datasets.storage import version_of
from support import facts, listed, noise

SCHEME = "shelf://bucket"


class Shelf(LocalFileSystem):
    @classmethod
    def scheme(cls):
        return "shelf"

    def _list(self, prefix):
        for file in super()._list(prefix.removeprefix(SCHEME)):
            file.path = SCHEME + file.path
            yield file

    def has_dirs(self):
        return False

    def _url_dirname(self, url):
        return url.rpartition("/")[0]

    def open(self, path, *arguments, **options):
        return super().open(path.removeprefix(SCHEME), *arguments, **options)

    def size(self, path):
        return super().size(path.removeprefix(SCHEME))

    def exists(self, path):
        return super().exists(path.removeprefix(SCHEME))

    def checksum(self, path):
        return super().checksum(path.removeprefix(SCHEME))


@pytest.fixture
def bucket(tmp_path):
    for seed, path in enumerate(["a/1 [x]*.png", "b/2.tif", "b/._2.tif"]):
        (tmp_path / "data" / path).parent.mkdir(parents=True, exist_ok=True)
        noise(seed).save(tmp_path / "data" / path)
    return tmp_path / "data"


def test_a_folder_behind_a_url_reads_as_the_local_one(bucket):
    remote, local = listed(f"{SCHEME}{bucket}/"), listed(bucket)
    assert facts(remote, "path", "label") == [("a/1 [x]*.png", "a"), ("b/2.tif", "b")]
    for there, here in zip(remote, local, strict=True):
        assert there.location.startswith(SCHEME)
        assert version_of(there.location)
        encoded = [encoded_for_model(inspect_image(each).image) for each in (there, here)]
        assert encoded[0] == encoded[1]


def test_a_manifest_behind_a_url(bucket):
    (bucket / "a" / "list.csv").write_text("path,label\n../b/2.tif,b\ngone.png,a\n")
    found, gone = map(inspect_image, listed(f"{SCHEME}{bucket}/a/list.csv"))
    assert (found.image.location, found.image.width) == (f"{SCHEME}{bucket}/b/2.tif", 48)
    assert str(gone).startswith("gone.png: ")
    assert str(gone).endswith("(row 3)")


def test_an_unknown_scheme():
    with pytest.raises(InputError, match="no file system for nope://"):
        listed("nope://bucket/data")
