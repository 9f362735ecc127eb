"""What goes wrong with a bucket: which faults pass, and what the others are called."""

import itertools
import random
import time
from collections.abc import Callable

from histoline.common.errors import BucketError

PATIENCE_SECONDS = 30.0  # No request is tried again after so long.
LONGEST_PAUSE_SECONDS = 5.0
PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
ADVICE = {
    "s3": "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE",
    "gs": "Check GOOGLE_APPLICATION_CREDENTIALS, or run: gcloud auth application-default login",
}


class NoSuchObjectError(BucketError):
    pass


class ObjectExistsError(BucketError):
    pass


class RefusedError(BucketError):
    pass


def patiently[Answer](url: str, request: Callable[[], Answer]) -> Answer:
    """Repeats `request` through passing faults. A fault of the store's ends as a BucketError."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    for tries in itertools.count():
        try:
            return request()
        except Exception as error:
            if not _is_of_store(error):
                raise
            if not _may_pass(error):
                raise _explained(url, error) from error
            if time.monotonic() >= deadline:
                raise BucketError(
                    f"{url}: the server is down, or has stopped answering ({_words(error)}). "
                    "Run the command again when it is back."
                ) from error
        time.sleep(min(LONGEST_PAUSE_SECONDS, 0.1 * 2**tries) * random.uniform(0.5, 1))
    raise AssertionError


def _is_of_store(error: Exception) -> bool:
    # gcsfs raises ValueError for a bad request, and both libraries map statuses to OSError.
    libraries = ("aiobotocore", "aiohttp", "botocore", "fsspec", "gcsfs", "google", "requests")
    return isinstance(error, OSError | ValueError) or type(error).__module__.startswith(libraries)


def _status(error: Exception) -> int | None:
    if isinstance(answer := getattr(error.__cause__, "response", None), dict):
        return answer.get("ResponseMetadata", {}).get("HTTPStatusCode")
    if str(error).startswith("Forbidden"):
        return 403
    return code if isinstance(code := getattr(error, "code", None), int) else None


def _may_pass(error: Exception) -> bool:
    if status := _status(error):
        return status in PASSING_STATUSES
    # By name, so that a fault of one cloud does not import the other's libraries.
    kinds = {kind.__name__ for kind in type(error).__mro__}
    broken = {"ConnectionError", "TimeoutError", "ClientError", "HTTPClientError"}
    cut_short = {"IncompleteReadError", "ResponseParserError", "JSONDecodeError"}
    return bool(kinds & (broken | cut_short)) and not kinds & {"SSLError", "ClientSSLError"}


def _explained(url: str, error: Exception) -> BucketError:
    scheme, _, bucket, *_ = url.split("/")
    status = _status(error)
    if "NoSuchBucket" in str(error.__cause__):
        return BucketError(f"{url}: there is no bucket named {bucket}")
    if isinstance(error, OSError) and error.filename and not status:  # Such as a token's file.
        return BucketError(f"{url}: {error.filename}: {error.strerror}")
    if isinstance(error, FileNotFoundError) or status == 404:
        return NoSuchObjectError(f"{url} does not exist")
    if isinstance(error, FileExistsError) or status in (409, 412):
        return ObjectExistsError(f"{url} exists already")
    if status in (401, 403) or isinstance(error, PermissionError):
        return RefusedError(f"{url}: access was refused ({_words(error)}). {ADVICE[scheme[:-1]]}")
    return BucketError(f"{url}: {_words(error)}")


def _words(error: Exception) -> str:
    last_line = str(error).strip().rpartition("\n")[2]
    return last_line[:200].rstrip(".") or "timed out"
