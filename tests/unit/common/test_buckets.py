"""The requests to a bucket, on SeaweedFS and on the GCS emulator."""

import multiprocessing
import os
import time

import pytest

from bucket_servers import behind_proxy
from histoline.common import buckets
from histoline.common.bucket_faults import (
    NoSuchObjectError,
    ObjectExistsError,
    RefusedError,
)
from histoline.common.errors import BucketError, InputError
from histoline.common.parallel import map_in_threads

ODD_KEYS = ["a b+c.png", "50%25.png", "[x]*.png", "{0}.png", "why?.png", "no#1.png", "é/ü.png"]


def test_odd_keys_are_taken_as_they_are(bucket, proxy):
    for key in ODD_KEYS:
        buckets.write(f"{bucket}/d [1]/{key}", key.encode())
    buckets.write(f"{bucket}/d [1]-not/x", b"x")
    proxy.requests.clear()
    listed = buckets.list_objects(f"{bucket}/d [1]")
    assert {each.url: buckets.read_stored(each) for each in listed} == {
        f"{bucket}/d [1]/{key}": key.encode() for key in ODD_KEYS
    }
    assert len(proxy.requests) == 1 + len(ODD_KEYS)
    assert [buckets.describe(each.url) for each in listed] == listed
    assert buckets.list_level(f"{bucket}/d [1]").folders == [f"{bucket}/d [1]/é"]
    for each in listed * 2:
        buckets.delete(each.url)
    assert buckets.list_objects(f"{bucket}/d [1]") == []


def test_what_is_missing_is_named(bucket):
    assert buckets.describe(f"{bucket}/gone") is None
    with pytest.raises(NoSuchObjectError, match=f"^{bucket}/gone does not exist$"):
        buckets.read(f"{bucket}/gone")
    with pytest.raises(BucketError, match=r"there is no bucket named bucket-\d+-gone$"):
        buckets.list_objects(f"{bucket}-gone/data")


@pytest.mark.parametrize("url", ["hdfs://host/data", "s3:///data", "https://127.0.0.1/a.png"])
def test_other_urls_are_refused(url):
    with pytest.raises(InputError, match="must begin with s3://BUCKET or gs://BUCKET"):
        buckets.list_objects(url)


def test_a_changed_object_is_noticed(bucket):
    buckets.write(f"{bucket}/a", b"one")
    (stored,) = buckets.list_objects(bucket)
    buckets.write(f"{bucket}/a", b"two")
    with pytest.raises(BucketError, match="was changed or removed"):
        buckets.read_stored(stored)


def test_a_large_object_comes_in_parts_or_not_at_all(bucket, proxy, tmp_path, monkeypatch):
    monkeypatch.setattr(buckets, "PART_BYTES", 1000)
    (tmp_path / "a").write_bytes(content := os.urandom(4500))
    buckets.upload(tmp_path / "a", f"{bucket}/a")
    (stored,) = buckets.list_objects(bucket)
    buckets.download(stored, tmp_path / "copy" / "a")
    assert (tmp_path / "copy" / "a").read_bytes() == content
    buckets.write(stored.url, content[::-1])
    with pytest.raises(BucketError, match="was changed or removed"):
        buckets.download(stored, tmp_path / "copy" / "b")
    assert os.listdir(tmp_path / "copy") == ["a"]


@pytest.mark.slow
def test_a_write_may_refuse_to_replace(bucket):
    if bucket.startswith("gs"):
        pytest.skip("the emulator ignores conditions")
    buckets.write(f"{bucket}/a", b"one", replace=False)
    with pytest.raises(ObjectExistsError):
        buckets.write(f"{bucket}/a", b"two", replace=False)


@pytest.mark.slow
def test_a_long_listing_comes_in_pages(bucket, proxy):
    urls = [f"{bucket}/data/{number:04}" for number in range(1010)]
    list(map_in_threads(lambda url: buckets.write(url, b"x"), urls, 4))
    proxy.requests.clear()
    proxy.faults.extend([None, 503])
    assert [each.url for each in buckets.list_objects(f"{bucket}/data")] == urls
    assert len(proxy.requests) == 3


@pytest.mark.slow
@pytest.mark.parametrize("fault", [500, 503, 429, "reset", "cut"])
def test_a_passing_fault_is_retried(bucket, proxy, fault):
    buckets.write(f"{bucket}/a", b"content")
    proxy.faults.extend([fault, fault])
    (stored,) = buckets.list_objects(bucket)
    proxy.faults.extend([fault, fault])
    assert buckets.read_stored(stored) == b"content"
    assert not proxy.faults


@pytest.mark.slow
@pytest.mark.parametrize("fault", [503, "cut", "hang", "stop"])
def test_a_lasting_fault_ends_in_bounded_time(bucket, bucket_server, impatient, fault):
    buckets.write(f"{bucket}/a", b"content")
    with behind_proxy(bucket_server) as proxy:
        proxy.decide = lambda *_: fault
        if fault == "stop":
            proxy.stop()
        for call in buckets.read, buckets.list_objects:
            start = time.monotonic()
            with pytest.raises(BucketError, match="the server is down, or has stopped answering"):
                call(f"{bucket}/a")
            assert time.monotonic() - start < 15


@pytest.mark.parametrize("status", [401, 403])
def test_a_refusal_is_not_retried(bucket, proxy, status):
    proxy.requests.clear()
    proxy.decide = lambda *_: status
    with pytest.raises(RefusedError, match=r"access was refused.*Check"):
        buckets.describe(f"{bucket}/a")
    assert len(proxy.requests) == 1


@pytest.mark.slow
@pytest.mark.parametrize("secret", ["wrong-secret", None])
def test_wrong_credentials_are_refused_and_not_shown(bucket, monkeypatch, secret):
    if bucket.startswith("gs"):
        pytest.skip("the emulator checks no credentials")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", secret or "")
    if not secret:
        monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(RefusedError, match="AWS_ACCESS_KEY_ID") as raised:
        buckets.list_objects(bucket)
    assert "wrong-secret" not in str(raised.value)


@pytest.mark.slow
def test_a_forked_process_opens_its_own_client(bucket):
    buckets.write(f"{bucket}/a", b"content")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(buckets.read, [f"{bucket}/a"]).get(60) == b"content"
