"""Keeps other web sites, which the reviewer's browser also has open, away from the page."""

import ipaddress
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import urlsplit

from fastapi import Request

MAX_UPLOAD_BYTES = 100_000_000
MAX_OTHER_BYTES = 100_000
# No form can send a header, and no script on another site may without a consent that we never give.
OWN_HEADER = "x-histoline"
RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",  # Patients' images stay out of the browser's cache.
}

type Refusal = tuple[int, str]


@dataclass(frozen=True)
class Guard:
    listens_on: str
    allowed_names: Collection[str] = ()

    def refusal(self, request: Request) -> Refusal | None:
        headers, path = request.headers, request.scope["path"]
        host = headers.get("host", "")
        if not self._is_ours(host):
            return 421, "This page is not served under that name. See --allow-host."
        is_write = request.method not in ("GET", "HEAD")
        is_foreign = headers.get("sec-fetch-site", "none") not in ("same-origin", "none")
        is_foreign |= headers.get("origin", f"//{host}").partition("//")[2] != host
        if (is_foreign and (is_write or path != "/")) or (is_write and OWN_HEADER not in headers):
            return 403, "Requests from other sites are refused."
        return _oversized(request, path) if is_write else None

    def _is_ours(self, host: str) -> bool:
        """A foreign name that resolves to this machine would make another site's script ours."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            if name in ("localhost", *map(str.lower, [self.listens_on, *self.allowed_names])):
                return True
            return ipaddress.ip_address(name).is_loopback or self.listens_on in ("0.0.0.0", "::")
        except ValueError:
            return False


def _oversized(request: Request, path: str) -> Refusal | None:
    length = request.headers.get("content-length", "")
    if not length.isdecimal() or "transfer-encoding" in request.headers:
        return 411, "A write must state its length."
    limit = MAX_UPLOAD_BYTES if path == "/api/uploads" else MAX_OTHER_BYTES
    return (413, f"Larger than the limit of {limit / 1e6:g} MB") if int(length) > limit else None
