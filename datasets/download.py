"""Downloads an archive, resuming where it stopped. It gets its name only once it is verified."""

import hashlib
import shutil
import time
from http import HTTPStatus
from pathlib import Path

import requests
import urllib3
from rich.filesize import decimal

from histoline.common import progress
from histoline.common.errors import InputError
from histoline.datasets.public_sets import Archive

TIMEOUT_SECONDS = 60
# The waits between attempts. They start over whenever an attempt gets further than any before.
PAUSE_SECONDS = (1, 4, 15, 60)
CHUNK_BYTES = 2**16
MEGABYTE = 10**6


class _TransientError(Exception):
    """Another attempt may go better."""


def download(archive: Archive, path: Path) -> None:
    """A file already at `path` may be the user's own, so it is checked and never changed."""
    if path.exists():
        if mismatch := _mismatch(archive, path):
            raise InputError(f"{path} is not the published archive: {mismatch}. Move it away.")
        return
    part = path.with_name(f"{path.name}.part")
    _check_room(archive, part)
    _complete(archive, part)
    if mismatch := _mismatch(archive, part):
        part.unlink()
        raise InputError(
            f"The download of {archive.url} was removed: {mismatch}. Run the command again. "
            "If this recurs, the file on the server has changed."
        )
    part.rename(path)


def _mismatch(archive: Archive, path: Path) -> str | None:
    if (size := _size(path)) != archive.size:
        return f"it has {size:,} bytes, not {archive.size:,}"
    digest = hashlib.new(archive.algorithm, usedforsecurity=False)  # Or FIPS hosts refuse MD5.
    with path.open("rb") as file:
        found = hashlib.file_digest(file, lambda: digest).hexdigest()
    if found != archive.checksum:
        return f"its {archive.algorithm} checksum is {found}, not {archive.checksum}"
    return None


def _check_room(archive: Archive, part: Path) -> None:
    needed, free = archive.size - _size(part), shutil.disk_usage(part.parent).free
    if needed > free:
        raise InputError(
            f"The download needs {decimal(needed)}, and {part.parent} has {decimal(free)} free"
        )


def _complete(archive: Archive, part: Path) -> None:
    furthest, pauses = _size(part), iter(PAUSE_SECONDS)
    while _size(part) < archive.size:
        try:
            _attempt(archive, part)
        except _TransientError as error:
            if _size(part) > furthest:
                furthest, pauses = _size(part), iter(PAUSE_SECONDS)
            if (pause := next(pauses, None)) is None:
                raise InputError(
                    f"Cannot download {archive.url}: {error}. Run the command again to resume, "
                    f"or download it yourself into {part.parent}."
                ) from error
            time.sleep(pause)


def _attempt(archive: Archive, part: Path) -> None:
    # Offsets and the checksum refer to the file as it is stored, so it must not be re-encoded.
    headers = {"Accept-Encoding": "identity"}
    if held := _size(part):
        headers["Range"] = f"bytes={held}-"
    try:
        with requests.get(archive.url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as r:
            _check_status(r, archive, part)
            start = held if r.status_code == HTTPStatus.PARTIAL_CONTENT else 0
            _check_content(r, archive, part, start)
            _receive(r, archive, part, start)
    except (requests.Timeout, urllib3.exceptions.ReadTimeoutError) as error:
        raise _TransientError(f"the server was silent for {TIMEOUT_SECONDS} s") from error
    except requests.exceptions.SSLError as error:
        raise _TransientError(f"no secure connection could be made ({error})") from error
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        raise _TransientError("the connection failed") from error


def _check_status(response: requests.Response, archive: Archive, part: Path) -> None:
    status = response.status_code
    if status in (HTTPStatus.OK, HTTPStatus.PARTIAL_CONTENT):
        return
    answer = f"the server answered {status} {response.reason}"
    if status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
        part.unlink(missing_ok=True)
        raise _TransientError(answer)
    if status >= 500 or status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS):
        raise _TransientError(answer)
    raise _wrong_answer(archive, part, answer)


def _check_content(response: requests.Response, archive: Archive, part: Path, start: int) -> None:
    """Before anything is written, or a proxy's login page could replace hours of download."""
    headers = response.headers
    if headers.get("Content-Type", "").startswith("text/html"):
        raise _wrong_answer(archive, part, "the server sent a web page")
    if response.status_code == HTTPStatus.PARTIAL_CONTENT:
        if not headers.get("Content-Range", "").startswith(f"bytes {start}-"):
            part.unlink(missing_ok=True)
            raise _TransientError("the server resumed at the wrong place")
        total = headers["Content-Range"].rpartition("/")[2]
    else:
        total = headers.get("Content-Length", "")
    if total.isdecimal() and int(total) != archive.size:
        raise _wrong_answer(archive, part, f"it has {int(total):,} bytes, not {archive.size:,}")


def _receive(response: requests.Response, archive: Archive, part: Path, start: int) -> None:
    progress.expect(archive.size // MEGABYTE, "MB")
    progress.advance(start // MEGABYTE)
    held = start
    with part.open("ab" if start else "wb") as file:
        # Undecoded, since some servers label a .tar.gz as gzip-encoded.
        for chunk in response.raw.stream(CHUNK_BYTES, decode_content=False):
            before, held = held, held + file.write(chunk)
            if held > archive.size:
                return  # It will fail verification, and must not fill the disk first.
            if megabytes := held // MEGABYTE - before // MEGABYTE:
                progress.advance(megabytes)
    if held < archive.size:
        raise _TransientError("the server stopped early")


def _wrong_answer(archive: Archive, part: Path, reason: str) -> InputError:
    return InputError(
        f"Cannot download {archive.url}: {reason}. "
        f"If you can get {archive.file_name} another way, put it in {part.parent}."
    )


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
