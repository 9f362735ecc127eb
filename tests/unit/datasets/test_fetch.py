import contextlib
import dataclasses
import hashlib
import io
import random
import shlex
import shutil
import socket
import stat
import subprocess
import sys
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from filelock import FileLock

from histoline.cli.commands.fetch import TERMS_FILE, fetch_set
from histoline.common.display import Display
from histoline.common.errors import InputError
from histoline.datasets import download as downloading
from histoline.datasets import public_sets
from histoline.datasets.download import CHUNK_BYTES, download
from histoline.datasets.public_sets import PUBLIC_SETS, Archive, PublicSet
from histoline.datasets.unpacking import unpacked
from support import listed

BODY = random.Random(0).randbytes(8 * CHUNK_BYTES)
IMAGES = {f"Set/Photos/{label}/{n}.png": BODY[n::16] for n, label in enumerate("aabb")}
KINDS = ["set.zip", "set.tar.gz"]


class Handler(BaseHTTPRequestHandler):
    """Serves `server.body`, with the next of `server.faults` applied to each request."""

    def do_GET(self):
        asked = self.headers["Range"]
        self.server.ranges.append(asked)
        fault = self.server.faults.pop(0) if self.server.faults else {}
        start = fault.get("start", int(asked[6:-1]) if asked else 0)
        whole = fault.get("body", self.server.body)
        status = fault.get("status", 206 if start else 200)
        headers = {"Content-Length": len(whole) - start}
        if status == 206:
            headers["Content-Range"] = f"bytes {start}-{len(whole) - 1}/{len(whole)}"
        self.send_response(status)
        for name, value in (headers | fault.get("headers", {})).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(whole[start:][: fault.get("cut")])
        if fault.get("stall"):
            self.server.finished.wait(30)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def local_and_quick(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(downloading, "PAUSE_SECONDS", (0, 0))


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.body, server.faults, server.ranges = BODY, [], []
        server.finished = threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.finished.set()
        server.shutdown()


def archive_on(server, name="set.zip", algorithm="sha256"):
    checksum = hashlib.new(algorithm, server.body).hexdigest()
    url = f"http://127.0.0.1:{server.server_port}/{name}"
    return Archive(url, len(server.body), algorithm, checksum)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "set.zip"


@pytest.fixture
def part(tmp_path):
    return tmp_path / "set.zip.part"


def packed(name, files):
    buffer = io.BytesIO()
    if name.endswith(".zip"):
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as file:
            for member, content in files.items():
                file.writestr(member, content)
    else:
        with tarfile.open(fileobj=buffer, mode="w:gz") as file:
            for member, content in files.items():
                info = tarfile.TarInfo(member) if isinstance(member, str) else member
                info.size = len(content)
                file.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def files_in(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def leave_free(monkeypatch, free):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))


@pytest.mark.parametrize("algorithm", ["md5", "sha256"])
def test_download_leaves_only_the_verified_file(server, path, algorithm):
    download(archive_on(server, algorithm=algorithm), path)
    assert files_in(path.parent) == {"set.zip": BODY}
    assert server.ranges == [None]


@pytest.mark.parametrize(
    ("fault", "ranges"),
    [
        pytest.param({}, ["bytes=1000-"], id="honoured"),
        pytest.param({"start": 0}, ["bytes=1000-"], id="ignored"),
        pytest.param({"start": 500}, ["bytes=1000-", None], id="misplaced"),
        pytest.param({"status": 416}, ["bytes=1000-", None], id="refused"),
        pytest.param({"status": 503}, ["bytes=1000-"] * 2, id="unavailable"),
        pytest.param({"status": 429}, ["bytes=1000-"] * 2, id="throttled"),
    ],
)
def test_download_resumes_whatever_becomes_of_its_range(server, path, part, fault, ranges):
    part.write_bytes(BODY[:1000])
    server.faults = [fault]
    download(archive_on(server), path)
    assert path.read_bytes() == BODY
    assert server.ranges == ranges


def test_a_complete_part_needs_no_request(server, path, part):
    part.write_bytes(BODY)
    download(archive_on(server), path)
    assert (path.read_bytes(), server.ranges) == (BODY, [])


@pytest.mark.parametrize("headers", [{}, {"Content-Length": None}])
def test_dropped_connections_are_retried_while_they_get_further(server, path, headers):
    server.faults = [{"cut": CHUNK_BYTES, "headers": headers}] * 8
    download(archive_on(server), path)
    assert path.read_bytes() == BODY
    assert server.ranges[1:] == [f"bytes={n * CHUNK_BYTES}-" for n in range(1, 8)]


def test_download_gives_up_without_headway_and_resumes_later(server, path):
    server.faults = [{"cut": CHUNK_BYTES, "start": 0}] * 3
    with pytest.raises(InputError, match="again to resume"):
        download(archive_on(server), path)
    assert files_in(path.parent) == {"set.zip.part": BODY[:CHUNK_BYTES]}
    download(archive_on(server), path)
    assert (path.read_bytes(), server.ranges[-1]) == (BODY, f"bytes={CHUNK_BYTES}-")


def test_a_silent_server_times_out(server, path, monkeypatch):
    monkeypatch.setattr(downloading, "TIMEOUT_SECONDS", 0.1)
    server.faults = [{"cut": 0, "stall": True}] * 3
    with pytest.raises(InputError, match=r"silent for 0\.1 s"):
        download(archive_on(server), path)


def test_a_refused_connection_is_explained(path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        archive = Archive(f"http://127.0.0.1:{deaf.getsockname()[1]}/set.zip", 1, "md5", "")
        with pytest.raises(InputError, match="the connection failed"):
            download(archive, path)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"status": 404}, "404 Not Found"),
        ({"start": 0, "headers": {"Content-Type": "text/html"}}, "a web page"),
        ({"start": 0, "body": b"moved"}, "it has 5 bytes"),
        ({"body": BODY[:2000]}, "it has 2,000 bytes"),
    ],
)
def test_a_wrong_answer_spares_what_was_downloaded(server, path, part, fault, message):
    part.write_bytes(BODY[:1000])
    server.faults = [fault]
    with pytest.raises(InputError, match=message):
        download(archive_on(server), path)
    assert (part.read_bytes(), len(server.ranges)) == (BODY[:1000], 1)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"body": BODY[::-1]}, "sha256 checksum is"),
        ({"body": BODY * 4, "headers": {"Content-Length": None}}, f"has {9 * CHUNK_BYTES:,} bytes"),
    ],
)
def test_a_bad_download_is_removed(server, path, fault, message):
    server.faults = [fault]
    with pytest.raises(InputError, match=message):
        download(archive_on(server), path)
    assert files_in(path.parent) == {}


def test_a_tar_labelled_as_gzip_encoded_stays_compressed(server, path):
    server.body = packed("set.tar.gz", IMAGES)
    server.faults = [{"headers": {"Content-Encoding": "gzip"}}]
    download(archive_on(server), path)
    assert path.read_bytes() == server.body


def test_the_users_own_archive_is_checked_and_kept(server, path):
    path.write_bytes(BODY)
    download(archive_on(server), path)
    path.write_bytes(BODY[::-1])
    with pytest.raises(InputError, match="not the published archive"):
        download(archive_on(server), path)
    assert (path.read_bytes(), server.ranges) == (BODY[::-1], [])


def test_a_download_that_cannot_fit_is_not_started(server, path, monkeypatch):
    leave_free(monkeypatch, 1000)
    with pytest.raises(InputError, match=r"1\.0 kB free"):
        download(archive_on(server), path)
    assert server.ranges == []


def assert_refused(archive, content, message):
    archive.write_bytes(content)
    with (
        pytest.raises(InputError, match=message),
        unpacked(archive, archive.with_name("set"), 10**6),
    ):
        pass
    assert list(archive.parent.iterdir()) == [archive]


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("member", ["../../x", "a/../../../x", "..\\x", "{here}/x", "C:\\x"])
def test_paths_that_lead_outside_are_refused(tmp_path, name, member):
    files = IMAGES | {member.format(here=tmp_path): b"x"}
    assert_refused(tmp_path / name, packed(name, files), r"absolute path|has \.\. in")


@pytest.mark.parametrize(
    "kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.CHRTYPE, tarfile.FIFOTYPE]
)
def test_links_and_devices_in_a_tar_are_refused(tmp_path, kind):
    member = tarfile.TarInfo("special")
    member.type, member.linkname = kind, "plain"
    content = packed("set.tar.gz", {"plain": b"x", member: b""})
    assert_refused(tmp_path / "set.tar.gz", content, "link or a device")


def test_a_link_in_a_zip_is_refused(path):
    member = zipfile.ZipInfo("special")
    member.external_attr = (stat.S_IFLNK | 0o777) << 16
    assert_refused(path, packed("set.zip", {member: b"plain"}), "link or a device")


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize(("count", "size"), [(2, 600_000), (300, 0)])
def test_an_archive_beyond_the_limit_is_refused(tmp_path, name, count, size):
    files = {str(n): bytes(size) for n in range(count)}
    assert_refused(tmp_path / name, packed(name, files), r"more than 1\.0 MB")


@pytest.mark.parametrize("name", KINDS)
def test_an_archive_beyond_the_free_disk_is_refused(tmp_path, name, monkeypatch):
    leave_free(monkeypatch, 1000)
    assert_refused(tmp_path / name, packed(name, IMAGES), r"1\.0 kB free")


@pytest.mark.parametrize("name", KINDS)
def test_a_truncated_archive_leaves_nothing(tmp_path, name):
    assert_refused(tmp_path / name, packed(name, IMAGES)[:50_000], "cannot be unpacked")


def test_files_that_appear_during_unpacking_are_not_replaced(path):
    path.write_bytes(packed("set.zip", IMAGES))
    target = path.with_name("set")
    with pytest.raises(InputError, match="in the way"), unpacked(path, target, 10**6):
        target.write_text("mine")
    assert target.read_text() == "mine"


@pytest.fixture
def offer(server, monkeypatch):
    """Makes `tiny`, on the local server, the only set that can be fetched."""

    def offer(name="set.zip", **changes):
        server.body = packed(name, IMAGES)
        archive = archive_on(server, name)
        tiny = PublicSet("tiny", "Tiny", archive, "CC0", "Nobody, 2020", "Set/Photos", 4)
        monkeypatch.setattr(public_sets, "PUBLIC_SETS", [dataclasses.replace(tiny, **changes)])

    offer()
    return offer


@pytest.fixture
def fetch(offer, capfd):
    def fetch(name, out):
        fetch_set(name, out, Display())
        return capfd.readouterr().out

    return fetch


@pytest.mark.parametrize("name", KINDS)
def test_fetch_ends_with_a_command_that_finds_the_images(offer, fetch, tmp_path, name):
    offer(name)
    out = tmp_path / "my data"
    said = fetch("tiny", out)
    files = files_in(out / "tiny")
    terms = files.pop(TERMS_FILE).decode()
    assert files == IMAGES
    assert "CC0" in terms and "Nobody, 2020" in terms
    assert said.startswith(terms) and "Warning" not in said
    assert (out / "tiny").stat().st_mode == out.stat().st_mode
    words = shlex.split(said.splitlines()[-1])
    assert words[1:3] == ["histoline", "run"]
    assert [image.label for image in listed(Path(words[3]))] == list("aabb")


def test_a_second_fetch_does_nothing(server, fetch, tmp_path):
    first = fetch("tiny", tmp_path)
    (tmp_path / "set.zip").unlink()
    (tmp_path / "tiny/Set/Photos/a/0.png").write_text("edited")
    before = files_in(tmp_path)
    second = fetch("tiny", tmp_path)
    assert "already" in second and second.splitlines()[-1] == first.splitlines()[-1]
    assert (files_in(tmp_path), len(server.ranges)) == (before, 1)


def test_a_users_folder_is_refused_before_any_download(server, fetch, tmp_path):
    (tmp_path / "tiny").mkdir()
    (tmp_path / "tiny/notes.txt").write_text("mine")
    with pytest.raises(InputError, match="in the way"):
        fetch("tiny", tmp_path)
    assert (files_in(tmp_path / "tiny"), server.ranges) == ({"notes.txt": b"mine"}, [])


def test_an_unexpected_image_count_is_reported(offer, fetch, tmp_path):
    offer(images=5)
    assert "expected 5 images, found 4" in fetch("tiny", tmp_path)


def test_an_archive_without_the_folder_is_not_taken_as_finished(offer, fetch, tmp_path):
    offer(folder="Other")
    with pytest.raises(InputError, match="has no folder Other"):
        fetch("tiny", tmp_path)
    assert not any(each.is_dir() for each in tmp_path.iterdir())


def test_two_fetches_of_one_set_exclude_each_other(fetch, tmp_path):
    with FileLock(tmp_path / ".tiny.lock"), pytest.raises(InputError, match="Another command"):
        fetch("tiny", tmp_path)


def test_an_out_that_is_a_file_is_explained(fetch, path):
    path.touch()
    with pytest.raises(InputError, match="Cannot fetch into"):
        fetch("tiny", path)


def test_an_unknown_name_gives_the_choices(tmp_path):
    with pytest.raises(InputError, match="breakhis, kather2016, nct-crc, crc-val, bach"):
        fetch_set("unknown", tmp_path, Display())


def test_no_name_lists_the_sets_with_their_licences(fetch, tmp_path):
    said = fetch(None, tmp_path / "data")
    assert all(each.name in said and each.licence in said for each in PUBLIC_SETS)
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize("archive", [each.archive for each in PUBLIC_SETS])
def test_the_records_are_well_formed(archive):
    assert archive.url.startswith("https://") and archive.file_name.endswith((".zip", ".tar.gz"))
    assert len(bytes.fromhex(archive.checksum)) == hashlib.new(archive.algorithm).digest_size


def test_fetch_loads_no_framework():
    code = "import sys, histoline.cli.commands.fetch; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"tensorflow", "tfx", "apache_beam"} & set(loaded)
