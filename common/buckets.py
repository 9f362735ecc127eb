"""Objects in S3 and GCS buckets, by URL. Nothing is cached, and every call ends in bounded time."""

from collections.abc import Callable, Iterator
from pathlib import Path

from histoline.common.atomic import staged
from histoline.common.bucket_faults import NoSuchObjectError, patiently
from histoline.common.bucket_stores import S3, Gcs, Page, Stored, split_url, store_for
from histoline.common.errors import BucketError
from histoline.common.parallel import map_in_threads

AT_ONCE = 32  # Requests for small objects, whose time is mostly latency.
PART_BYTES = 16 * 2**20
PARTS_AT_ONCE = 4


def request[Answer](url: str, send: Callable[[S3 | Gcs, str, str], Answer]) -> Answer:
    """Calls `send(store, bucket, key)`, again after a passing fault. `store.files` is fsspec's."""
    scheme, bucket, key = split_url(url)
    return patiently(url, lambda: send(store_for(scheme), bucket, key))


def list_page(folder: str, *, deep: bool = True, after: str = "", token: str | None = None) -> Page:
    """Up to 1,000 entries, from the key `after` on. The markers of folders are left out."""
    page = request(
        folder, lambda store, bucket, key: store.page(bucket, _prefix(key), deep, after, token)
    )
    objects = [each for each in page.objects if not each.url.endswith("/")]
    return Page(objects, page.folders, page.token)


def list_objects(folder: str) -> list[Stored]:
    """At any depth. A folder that does not exist is empty, but a missing bucket is an error."""
    return [each for page in _pages(folder, deep=True) for each in page.objects]


def list_level(folder: str) -> Page:
    """The objects and folders in `folder` itself."""
    pages = list(_pages(folder, deep=False))
    objects = [each for page in pages for each in page.objects]
    return Page(objects, sorted({each for page in pages for each in page.folders}), None)


def describe(url: str) -> Stored | None:
    """None where there is no such object."""
    if not split_url(url)[2]:
        return None
    try:
        return request(url, lambda store, bucket, key: store.describe(bucket, key))
    except NoSuchObjectError:
        return None


def read(url: str) -> bytes:
    """For an object that is known to be small."""
    return request(url, lambda store, bucket, key: store.get(bucket, key, None, 0))[0]


def read_stored(stored: Stored, span: range | None = None) -> bytes:
    """One request, for the content as it was when listed, or for a `span` of it."""
    size = stored.size if span is None else len(span)
    try:
        content, versions = request(
            stored.url, lambda store, bucket, key: store.get(bucket, key, span, size)
        )
    except NoSuchObjectError as error:
        raise changed(stored.url) from error
    if versions and stored.version not in versions:
        raise changed(stored.url)
    return content


def download(stored: Stored, path: Path) -> None:
    """An object of any size, in parts. `path` appears only when it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    starts = range(0, stored.size, PART_BYTES)
    spans = [range(start, min(start + PART_BYTES, stored.size)) for start in starts]
    parts: list[range | None] = [*spans] if len(spans) > 1 else [None]
    with staged(path) as partial, partial.open("wb") as file:
        file.writelines(map_in_threads(lambda at: read_stored(stored, at), parts, PARTS_AT_ONCE))
        if len(parts) > 1 and describe(stored.url) != stored:  # A part need not name its version.
            raise changed(stored.url)


def write(url: str, content: bytes, *, replace: bool = True) -> None:
    """Without `replace`, raises ObjectExistsError where the store honours that condition.

    The object may then be this call's own, from a try whose answer was lost.
    """
    mode = "overwrite" if replace else "create"
    request(
        url,
        lambda store, bucket, key: store.files.pipe_file(
            f"{bucket}/{key}", content, mode=mode, **store.limit(len(content))
        ),
    )


def upload(path: Path, url: str, *, replace: bool = True) -> None:
    """A file of any size. The object appears only when it is whole. `replace` is as for `write`."""
    size, mode = path.stat().st_size, "overwrite" if replace else "create"
    request(
        url,
        lambda store, bucket, key: store.files.put_file(
            str(path), f"{bucket}/{key}", mode=mode, **store.limit(size)
        ),
    )


def copy(stored: Stored, url: str) -> None:
    """By the store itself. The copy appears only when it is whole."""
    source = stored.url.partition("://")[2]
    request(
        url,
        lambda store, bucket, key: store.files.cp_file(
            source, f"{bucket}/{key}", **store.limit(stored.size)
        ),
    )


def delete(url: str) -> None:
    """One object, if it exists."""
    try:
        request(
            url, lambda store, bucket, key: store.files.rm_file(f"{bucket}/{key}", **store.limit(0))
        )
    except NoSuchObjectError:
        return


def changed(url: str) -> BucketError:
    return BucketError(f"{url} was changed or removed while it was in use. Run the command again.")


def _prefix(key: str) -> str:
    return key and f"{key.rstrip('/')}/"


def _pages(folder: str, *, deep: bool) -> Iterator[Page]:
    yield (page := list_page(folder, deep=deep))
    while page.token:
        yield (page := list_page(folder, deep=deep, token=page.token))
