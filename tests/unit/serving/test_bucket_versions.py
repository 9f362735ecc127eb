"""A folder of versions in SeaweedFS and in the GCS emulator."""

import itertools
import os
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from histoline.common import buckets
from histoline.common.errors import BucketError, InputError
from histoline.model.export.info import GRAPH_FILE
from histoline.serving.bucket import copies, lease
from histoline.serving.places import info_of, on_disk, place_of
from histoline.serving.pushing import push, rival_of, withdrawn_from
from histoline.serving.rollback import roll_back
from histoline.serving.versions import (
    changing,
    find_saved_model,
    list_versions,
    passed_over,
    served_version,
)
from histoline.settings.config import load_config
from made_versions import made_export, publish
from support import ROOT, histoline, wait_until

FILES = 6  # In a pushed version.


@pytest.fixture
def base(bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("histoline.serving.bucket.change.NOTICE_SECONDS", 0)
    monkeypatch.setattr("histoline.common.bucket_faults.PATIENCE_SECONDS", 0.3)
    monkeypatch.setattr("histoline.common.bucket_stores.GCS_CALL_SECONDS", 3)
    return place_of(bucket) / "models" / "histoline"


@pytest.fixture
def export(tmp_path):
    return lambda name: made_export(tmp_path, name)


def announced(base):
    return re.search(r"versions: (\d+)", (base / "models.config").read_bytes().decode())[1]


def besides_versions(base):
    return [path for path in base.objects() if not path[0].isdigit()]


def is_copying_graph(method, path):
    """Into a numbered folder."""
    is_copy = method == "PUT" or "rewriteTo" in path
    return is_copy and bool(re.search(rf"histoline/\d+/{GRAPH_FILE}", path))


def test_a_push_a_rollback_and_its_undoing(base, export):
    first, _ = push(export("a"), base, {}, None, None)
    second, _ = push(export("b"), base, {}, first.name, None)
    assert push(export("b"), base, {}, None, None) == (second, False)
    assert (announced(base), besides_versions(base)) == (second.name, ["models.config"])
    assert roll_back(base) == (first, [second])
    assert (announced(base), list_versions(base)) == (first.name, [first])
    assert withdrawn_from(export("b"), base) == second.name
    roll_back(base, to=int(second.name))
    assert (announced(base), besides_versions(base)) == (second.name, ["models.config"])
    fetched = find_saved_model(str(base.parent))
    assert fetched.name == second.name
    assert (fetched / GRAPH_FILE).read_bytes() == (export("b") / GRAPH_FILE).read_bytes()


@pytest.mark.parametrize(
    ("root", "problem"),
    [
        ("gs://", "give a folder"),
        ("s3://b/../c", "give a folder"),
        *[(f"s3://k:{s}@b", "credent") for s in ("secret", "a/secret")],
    ],
)
def test_a_bad_root_is_refused(root, problem):
    with pytest.raises(InputError, match=problem) as caught:
        load_config(overrides=[f"serving.root={root}"])
    assert "secret" not in str(caught.value)


@pytest.mark.slow
def test_a_poller_never_finds_a_version_that_loads_before_it_is_whole(base, export, proxy):
    first, seen, done = publish(export("a"), base), [], threading.Event()

    def poll():
        while not done.is_set():
            named, paths = announced(base), list(base.objects())
            newest = max(path.split("/")[0] for path in paths if path[0].isdigit())
            own = [path for path in paths if path.startswith(newest)]
            assert sum(path.startswith(named) for path in paths) == FILES
            assert len(own) == FILES or f"{newest}/{GRAPH_FILE}" not in own
            assert passed_over(base) == []
            seen.append((served_version(base), len(own)))

    proxy.decide = lambda method, _: time.sleep(0.25 * (method in ("PUT", "POST")))
    with ThreadPoolExecutor() as threads:
        polling = threads.submit(poll)
        try:
            second = publish(export("b"), base)
            wait_until(lambda: polling.done() or seen[-1][0] == second)
        finally:
            done.set()
        polling.result()
    assert [version for version, _ in itertools.groupby(v for v, _ in seen)] == [first, second]
    assert any(count < FILES for _, count in seen), "the poller never met the push"


@pytest.mark.slow
def test_pushes_at_once_neither_mix_nor_lose_a_version(base, export, monkeypatch):
    monkeypatch.setattr(lease, "RENEWALS", 200)
    first = publish(export("a"), base)
    with ThreadPoolExecutor(4) as threads:
        gated = [threads.submit(push, export(n), base, {}, first.name, None) for n in "bcd"]
        assert sorted("Nothing was pushed" in str(each.exception()) for each in gated) == [0, 1, 1]
        pushed = list(threads.map(lambda name: publish(export(name), base), "efgh"))
    assert [info_of(on_disk(each)).model_id for each in pushed] == list("efgh")
    assert (len(list_versions(base)), besides_versions(base)) == (6, ["models.config"])


@pytest.mark.slow
@pytest.mark.parametrize("moment", ["upload", "copy"])
def test_a_killed_push_leaves_the_served_version_and_is_cleared_away(
    base, export, proxy, monkeypatch, moment
):
    first, reached = publish(export("a"), base), threading.Event()

    def decide(method, path):
        if moment == "copy":
            is_due = is_copying_graph(method, path)
        else:
            is_due = method != "GET" and any(".staging" in each for each in base.objects())
        return (reached.set() or "hang") if is_due else None

    proxy.decide = decide
    pushing = (
        "import pathlib, sys; from histoline.serving import places\n"
        "from made_versions import publish\n"
        "publish(pathlib.Path(sys.argv[1]), places.place_of(sys.argv[2]))"
    )
    command = [sys.executable, "-c", pushing, export("b"), str(base)]
    with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(ROOT / "tests")}) as process:
        reached.wait(120)
        process.kill()
    proxy.decide = lambda *_: None
    assert len(base.objects()) > FILES + 2
    assert (list_versions(base), announced(base)) == ([first], first.name)
    monkeypatch.setattr(lease, "LEASE_SECONDS", 6)
    second, _ = push(export("c"), base, {}, first.name, None)
    assert (list_versions(base), len(base.objects())) == ([first, second], 2 * FILES + 1)


@pytest.mark.slow
def test_a_holder_that_cannot_renew_its_lock_writes_no_more(base, export, proxy, monkeypatch):
    first = publish(export("a"), base)
    monkeypatch.setattr(lease, "LEASE_SECONDS", 3)
    with pytest.raises(BucketError, match="could not be renewed"), changing(base) as change:
        time.sleep(3)
        change.remove(base / "absent")  # Longer than the lease, but it was renewed.
        proxy.decide = lambda method, _: 403 if method in ("PUT", "POST") else None
        time.sleep(2.5)
        change.remove(first)
    assert "absent" in str(proxy.requests)
    assert served_version(base) == first


@pytest.mark.slow
def test_a_refused_copy_is_undone_at_once(base, export, proxy):
    first = publish(export("a"), base)
    proxy.decide = lambda method, path: 403 if is_copying_graph(method, path) else None
    with pytest.raises(BucketError, match="refused"):
        publish(export("b"), base)
    assert (list_versions(base), len(base.objects())) == ([first], FILES + 1)


@pytest.mark.slow
def test_the_config_names_the_served_version_after_a_change_that_meets_a_refusal(
    base, export, proxy
):
    publish(export("a"), base)
    proxy.decide = lambda method, path: 403 if ".withdrawn" in path and method != "GET" else None
    second = publish(export("b"), base)
    with pytest.raises(BucketError, match="refused"):
        roll_back(base)
    assert (announced(base), served_version(base)) == (second.name, second)


@pytest.mark.slow
@pytest.mark.parametrize("failing", ["", GRAPH_FILE, "histoline.json"])
@pytest.mark.parametrize("fault", [403, 404, 503, "cut"])
def test_an_outage_is_never_taken_for_no_version(
    base, export, proxy, tmp_path, monkeypatch, failing, fault
):
    publish(export("a"), base)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "empty"))
    proxy.decide = lambda _, path: fault if failing in path else None
    with pytest.raises(BucketError):
        rival_of(export("b"), base)
    proxy.decide = lambda *_: None
    assert info_of(rival_of(export("b"), base)).model_id == "a"


@pytest.mark.slow
def test_a_missing_bucket_and_an_unwritable_cache_are_errors(base, export, bucket, monkeypatch):
    with pytest.raises(BucketError, match="no bucket"):
        served_version(place_of(f"{bucket}-typo/histoline"))
    publish(export("a"), base)
    monkeypatch.setenv("XDG_CACHE_HOME", str(export("a") / GRAPH_FILE))
    with pytest.raises(BucketError, match="XDG_CACHE_HOME"):
        served_version(base)


@pytest.mark.slow
def test_damage_in_the_bucket_counts_and_damage_to_a_copy_does_not(base, export):
    first, second = publish(export("a"), base), publish(export("b"), base)
    (on_disk(second) / GRAPH_FILE).write_bytes(b"spoilt")
    assert (on_disk(second) / GRAPH_FILE).read_bytes() == (export("b") / GRAPH_FILE).read_bytes()
    buckets.write((second / GRAPH_FILE).url, b"spoilt")
    assert served_version(base) == first
    assert passed_over(base) == [f"{second} is damaged: its graph does not match its checksum"]


@pytest.mark.slow
def test_copies_are_few_and_fetched_once(base, export, proxy, tmp_path, monkeypatch):
    monkeypatch.setattr(copies, "LOADING_SECONDS", 0)
    used = on_disk(first := publish(export("a"), base))
    for name in "bcdefg":
        publish(export(name), base)
    assert len(list((tmp_path / "cache").rglob(GRAPH_FILE))) == copies.KEPT_COPIES + 1
    proxy.requests.clear()
    assert (on_disk(first), served_version(base)) == (used, list_versions(base)[-1])
    assert len(proxy.requests) == 4  # Listings.


@pytest.mark.slow
def test_files_that_histoline_did_not_write_stay(base, export):
    theirs = {"models.config": b"mine", "2024/notes.txt": b"mine too"}
    for path, content in theirs.items():
        buckets.write((base / path).url, content)
    publish(export("a"), base)
    assert histoline("prune", base, "--keep", 1).returncode == 0
    assert {path: (base / path).read_bytes() for path in theirs} == theirs


@pytest.mark.slow
def test_pruning_first_mends_a_config_that_a_killed_push_left_behind(base, export, proxy):
    first = publish(export("a"), base)
    stale = (base / "models.config").read_bytes()
    publish(export("b"), base)
    buckets.write((base / "models.config").url, stale)
    named = []
    proxy.decide = lambda method, _: named.append(announced(base)) if method == "DELETE" else None
    assert histoline("prune", base, "--keep", 1).returncode == 0
    assert (len(list_versions(base)), first.name in named) == (1, False)


@pytest.mark.slow
def test_the_commands(base, export):
    a, b, c, d = (publish(export(name), base) for name in "abcd")
    roll_back(base, to=int(a.name))
    e = publish(export("e"), base)
    f = publish(export("f"), base)
    assert f"Withdrawn: {f.name}" in histoline("rollback", base.parent).stdout
    before = base.objects()
    dry = histoline("prune", base.parent, "--keep", 1, "--dry-run")
    assert f"Would remove version {a.name}" in dry.stdout
    assert base.objects() == before
    pruned = histoline("prune", base, "--keep", 1, "--keep-version", c.name)
    assert f"Still served from {base}: version {e.name}" in pruned.stdout
    assert [line.split()[:3] for line in histoline("versions", base).stdout.splitlines()] == [
        [f.name, "withdrawn", "model"],
        [e.name, "served", "model"],
        [d.name, "withdrawn", "damaged,"],
        [c.name, "withdrawn", "model"],
        [b.name, "withdrawn", "damaged,"],
    ]
    assert withdrawn_from(export("b"), base) == b.name
    assert f"{base}-typo holds no pushed model" in histoline("versions", f"{base}-typo").stderr
